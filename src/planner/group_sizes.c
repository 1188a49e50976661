/*
 * Sizes GROUP BY and DISTINCT by the values that filters and joins leave.
 *
 * PostgreSQL multiplies the distinct counts of a table's grouping columns, as if filters removed no
 * value and the columns were independent. It is given counts whose product is what the sample
 * shows.
 */
#include "postgres.h"

#include <math.h>

#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"

#include "estimate/distinct.h"
#include "planner/column_statistics.h"
#include "planner/group_sizes.h"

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
			lower_distinct_count(root, scan->rel, (AttrNumber) attnum, pow(counts[i], exponent));
	}
}
