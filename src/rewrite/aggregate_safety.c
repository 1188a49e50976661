/* What may be computed, and what may be grouped by, before the joins have dropped their rows. */
#include "postgres.h"

#include "access/nbtree.h"
#include "catalog/pg_opfamily.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "rewrite/aggregate_safety.h"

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
is_numeric_arithmetic(Oid function)
{
	return function == F_NUMERIC_ADD || function == F_NUMERIC_SUB || function == F_NUMERIC_MUL ||
	       function == F_NUMERIC_UMINUS;
}

static bool
is_bounded_numeric(Node *node, int *operands)
{
	List *arguments = NIL;
	Oid function = function_called_by(node, &arguments);
	ListCell *cell;

	check_stack_depth();
	if (is_numeric_arithmetic(function))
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
	return IsA(node, Var) && ((Var *) node)->vartypmod >= (int32) VARHDRSZ;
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
	int operands = 0;

	if (node == NULL)
		return false;
	switch (nodeTag(node))
	{
		case T_Var:
		case T_Const:
		case T_CaseTestExpr:
			return false;
		case T_Param:
			/* Reading any other may run a subquery. */
			return ((Param *) node)->paramkind != PARAM_EXTERN;
		case T_FuncExpr:
		case T_OpExpr:
			if (is_numeric_arithmetic(function_called_by(node, &arguments)))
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

/* A subquery hides whether it is volatile. */
bool
expression_is_repeatable(Node *expression)
{
	return !contain_volatile_functions(expression) && !contain_subplans(expression);
}

bool
column_is_safe_key(const Var *column)
{
	int32 typmod = column->vartypmod;
	Oid type = getBaseTypeAndTypmod(column->vartype, &typmod);
	TypeCacheEntry *entry =
	    lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY | TYPECACHE_EQ_OPR | TYPECACHE_HASH_PROC);

	if (!OidIsValid(entry->btree_opf) || !OidIsValid(entry->eq_opr) ||
	    !OidIsValid(entry->hash_proc) ||
	    (type_is_collatable(type) && !OidIsValid(column->varcollid)))
		return false;

	/* A declared scale or length leaves one spelling of each value. */
	if (type == NUMERICOID)
		return typmod >= (int32) VARHDRSZ;
	if (type == INTERVALOID || (entry->btree_opintype == BPCHAROID && typmod < 0))
		return false;

	Oid promise = get_opfamily_proc(entry->btree_opf, entry->btree_opintype, entry->btree_opintype,
	                                BTEQUALIMAGE_PROC);

	return OidIsValid(promise) &&
	       DatumGetBool(OidFunctionCall1Coll(promise, column->varcollid,
	                                         ObjectIdGetDatum(entry->btree_opintype)));
}

Var *
column_under_relabeling(Expr *expression)
{
	while (IsA(expression, RelabelType))
		expression = ((RelabelType *) expression)->arg;
	return IsA(expression, Var) ? (Var *) expression : NULL;
}

static bool
class_has_column(const EquivalenceClass *equals, const RelOptInfo *rel, const Var *column)
{
	ListCell *cell;

	foreach (cell, equals->ec_members)
	{
		const EquivalenceMember *member = lfirst(cell);

		if (!member->em_is_child && bms_is_subset(member->em_relids, rel->relids) &&
		    equal(column_under_relabeling(member->em_expr), column))
			return true;
	}
	return false;
}

/*
 * A relation has applied every equality among the members of a class that it contains. That must be
 * the equality of the columns' own type, under which equal values are identical.
 */
bool
columns_are_equal_in(PlannerInfo *root, const RelOptInfo *rel, const Var *a, const Var *b)
{
	TypeCacheEntry *a_type = lookup_type_cache(getBaseType(a->vartype), TYPECACHE_BTREE_OPFAMILY);
	TypeCacheEntry *b_type = lookup_type_cache(getBaseType(b->vartype), TYPECACHE_BTREE_OPFAMILY);
	Oid family = a_type->btree_opf;
	ListCell *cell;

	if (family != b_type->btree_opf ||
	    (a_type->btree_opintype != b_type->btree_opintype && family != INTEGER_BTREE_FAM_OID))
		return false;
	foreach (cell, root->eq_classes)
	{
		const EquivalenceClass *equals = lfirst(cell);

		if (equals->ec_broken || equals->ec_has_const || equals->ec_sources == NIL ||
		    !list_member_oid(equals->ec_opfamilies, family) ||
		    (OidIsValid(equals->ec_collation) &&
		     !get_collation_isdeterministic(equals->ec_collation)))
			continue;
		if (class_has_column(equals, rel, a) && class_has_column(equals, rel, b))
			return true;
	}
	return false;
}
