/* The tables behind a relation of the query, their statistics, and who may look at them. */
#ifndef CBO_ESTIMATE_TABLE_H
#define CBO_ESTIMATE_TABLE_H

#include "nodes/pathnodes.h"
#include "parser/parsetree.h"

#include "stats/stats.h"

/* The direct members of a partitioned table, inheritance tree or UNION ALL that are not pruned. */
extern List *table_children(PlannerInfo *root, RelOptInfo *rel);

/* The relation itself, or those of its partitions and UNION ALL branches that the query reads. */
extern List *table_leaves(PlannerInfo *root, RelOptInfo *rel);

/* A column of rel by its number in one of the leaves; 0 if it is an expression there. */
extern AttrNumber table_leaf_column(PlannerInfo *root, RelOptInfo *rel, RelOptInfo *leaf,
                                    AttrNumber attnum);

/* Is it a local table or materialized view of the user's, read in the ordinary way? */
extern bool table_is_plain(PlannerInfo *root, RelOptInfo *leaf);

extern bool table_is_foreign(PlannerInfo *root, RelOptInfo *leaf);

/* A leaf's statistics, or NULL: it has none, or is no table. */
extern const TableStats *table_stats(PlannerInfo *root, RelOptInfo *leaf);

/* A column's statistics, merged over the leaves. NULL also when cbo.fetch_column_stats is off. */
extern const ColumnStats *table_column_stats(PlannerInfo *root, RelOptInfo *rel, AttrNumber attnum);
extern const ColumnDistribution *table_column_distribution(PlannerInfo *root, RelOptInfo *rel,
                                                           AttrNumber attnum);

/* May the current role read this column in every row? Only then may its values steer a plan. */
extern bool table_column_is_readable(PlannerInfo *root, RelOptInfo *rel, AttrNumber attnum);

#endif
