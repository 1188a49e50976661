/* Estimates the rows of one relation of the query, after its filters. */
#ifndef CBO_ESTIMATE_SCAN_ROWS_H
#define CBO_ESTIMATE_SCAN_ROWS_H

#include "nodes/pathnodes.h"

#include "estimate/rel_sample.h"

typedef struct ScanEstimate
{
	RelOptInfo *rel;
	double rows;
	double table_rows; /* before the filters */
	const char *source;
	bool is_final;     /* a larger budget would not improve it */
	RelSample *sample; /* or NULL */
	List *leaves;      /* of an append relation: a ScanEstimate for each */
} ScanEstimate;

/*
 * Spends about "budget" nanoseconds, and uses no sample if that is 0. The sample also carries
 * the columns in "wanted", as far as the role may read them.
 */
extern ScanEstimate *estimate_scan(PlannerInfo *root, RelOptInfo *rel, const Bitmapset *wanted,
                                   double budget);

#endif
