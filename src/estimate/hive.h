/* Hive's estimator: uniform values, independent filters, and containment of join keys. */
#ifndef CBO_ESTIMATE_HIVE_H
#define CBO_ESTIMATE_HIVE_H

#include "nodes/pathnodes.h"

#include "search/graph.h"

typedef struct HiveJoinInput
{
	double rows;
	double table_rows;   /* before filters, of the table that supplies the key */
	const double *ndv;   /* one for each equality; negative without column statistics */
	bool is_primary_key; /* the equalities cover a unique index of that table */
	bool is_single_table;
} HiveJoinInput;

/* Rows of a table, or of the partitions that the query keeps of one, after its filters. */
extern double hive_scan_rows(PlannerInfo *root, RelOptInfo *rel);

/* Rows of a join on nkeys equalities. Unless it is inner, "left" is the preserved side. */
extern double hive_join_rows(JoinKind kind, int nkeys, const HiveJoinInput *left,
                             const HiveJoinInput *right);

#endif
