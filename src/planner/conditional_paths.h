/* Gives a second branch to the joins whose algorithm hangs on a doubtful estimate. */
#ifndef CBO_PLANNER_CONDITIONAL_PATHS_H
#define CBO_PLANNER_CONDITIONAL_PATHS_H

#include "estimate/join_rows.h"

/* Changes the finished paths of the problem's whole join in place, and none of their costs. */
extern void add_conditional_branches(const JoinProblem *problem, JoinEstimator *estimator,
                                     RelOptInfo *join);

#endif
