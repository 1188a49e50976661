/* Sizes GROUP BY and DISTINCT by the values that filters and joins leave. */
#ifndef CBO_PLANNER_GROUP_SIZES_H
#define CBO_PLANNER_GROUP_SIZES_H

#include "estimate/scan_rows.h"

/* The relation's columns that the query groups by. */
extern Bitmapset *grouping_columns(PlannerInfo *root, const RelOptInfo *rel);

/* "rows" are rows of the relation's sample that reach the grouping; NULL for its first nrows. */
extern void size_groups(PlannerInfo *root, const ScanEstimate *scan, const uint16 *rows, int nrows);

#endif
