/* What is known about the values of a join key. */
#ifndef CBO_ESTIMATE_KEY_STATS_H
#define CBO_ESTIMATE_KEY_STATS_H

#include "estimate/problem.h"

/* Above this share of its rows, a column's distinct count is taken to grow with the table. */
#define GROWING_NDV_SHARE 0.1

/* Fills in every key from statistics. The relations must have their first estimates. */
extern void keys_describe(JoinProblem *problem);

/* Takes, for keys without current statistics, what blocks sampled since have shown. */
extern void keys_learn_from_samples(JoinProblem *problem);

#endif
