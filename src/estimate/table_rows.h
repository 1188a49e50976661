/* Estimates one plain table, from the best evidence that the budget can buy. */
#ifndef CBO_ESTIMATE_TABLE_ROWS_H
#define CBO_ESTIMATE_TABLE_ROWS_H

#include "estimate/filter.h"
#include "estimate/scan_rows.h"

/* The filters of a relation, and the columns to sample for them and for its joins. */
typedef struct TableProbe
{
	PlannerInfo *root;
	RelOptInfo *rel;
	Filter *filter;
	Bitmapset *attnums;
	double budget;
	double portion;
} TableProbe;

/*
 * Improves an estimate that holds PostgreSQL's figures. A "portion" below 1 says that the table is
 * that share of so many partitions that their stored samples would be too much to load.
 */
extern void estimate_table_rows(PlannerInfo *root, const Bitmapset *wanted, double budget,
                                double portion, ScanEstimate *estimate);

/* The table's stored statistics, unless it has outgrown them. Sets *rows to its size today. */
extern const TableStats *table_current_stats(PlannerInfo *root, RelOptInfo *rel, double *rows);

/* Is a table of one size still described by statistics of the other? */
extern bool table_sizes_are_close(double a, double b);

extern TableProbe table_probe_create(PlannerInfo *root, RelOptInfo *rel, const Bitmapset *wanted,
                                     double budget);

/* The stored sample with the filters run on it, or NULL if it has none of the columns. */
extern RelSample *table_probe_stored_sample(const TableProbe *probe, const TableStats *stats,
                                            double table_rows);

/* The rows that pass all the filters, from such a sample and from what formulas expect. */
extern double table_probe_rows(const TableProbe *probe, const RelSample *sample, double table_rows,
                               double expected);

#endif
