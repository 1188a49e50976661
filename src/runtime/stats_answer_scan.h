/* The plan node that answers count, min and max from certificates, or else runs its input. */
#ifndef CBO_RUNTIME_STATS_ANSWER_SCAN_H
#define CBO_RUNTIME_STATS_ANSWER_SCAN_H

#include "nodes/extensible.h"

/*
 * The node's custom_scan_tlist, and the output of its one input, are the bare aggregates. Its
 * custom_private is a list of these.
 */
enum AnswerPrivate
{
	ANSWER_AGGREGATES, /* for each aggregate, integers: its AnswerKind, and its column's position */
	ANSWER_COLUMNS, /* for each column, OIDs: the type that it is ordered as, and the collation */
	ANSWER_TABLES,  /* OIDs, in the order of a serial scan */
	ANSWER_ATTNUMS, /* for each table, integers: its numbers for the columns */
	ANSWER_INPUT,   /* integers: the input's parallel workers, and whether it reads the heaps */
	ANSWER_CONSTRAINT_WRITERS /* of the partitions whose constraints stand in for the filter */
};

typedef enum AnswerKind
{
	ANSWER_COUNT_ROWS,
	ANSWER_COUNT_VALUES,
	ANSWER_MIN,
	ANSWER_MAX
} AnswerKind;

extern const CustomScanMethods stats_answer_methods;

/* The nanoseconds that PostgreSQL takes at least, in one process, to aggregate so many rows. */
extern double stats_answer_scan_time(double rows, double pages, int ncolumns);

extern bool is_stats_answer(const PlanState *node);

/* What became of such a node, for EXPLAIN (CBO): see trees/detail.h. */
extern List *stats_answer_details(const PlanState *node);

#endif
