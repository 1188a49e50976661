/*
 * Runtime filters: the keys in a hash join's table keep rows that cannot match from leaving the
 * scans of its probe side, and partitions that hold no such key from being read.
 *
 * The plan is not changed. Each process attaches the filters to its own executor tree when that
 * starts, and makes them from the hash table when a scan first needs them.
 */
#ifndef CBO_RUNTIME_FILTER_H
#define CBO_RUNTIME_FILTER_H

#include "nodes/execnodes.h"

/* Call it before anything else wraps executor nodes. */
extern void runtime_filter_init(void);

/*
 * The rows that the filters of joins above the node have so far removed at or below it, in this
 * process. A pruned partition counts as its estimate. Unless this is 0, the node has returned fewer
 * rows than its tables would give.
 */
extern double runtime_filter_rows_removed(const PlanState *node);

/* Does the operator compare its arguments as integers? Such keys need no hash function. */
extern bool runtime_filter_compares_integers(Oid equality);

/* ---- For EXPLAIN. The counts include the workers' once the executor has finished. ---- */

typedef struct FilterTargetReport
{
	const PlanState *scan;
	List *columns; /* names; NULL for an expression */
	bool filters_rows;
	bool prunes;
} FilterTargetReport;

/* The filters of one join. */
typedef struct FilterReport
{
	const PlanState *join;
	List *targets; /* FilterTargetReport, one for each scan */
	double rows_tested;
	double rows_removed;
	int partitions;
	double partitions_pruned; /* by the average hash table */
} FilterReport;

extern List *runtime_filter_reports(const EState *estate);

/* Over all loops, by all the filters of this very scan. -1 if the node has none. */
extern double runtime_filter_scan_removed(const PlanState *node);

/* Does a filter pass through the node, and has it removed rows or partitions? */
extern bool runtime_filter_has_reduced(const PlanState *node);

#endif
