/* Builds the paths of a join tree with groupings. */
#ifndef CBO_PLANNER_AGGREGATE_PATHS_H
#define CBO_PLANNER_AGGREGATE_PATHS_H

#include "estimate/join_rows.h"
#include "rewrite/aggregate_tally.h"
#include "search/grouped.h"

typedef struct GroupedJoin
{
	RelOptInfo *rel;
	Carried carried;
	List *groupings; /* for EXPLAIN, the Relids of each */
} GroupedJoin;

/* Returns false, with nothing left behind, if the tree cannot be built. */
extern bool build_grouped_join(const AggregateQuery *query, JoinEstimator *estimator,
                               const GroupedTree *tree, GroupedJoin *result);

#endif
