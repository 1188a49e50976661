/* Plans one join problem: estimates and searches, for as long as the query is worth it. */
#ifndef CBO_PLANNER_JOIN_SEARCH_H
#define CBO_PLANNER_JOIN_SEARCH_H

#include "nodes/pathnodes.h"

/* Returns NULL, having recorded why, if the join is left to PostgreSQL. */
extern RelOptInfo *plan_join(PlannerInfo *root, List *inputs);

#endif
