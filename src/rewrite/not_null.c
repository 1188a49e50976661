/* Proves that an expression is never NULL. */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "compat.h"
#include "rewrite/from_clause.h"
#include "rewrite/harmless.h"
#include "rewrite/not_null.h"
#include "rewrite/total_calls.h"

/* The operand of a conversion that is NULL exactly if its operand is. */
static Node *
strip_conversions(Node *node)
{
	for (;;)
	{
		Oid function = IsA(node, FuncExpr) ? ((FuncExpr *) node)->funcid : InvalidOid;

		if (IsA(node, RelabelType))
			node = (Node *) ((RelabelType *) node)->arg;
		else if (IsA(node, CollateExpr))
			node = (Node *) ((CollateExpr *) node)->arg;
		else if (function == F_NUMERIC_INT2 || function == F_NUMERIC_INT4 ||
		         function == F_NUMERIC_INT8 || function == F_INT8_INT2 || function == F_INT8_INT4 ||
		         function == F_INT4_INT2 || function == F_TEXT_BPCHAR)
			node = linitial(((FuncExpr *) node)->args);
		else
			return node;
	}
}

static bool
rejects_null(Node *condition, const Var *column)
{
	List *operands = NIL;
	ListCell *cell;

	if (IsA(condition, NullTest) && ((NullTest *) condition)->nulltesttype == IS_NOT_NULL)
		operands = list_make1(((NullTest *) condition)->arg);
	else if (IsA(condition, OpExpr) && op_strict(((OpExpr *) condition)->opno))
		operands = ((OpExpr *) condition)->args;
	else if (IsA(condition, ScalarArrayOpExpr))
	{
		const ScalarArrayOpExpr *list = (ScalarArrayOpExpr *) condition;

		/* ALL holds for an empty array, even of NULL. */
		if (list->useOr && op_strict(list->opno))
			operands = list_make1(linitial(list->args));
	}
	foreach (cell, operands)
	{
		const Var *operand = (Var *) strip_conversions(lfirst(cell));

		if (IsA(operand, Var) && operand->varlevelsup == 0 && operand->varno == column->varno &&
		    operand->varattno == column->varattno)
			return true;
	}
	return false;
}

/*
 * Nothing enforces a foreign table's constraints, and a child that merely inherits may lack its
 * parent's. Adding a partition or a child invalidates the parent's plans.
 */
static bool
constraints_cover_all_rows(const RangeTblEntry *rte)
{
	if (rte->relkind == RELKIND_RELATION)
		return !rte->inh || !has_subclass(rte->relid);
	return rte->relkind == RELKIND_PARTITIONED_TABLE && !reads_foreign_table(rte);
}

static bool
is_declared_not_null(const RangeTblEntry *rte, AttrNumber attnum)
{
	Relation table = table_open(rte->relid, NoLock);
	bool is_declared = compat_column_is_validly_not_null(RelationGetDescr(table), attnum);

	table_close(table, NoLock);
	return is_declared && constraints_cover_all_rows(rte);
}

static bool
output_is_never_null(const Query *query, AttrNumber attnum)
{
	return query->setOperations == NULL && query->groupingSets == NIL &&
	       is_never_null(query, (Node *) get_tle_by_resno(query->targetList, attnum)->expr);
}

static bool
column_is_never_null(const Query *query, const Var *column)
{
	ListCell *cell;

	if (column->varlevelsup > 0 || column->varattno <= 0)
		return false;

	const RangeTblEntry *rte = rt_fetch(column->varno, query->rtable);

	if (compat_is_group_entry(rte))
		return is_never_null(query,
		                     list_nth(compat_group_expressions(query), column->varattno - 1));
	foreach (cell, from_clause_of(query).conjuncts)
	{
		if (rejects_null(lfirst(cell), column))
			return true;
	}
	if (from_clause_is_nullable(query, column->varno))
		return false;
	if (rte->rtekind == RTE_SUBQUERY)
		return output_is_never_null(rte->subquery, column->varattno);
	return rte->rtekind == RTE_RELATION && is_declared_not_null(rte, column->varattno);
}

bool
is_never_null(const Query *query, Node *expression)
{
	Node *node = strip_conversions(expression);
	ListCell *cell;

	check_stack_depth();
	switch (nodeTag(node))
	{
		case T_Const:
			return !((Const *) node)->constisnull;
		case T_Var:
			return column_is_never_null(query, (Var *) node);
		case T_Aggref:
			return ((Aggref *) node)->agglevelsup == 0 && aggregate_is_count((Aggref *) node);
		case T_CoalesceExpr:
			foreach (cell, ((CoalesceExpr *) node)->args)
			{
				if (is_never_null(query, lfirst(cell)))
					return true;
			}
			return false;
		default:
			return false;
	}
}
