/* Plans a query level that reads one relation. */
#ifndef CBO_PLANNER_SINGLE_TABLE_H
#define CBO_PLANNER_SINGLE_TABLE_H

#include "nodes/pathnodes.h"

extern void plan_single_table(PlannerInfo *root, RelOptInfo *rel);

#endif
