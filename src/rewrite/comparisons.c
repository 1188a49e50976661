/* Recognizes comparisons of a column with fixed values. */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "rewrite/columns.h"
#include "rewrite/comparisons.h"

static bool
depends_on_rows(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var) || IsA(node, Aggref) || IsA(node, GroupingFunc) || IsA(node, SubLink))
		return true;
	return expression_tree_walker(node, depends_on_rows, context);
}

bool
comparison_parse(Node *clause, Comparison *comparison)
{
	List *operands;

	if (IsA(clause, OpExpr) && list_length(((OpExpr *) clause)->args) == 2)
	{
		const OpExpr *op = (OpExpr *) clause;

		operands = op->args;
		*comparison = (Comparison){.opno = op->opno, .collation = op->inputcollid};
		comparison->column_side = column_if_plain(linitial(operands)) == NULL;
	}
	else if (IsA(clause, ScalarArrayOpExpr) && ((ScalarArrayOpExpr *) clause)->useOr)
	{
		const ScalarArrayOpExpr *op = (ScalarArrayOpExpr *) clause;

		operands = op->args;
		*comparison = (Comparison){.opno = op->opno, .collation = op->inputcollid, .is_list = true};
	}
	else
		return false;
	comparison->column = column_if_plain(list_nth(operands, comparison->column_side));
	comparison->value = list_nth(operands, 1 - comparison->column_side);
	return comparison->column != NULL && !depends_on_rows(comparison->value, NULL);
}

bool
comparison_fixes_value(const Comparison *comparison)
{
	return !comparison->is_list && get_oprrest(comparison->opno) == F_EQSEL;
}

Var *
compared_column(Node *clause)
{
	Comparison comparison;
	Var *column = NULL;
	ListCell *cell;

	if (comparison_parse(clause, &comparison))
		return comparison.column;
	if (!is_andclause(clause) && !is_orclause(clause))
		return NULL;
	check_stack_depth();
	foreach (cell, ((BoolExpr *) clause)->args)
	{
		Var *next = compared_column(lfirst(cell));

		if (next == NULL || (column != NULL && !column_is_same(column, next)))
			return NULL;
		column = next;
	}
	return column;
}
