/* Aggregate placement: groups rows below the joins where that is cheaper. See docs/aggregates.md.
 */
#ifndef CBO_PLANNER_AGGREGATE_PLACEMENT_H
#define CBO_PLANNER_AGGREGATE_PLACEMENT_H

#include "estimate/join_rows.h"
#include "search/search.h"

typedef struct Placement Placement;

/*
 * Looks for a tree with groupings that clearly beats "plain", which the request has found and which
 * is expected to take "time". If there is one, "time" is lowered; otherwise the result is NULL.
 */
extern Placement *choose_aggregate_placement(const JoinProblem *problem,
                                             const SearchRequest *request, const JoinTree *plain,
                                             double *time);

/*
 * Returns the join of all the problem's relations, and changes the level's aggregates to suit it.
 * Returns NULL, and changes nothing, if it cannot be built.
 */
extern RelOptInfo *apply_aggregate_placement(const Placement *placement, JoinEstimator *estimator);

#endif
