/* Looks at the finished plans of a statement whose tables have tags: see names.h. */
#ifndef CBO_HINTS_PLANS_H
#define CBO_HINTS_PLANS_H

#include "nodes/plannodes.h"

/* Are they the same, costs and row counts apart? */
extern bool plans_have_same_shape(const PlannedStmt *a, const PlannedStmt *b);

/* Marks the hash joins that build on tables with these tags and no others. */
extern void plan_mark_map_joins(PlannedStmt *statement, const Bitmapset *tags);

/* Did MAPJOIN ask for it? Then only the server's own limit on memory splits it into batches. */
extern bool hash_join_is_hinted(const Plan *join);

#endif
