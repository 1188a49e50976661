/* Estimates the rows of any set of a join problem's relations. */
#ifndef CBO_ESTIMATE_JOIN_ROWS_H
#define CBO_ESTIMATE_JOIN_ROWS_H

#include "estimate/problem.h"

typedef struct JoinEstimator JoinEstimator;

/*
 * Re-estimates the problem's relations, and prepares to estimate about "expected_sets" of their
 * joins, all in about "budget" nanoseconds. With a budget of 0 it uses formulas alone.
 */
extern JoinEstimator *join_estimator_create(JoinProblem *problem, double budget,
                                            double expected_sets);

/* Nanoseconds that a new set is expected to take. */
extern double join_estimator_set_cost(const JoinEstimator *estimator);

extern double estimate_join_rows(JoinEstimator *estimator, RelSet set);
extern const char *estimate_join_source(JoinEstimator *estimator, RelSet set);

/* A factor of 1 or more, which grows with the share of the estimate that no sample supports. */
extern double estimate_join_doubt(JoinEstimator *estimator, RelSet set);

/* The rows that "rel" holds, before its filters, for the keys of the average row of "outer". */
extern double estimate_fetches(JoinEstimator *estimator, RelSet outer, int rel, KeyMask keys);

/* Those rows of a relation's sample that are known to be in the set's result. Returns how many. */
extern int estimate_surviving_rows(JoinEstimator *estimator, RelSet set, int rel,
                                   const uint16 **rows);

#endif
