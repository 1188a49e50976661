/* Gives PostgreSQL's own estimates pg_cbo's statistics, where those are better. */
#ifndef CBO_PLANNER_COLUMN_STATISTICS_H
#define CBO_PLANNER_COLUMN_STATISTICS_H

#include "utils/selfuncs.h"

/* Has the contract of get_relation_stats_hook. */
extern bool supply_column_statistics(PlannerInfo *root, RangeTblEntry *rte, AttrNumber attnum,
                                     VariableStatData *column);

/* From now on PostgreSQL takes the column's distinct values to lie within these bounds. */
extern void bound_distinct_count(PlannerInfo *root, RelOptInfo *rel, AttrNumber attnum,
                                 double least, double most);

#endif
