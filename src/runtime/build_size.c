/*
 * Predicts the memory that a hash join's table will take. PostgreSQL's own figure takes no column
 * to be null, and leaves out alignment and the bitmap of nulls.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "executor/hashjoin.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "estimate/column_size.h"
#include "runtime/build_size.h"
#include "settings.h"

/* The executor makes no fewer. */
#define LEAST_BUCKETS 1024

/* The node that a Var of this node's target list reads, or NULL. */
static const PlanState *
source_of(const PlanState *state, const Var *var)
{
	switch (nodeTag(state))
	{
		case T_SubqueryScanState:
			return ((const SubqueryScanState *) state)->subplan;
		case T_CteScanState:
			return ((const CteScanState *) state)->cteplanstate;
		case T_AppendState:
			return ((const AppendState *) state)->as_nplans > 0
			           ? ((const AppendState *) state)->appendplans[0]
			           : NULL;
		default:
			if (var->varno == INNER_VAR)
				return innerPlanState(state);
			return var->varno == OUTER_VAR ? outerPlanState(state) : NULL;
	}
}

static ColumnSize
size_of_output(const PlanState *state, const Expr *expr)
{
	check_stack_depth();
	while (IsA(expr, RelabelType))
		expr = ((const RelabelType *) expr)->arg;
	if (!IsA(expr, Var) || ((const Var *) expr)->varattno <= 0)
		return (ColumnSize){0};

	const Var *var = (const Var *) expr;
	const PlanState *source = source_of(state, var);

	if (source != NULL)
		return size_of_output(source,
		                      get_tle_by_resno(source->plan->targetlist, var->varattno)->expr);
	if (var->varno == INDEX_VAR && IsA(state, IndexOnlyScanState))
		return size_of_output(
		    state,
		    get_tle_by_resno(((const IndexOnlyScan *) state->plan)->indextlist, var->varattno)
		        ->expr);
	if (IS_SPECIAL_VARNO(var->varno))
		return (ColumnSize){0};

	const RangeTblEntry *rte = rt_fetch(var->varno, state->state->es_range_table);

	return rte->rtekind == RTE_RELATION ? stored_column_size(rte->relid, var->varattno)
	                                    : (ColumnSize){0};
}

static double
row_bytes(const PlanState *hash)
{
	double data = 0;
	double all_present = 1;
	ListCell *cell;

	foreach (cell, hash->plan->targetlist)
	{
		const Expr *expr = lfirst_node(TargetEntry, cell)->expr;
		ColumnSize size = size_of_output(hash, expr);
		Oid type = exprType((const Node *) expr);
		int16 length = get_typlen(type);

		if (length > 0)
		{
			/* A value of a fixed length starts, on average, half of its alignment late. */
			double alignment = Min(length & -length, MAXIMUM_ALIGNOF);

			size.width = length + (fmod(data, alignment) != 0 ? alignment / 2 : 0);
		}
		else if (size.width == 0)
			size.width =
			    get_typavgwidth(type, exprTypmod((const Node *) expr)) * cbo_deserialization_factor;
		data += size.width * (1 - size.null_share);
		all_present *= 1 - size.null_share;
	}

	double plain = MAXALIGN(SizeofMinimalTupleHeader);
	double with_nulls =
	    MAXALIGN(SizeofMinimalTupleHeader + BITMAPLEN(list_length(hash->plan->targetlist)));

	return HJTUPLE_OVERHEAD + all_present * plain + (1 - all_present) * with_nulls + data;
}

double
hash_table_rows(const HashJoinState *join)
{
	const Hash *hash = (const Hash *) innerPlanState(join)->plan;

	return hash->plan.parallel_aware ? hash->rows_total : outerPlan(hash)->plan_rows;
}

double
hash_table_bytes(const HashJoinState *join, double rows)
{
	double buckets = pow(2, ceil(log2(Max(rows, LEAST_BUCKETS))));

	return rows * row_bytes(innerPlanState(join)) + buckets * sizeof(HashJoinTuple);
}
