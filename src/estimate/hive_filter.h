/* Hive's selectivity of a table's filters. */
#ifndef CBO_ESTIMATE_HIVE_FILTER_H
#define CBO_ESTIMATE_HIVE_FILTER_H

#include "nodes/pathnodes.h"

/* The share of the relation's "rows" that pass all of "predicates", a list of bare expressions. */
extern double hive_filter_selectivity(PlannerInfo *root, RelOptInfo *rel, double rows,
                                      List *predicates);

#endif
