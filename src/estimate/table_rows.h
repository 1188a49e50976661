/* Estimates one plain table, from the best evidence that the budget can buy. */
#ifndef CBO_ESTIMATE_TABLE_ROWS_H
#define CBO_ESTIMATE_TABLE_ROWS_H

#include "estimate/scan_rows.h"

/*
 * Improves an estimate that holds PostgreSQL's figures. A "portion" below 1 says that the table is
 * that share of so many partitions that their stored samples would be too much to load.
 */
extern void estimate_table_rows(PlannerInfo *root, const Bitmapset *wanted, double budget,
                                double portion, ScanEstimate *estimate);

/* The table's stored statistics, unless it has outgrown them. Sets *rows to its size today. */
extern const TableStats *table_current_stats(PlannerInfo *root, RelOptInfo *rel, double *rows);

#endif
