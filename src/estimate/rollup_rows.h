/* Estimates a partitioned table from its roll-up, as if it were one table. */
#ifndef CBO_ESTIMATE_ROLLUP_ROWS_H
#define CBO_ESTIMATE_ROLLUP_ROWS_H

#include "estimate/scan_rows.h"
#include "stats/members.h"

typedef struct CoveredLeaf
{
	RelOptInfo *rel;
	const TableStats *stats; /* NULL if it has none that are current */
	double rows;             /* today, before the filters */
	int member;              /* -1 if the roll-up does not have it as it is now */
} CoveredLeaf;

/* How a roll-up relates to the partitions that a query reads. */
typedef struct RollupCover
{
	const TableStats *rollup;
	const Members *members;
	int nleaves;
	CoveredLeaf *leaves;
	int ncovered;
	double covered_rows;  /* today */
	double gathered_rows; /* of all the leaves that have statistics, as those say */
	bool is_exact;        /* the query reads the members, and no other rows */
} RollupCover;

/* NULL if there is no roll-up, or if the partitions' own statistics serve the query better. */
extern const RollupCover *rollup_cover(PlannerInfo *root, RelOptInfo *rel);

/* Fills in an estimate that holds PostgreSQL's figures, or returns false and leaves it alone. */
extern bool estimate_from_rollup(PlannerInfo *root, const Bitmapset *wanted, double budget,
                                 ScanEstimate *whole);

#endif
