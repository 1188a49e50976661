/* Guesses sizes from the catalogs alone, to spare small statements the copy that a rewrite needs.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "catalog/pg_class.h"
#include "catalog/pg_statistic.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/syscache.h"

#include "compat.h"
#include "rewrite/comparisons.h"
#include "rewrite/rough_size.h"

double
rough_relation_rows(const RangeTblEntry *rte)
{
	if (rte->rtekind != RTE_RELATION)
		return INFINITY;

	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(rte->relid));

	if (!HeapTupleIsValid(tuple))
		return INFINITY;

	const FormData_pg_class *table = (Form_pg_class) GETSTRUCT(tuple);
	double rows = table->reltuples < 0 || table->relhassubclass ? INFINITY : table->reltuples;

	ReleaseSysCache(tuple);
	return rows;
}

/* Leaves zeros where there are no statistics. */
static void
read_statistics(const RangeTblEntry *rte, const Var *column, double *null_share, double *distinct)
{
	*null_share = *distinct = 0;
	if (rte->rtekind != RTE_RELATION)
		return;

	HeapTuple tuple = SearchSysCache3(STATRELATTINH, ObjectIdGetDatum(rte->relid),
	                                  Int16GetDatum(column->varattno),
	                                  BoolGetDatum(rte->relkind == RELKIND_PARTITIONED_TABLE));

	if (!HeapTupleIsValid(tuple))
		return;
	*null_share = ((Form_pg_statistic) GETSTRUCT(tuple))->stanullfrac;
	*distinct = ((Form_pg_statistic) GETSTRUCT(tuple))->stadistinct;
	ReleaseSysCache(tuple);
	if (*distinct < 0)
		*distinct *= -rough_relation_rows(rte);
}

double
rough_null_share(const Query *query, const Var *column)
{
	double null_share;
	double distinct;

	read_statistics(rt_fetch(column->varno, query->rtable), column, &null_share, &distinct);
	return null_share;
}

static double
rough_share(const Query *query, Node *condition)
{
	Comparison comparison;
	double share = 1;
	ListCell *cell;

	if (is_andclause(condition))
	{
		check_stack_depth();
		foreach (cell, ((BoolExpr *) condition)->args)
			share *= rough_share(query, lfirst(cell));
	}
	else if (condition != NULL && comparison_parse(condition, &comparison) &&
	         comparison_fixes_value(&comparison))
	{
		double null_share;
		double distinct;

		read_statistics(rt_fetch(comparison.column->varno, query->rtable), comparison.column,
		                &null_share, &distinct);
		share = isfinite(distinct) ? 1 / Max(distinct, 1) : 1;
	}
	return share;
}

double
rough_query_rows(const Query *query)
{
	double largest = 0;
	ListCell *cell;

	foreach (cell, query->rtable)
	{
		const RangeTblEntry *rte = lfirst(cell);

		if (rte->rtekind != RTE_JOIN && !compat_is_group_entry(rte))
			largest = fmax(largest, rough_relation_rows(rte));
	}
	return largest * rough_share(query, query->jointree->quals);
}
