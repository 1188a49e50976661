/* Looks for a plan that a LIMIT, or a cursor, can stop long before it has made all its rows. */
#ifndef CBO_PLANNER_EARLY_STOP_H
#define CBO_PLANNER_EARLY_STOP_H

#include "planner/join_paths.h"
#include "search/search.h"

/* NULL unless one promises to beat the best tree's *expected_time, which it then lowers. */
extern Proposal *propose_early_stop(const JoinProblem *problem, JoinEstimator *estimator,
                                    const SearchRequest *request, const JoinTree *best,
                                    double *expected_time);

#endif
