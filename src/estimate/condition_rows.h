/* Measures join conditions other than equalities on pairs of sampled rows. */
#ifndef CBO_ESTIMATE_CONDITION_ROWS_H
#define CBO_ESTIMATE_CONDITION_ROWS_H

#include "estimate/sample_join.h"

/* Corrects the selectivity of each condition on two relations that have samples. */
extern void sample_conditions(JoinProblem *problem, SampleJoiner *joiner);

#endif
