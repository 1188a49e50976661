/* What may be computed before the joins have dropped their rows. */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"
#include "utils/syscache.h"

#include "rewrite/aggregate_keys.h"
#include "rewrite/aggregate_safety.h"
#include "rewrite/total_calls.h"

/*
 * A declared precision and scale allow 2,000 digits before the point, and numeric holds 131,072.
 * That leaves room for this many operands of any mix of sums and products.
 */
#define MAX_NUMERIC_OPERANDS 32
#define MAX_NUMERIC_CONSTANT_BYTES 64

static bool can_fail(Node *node, void *context);

static bool
is_small_numeric(const Const *constant)
{
	if (constant->constisnull)
		return true;

	char *text = OidOutputFunctionCall(F_NUMERIC_OUT, constant->constvalue);

	return strlen(text) <= MAX_NUMERIC_CONSTANT_BYTES;
}

static Oid
function_called_by(Node *node, List **arguments)
{
	if (IsA(node, FuncExpr))
	{
		*arguments = ((FuncExpr *) node)->args;
		return ((FuncExpr *) node)->funcid;
	}
	if (!IsA(node, OpExpr))
		return InvalidOid;
	*arguments = ((OpExpr *) node)->args;
	return get_opcode(((OpExpr *) node)->opno);
}

static bool
is_nonzero_constant(const Node *node)
{
	return IsA(node, Const) && !((const Const *) node)->constisnull &&
	       DatumGetBool(DirectFunctionCall2(numeric_ne, ((const Const *) node)->constvalue,
	                                        NumericGetDatum(int64_to_numeric(0))));
}

/* Such an operation fails only if its operands are huge. */
static bool
is_numeric_arithmetic(Oid function, List *arguments)
{
	return function == F_NUMERIC_ADD || function == F_NUMERIC_SUB || function == F_NUMERIC_MUL ||
	       function == F_NUMERIC_UMINUS ||
	       (function == F_NUMERIC_DIV && is_nonzero_constant(lsecond(arguments)));
}

static bool
is_bounded_numeric(Node *node, int *operands)
{
	List *arguments = IsA(node, CoalesceExpr) ? ((CoalesceExpr *) node)->args : NIL;
	Oid function = function_called_by(node, &arguments);
	ListCell *cell;

	check_stack_depth();
	if (IsA(node, CoalesceExpr) || is_numeric_arithmetic(function, arguments))
	{
		foreach (cell, arguments)
			if (!is_bounded_numeric(lfirst(cell), operands))
				return false;
		return true;
	}
	if (++*operands > MAX_NUMERIC_OPERANDS)
		return false;
	if (function == F_NUMERIC_INT2 || function == F_NUMERIC_INT4 || function == F_NUMERIC_INT8)
		return !can_fail(linitial(arguments), NULL);
	if (IsA(node, Const))
		return is_small_numeric((Const *) node);
	return is_column(node) && exprTypmod(node) >= (int32) VARHDRSZ;
}

/* A leakproof function may not raise an error that depends on its arguments. */
static bool
function_can_fail(Oid function, void *context)
{
	switch (function)
	{
		case F_NUMERIC_EQ:
		case F_NUMERIC_NE:
		case F_NUMERIC_LT:
		case F_NUMERIC_LE:
		case F_NUMERIC_GT:
		case F_NUMERIC_GE:
			return false;
		case F_STARTS_WITH: /* under a nondeterministic collation */
			return true;
		default:
			return !get_func_leakproof(function);
	}
}

/* Comparing strings fails if no collation could be derived for them. */
static bool
lacks_collation(Node *node, List *arguments)
{
	return arguments != NIL && type_is_collatable(exprType(linitial(arguments))) &&
	       !OidIsValid(exprInputCollation(node));
}

static bool
can_fail(Node *node, void *context)
{
	List *arguments = NIL;
	Oid function;
	int operands = 0;

	if (node == NULL)
		return false;
	switch (nodeTag(node))
	{
		case T_Var:
		case T_PlaceHolderVar:
		case T_Const:
		case T_CaseTestExpr:
			return false;
		case T_Param:
			/* Reading any other may run a subquery. */
			return ((Param *) node)->paramkind != PARAM_EXTERN;
		case T_FuncExpr:
		case T_OpExpr:
			function = function_called_by(node, &arguments);
			if (is_numeric_arithmetic(function, arguments))
				return !is_bounded_numeric(node, &operands);
			break;
		case T_ScalarArrayOpExpr:
			arguments = ((ScalarArrayOpExpr *) node)->args;
			break;
		case T_DistinctExpr:
		case T_NullIfExpr:
			arguments = ((OpExpr *) node)->args;
			break;
		case T_List:
		case T_TargetEntry:
		case T_RelabelType:
		case T_BoolExpr:
		case T_NullTest:
		case T_BooleanTest:
		case T_CaseExpr:
		case T_CoalesceExpr:
			break;
		default:
			return true;
	}
	return lacks_collation(node, arguments) ||
	       check_functions_in_node(node, function_can_fail, NULL) ||
	       expression_tree_walker(node, can_fail, NULL);
}

bool
expression_cannot_fail(Node *expression)
{
	return !can_fail(expression, NULL);
}

bool
aggregate_may_be_replaced(Oid function)
{
	static const Oid replacements[] = {F_COUNT_,      F_SUM_INT2,   F_SUM_INT4, F_SUM_INT8,
	                                   F_SUM_NUMERIC, F_SUM_FLOAT8, F_MAX_INT8};

	for (size_t i = 0; i < lengthof(replacements); i++)
		if (!anyone_may_execute(replacements[i]))
			return false;
	return anyone_may_execute(function);
}

PlanInvalItem *
dependency_on_privileges(const Aggref *call)
{
	PlanInvalItem *item = makeNode(PlanInvalItem);

	item->cacheId = PROCOID;
	item->hashValue = GetSysCacheHashValue1(PROCOID, ObjectIdGetDatum(call->aggfnoid));
	return item;
}

/* A subquery hides whether it is volatile. */
bool
expression_is_repeatable(Node *expression)
{
	return !contain_volatile_functions(expression) && !contain_subplans(expression);
}

/* A strict operator with ANY or ALL still gives an answer for NULL if the array is empty. */
static bool
has_array_comparison(Node *node, void *context)
{
	return node != NULL && (IsA(node, ScalarArrayOpExpr) ||
	                        expression_tree_walker(node, has_array_comparison, context));
}

bool
expression_is_null_on_null_rows(Node *expression)
{
	return contain_var_clause(expression) && !contain_nonstrict_functions(expression) &&
	       !has_array_comparison(expression, NULL);
}
