/* What is known about the values of a join key. */
#ifndef CBO_ESTIMATE_KEY_STATS_H
#define CBO_ESTIMATE_KEY_STATS_H

#include "estimate/problem.h"

/* Fills in every key from statistics. The relations must have their first estimates. */
extern void keys_describe(JoinProblem *problem);

/* Takes, for keys without current statistics, what blocks sampled since have shown. */
extern void keys_learn_from_samples(JoinProblem *problem);

/* The distinct values among "rows" rows, of which "sampled" held "distinct", "singles" only once.
 */
extern double extrapolate_distinct(double distinct, double singles, double sampled, double rows);

#endif
