/* Finishes aggregates whose states an early grouping has computed. */
#ifndef CBO_PLANNER_AGGREGATE_COMBINE_H
#define CBO_PLANNER_AGGREGATE_COMBINE_H

#include "planner/aggregate_paths.h"

/* The level's aggregation will combine the states that this join carries. */
extern void combine_states_of(PlannerInfo *root, const GroupedJoin *join);

/* To be called from create_upper_paths_hook, for the level's aggregation. */
extern void add_combining_paths(PlannerInfo *root, RelOptInfo *input, RelOptInfo *grouped,
                                const GroupPathExtraData *extra);

#endif
