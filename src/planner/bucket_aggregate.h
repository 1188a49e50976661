/* Decides whether a partitioned input is worth grouping partition by partition. */
#ifndef CBO_PLANNER_BUCKET_AGGREGATE_H
#define CBO_PLANNER_BUCKET_AGGREGATE_H

#include "nodes/pathnodes.h"

/* Call it once the query level's FROM is planned; "input" is the relation of all of it. */
extern void consider_bucket_aggregation(PlannerInfo *root, RelOptInfo *input);

/* Call it once the grouping is planned. */
extern void finish_bucket_aggregation(void);

#endif
