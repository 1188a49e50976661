/*
 * Sizes GROUP BY and DISTINCT by the values that filters and joins leave.
 *
 * PostgreSQL multiplies the distinct counts of a table's grouping columns, as if filters removed no
 * value and the columns were independent. It is given counts whose product is what the sample
 * shows. It also takes several columns to have no more combinations than a tenth of the table's
 * rows, unless one column alone has more. Where the sample shows more, one is said to.
 */
#include "postgres.h"

#include <math.h>

#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"

#include "estimate/distinct.h"
#include "planner/column_statistics.h"
#include "planner/group_sizes.h"

/* Of the table's rows: PostgreSQL's ceiling on the combinations of several columns. */
#define SERVERS_CEILING 0.1

Bitmapset *
grouping_columns(PlannerInfo *root, const RelOptInfo *rel)
{
	Query *query = root->parse;
	List *clauses =
	    query->groupClause != NIL || query->hasAggs ? query->groupClause : query->distinctClause;
	Bitmapset *attnums = NULL;
	ListCell *cell;

	if (rel->rtekind != RTE_RELATION || !IS_SIMPLE_REL(rel))
		return NULL;
	foreach (cell, get_sortgrouplist_exprs(clauses, query->targetList))
	{
		const Var *var = lfirst(cell);

		if (IsA(var, Var) && (Index) var->varno == rel->relid && var->varattno > 0)
			attnums = bms_add_member(attnums, var->varattno);
	}
	return attnums;
}

/* "counts" are what the filters leave of each column, or 0. Grouping sets may use one alone. */
static void
lift_ceiling(PlannerInfo *root, const ScanEstimate *scan, const Bitmapset *attnums,
             const SampleColumn *const *columns, const double *counts)
{
	int ncolumns = bms_num_members(attnums);
	double product = 1;

	if (root->parse->groupingSets != NIL || scan->sample->is_prefiltered)
		return;
	for (int i = 0; i < ncolumns; i++)
		product *= counts[i] > 0 ? counts[i] : scan->table_rows;

	double combinations = fmin(
	    least_distinct_in_table(columns, ncolumns, scan->sample->nrows, scan->table_rows), product);

	if (combinations > scan->table_rows * SERVERS_CEILING)
		bound_distinct_count(root, scan->rel, (AttrNumber) bms_next_member(attnums, -1),
		                     combinations, INFINITY);
}

void
size_groups(PlannerInfo *root, const ScanEstimate *scan, const uint16 *rows, int nrows)
{
	Bitmapset *attnums = grouping_columns(root, scan->rel);
	int ncolumns = bms_num_members(attnums);

	/* A merged sample gives each row a code of its own. */
	if (ncolumns == 0 || scan->sample == NULL ||
	    (scan->leaves != NIL && scan->sample->stored == NULL))
		return;

	const SampleColumn **columns = palloc(sizeof(SampleColumn *) * ncolumns);
	double *counts = palloc(sizeof(double) * ncolumns);
	double log_product = 0;
	int attnum = -1;

	for (int i = 0; i < ncolumns; i++)
	{
		attnum = bms_next_member(attnums, attnum);
		columns[i] = scan->sample->columns[attnum];
		if (columns[i] == NULL)
			return;
	}
	for (int i = 0; i < ncolumns; i++)
	{
		counts[i] = count_distinct(&columns[i], 1, rows, nrows);
		log_product += log(Max(counts[i], 1));
	}

	double joint = ncolumns > 1 ? count_distinct(columns, ncolumns, rows, nrows) : 0;
	double exponent = joint > 0 && log_product > 0 ? Min(log(joint) / log_product, 1) : 1;

	attnum = -1;
	for (int i = 0; i < ncolumns; i++)
	{
		attnum = bms_next_member(attnums, attnum);
		if (counts[i] > 0)
			bound_distinct_count(root, scan->rel, (AttrNumber) attnum, 0, pow(counts[i], exponent));
	}
	if (ncolumns > 1 && joint == 0)
		lift_ceiling(root, scan, attnums, columns, counts);
}
