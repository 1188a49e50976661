/* Leaves a join to PostgreSQL's own search. */
#ifndef CBO_PLANNER_FALLBACK_H
#define CBO_PLANNER_FALLBACK_H

#include "optimizer/paths.h"

/* What the server does with a join when pg_cbo is not loaded. */
extern RelOptInfo *postgres_join_search(PlannerInfo *root, List *inputs,
                                        join_search_hook_type hook);

/* The same, after cutting the join into the pieces that the user's collapse limits would have. */
extern RelOptInfo *fall_back_to_postgres(PlannerInfo *root, List *inputs,
                                         join_search_hook_type hook);

#endif
