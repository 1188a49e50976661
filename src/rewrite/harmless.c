/* Decides what a rewrite may evaluate on rows that the statement as written might never touch. */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "rewrite/harmless.h"
#include "rewrite/total_calls.h"

typedef struct Inspection
{
	const QueryLevel *level;
	List **cleared; /* CTEs and subquery outputs already seen */
} Inspection;

static bool may_harm(Node *node, Inspection *inspection);

static bool
is_restricted(Oid function, void *unused)
{
	return !anyone_may_execute(function);
}

static bool
is_not_a_plain_builtin(Oid function, void *unused)
{
	return !oid_is_builtin(function) || func_volatile(function) == PROVOLATILE_VOLATILE ||
	       !anyone_may_execute(function);
}

static bool
may_divide_by_zero(const OpExpr *operation)
{
	const char *name = get_opname(operation->opno);

	return (strcmp(name, "/") == 0 || strcmp(name, "%") == 0) &&
	       !is_positive_constant(llast(operation->args));
}

/*
 * The planner itself evaluates what is not variable, to fold it or to estimate with it. It does not
 * look into a subquery that a constant condition discards, which is how a zero divisor is guarded.
 */
static bool
is_variable(Node *node, void *unused)
{
	if (node == NULL)
		return false;
	if (IsA(node, OpExpr) && may_divide_by_zero((OpExpr *) node))
		return true;
	switch (nodeTag(node))
	{
		case T_ArrayExpr:
		case T_CoerceViaIO:
		case T_Const:
		case T_FuncExpr:
		case T_List:
		case T_OpExpr:
		case T_RelabelType:
		case T_SQLValueFunction:
			return check_functions_in_node(node, is_not_a_plain_builtin, NULL) ||
			       expression_tree_walker(node, is_variable, NULL);
		case T_ArrayCoerceExpr:
			return is_variable((Node *) ((ArrayCoerceExpr *) node)->arg, NULL);
		default:
			return true;
	}
}

static const QueryLevel *
ancestor(const QueryLevel *level, Index levels_up)
{
	while (levels_up-- > 0)
		level = level->parent;
	return level;
}

static bool
is_first_visit(Inspection *inspection, void *node)
{
	if (list_member_ptr(*inspection->cleared, node))
		return false;
	*inspection->cleared = lappend(*inspection->cleared, node);
	return true;
}

static CommonTableExpr *
find_cte(const QueryLevel *owner, const RangeTblEntry *rte)
{
	ListCell *cell;

	foreach (cell, owner->query->cteList)
	{
		if (strcmp(lfirst_node(CommonTableExpr, cell)->ctename, rte->ctename) == 0)
			return lfirst(cell);
	}
	return NULL;
}

static bool
output_may_harm(const QueryLevel *parent, Query *query, AttrNumber attnum, Inspection *inspection)
{
	if (query->commandType != CMD_SELECT || query->hasAggs || query->hasWindowFuncs)
		return false;

	TargetEntry *output = get_tle_by_resno(query->targetList, attnum);
	QueryLevel level = {.query = query, .parent = (QueryLevel *) parent};
	ListCell *cell;

	/* The outputs of a set operation name its first branch alone. */
	check_stack_depth();
	foreach (cell, query->setOperations != NULL ? query->rtable : NIL)
	{
		const RangeTblEntry *branch = lfirst(cell);

		if (branch->rtekind == RTE_SUBQUERY &&
		    output_may_harm(&level, branch->subquery, attnum, inspection))
			return true;
	}
	return is_first_visit(inspection, output) &&
	       may_harm((Node *) output->expr, &(Inspection){&level, inspection->cleared});
}

bool
cte_may_be_inlined(const CommonTableExpr *cte)
{
	return !cte->cterecursive &&
	       (cte->ctematerialized == CTEMaterializeNever ||
	        (cte->ctematerialized == CTEMaterializeDefault && cte->cterefcount == 1));
}

static bool
cte_column_may_harm(const RangeTblEntry *rte, AttrNumber attnum, Inspection *inspection)
{
	const QueryLevel *owner = ancestor(inspection->level, rte->ctelevelsup);
	const CommonTableExpr *cte = find_cte(owner, rte);

	if (cte == NULL)
		return true;
	return cte_may_be_inlined(cte) &&
	       output_may_harm(owner, castNode(Query, cte->ctequery), attnum, inspection);
}

/* The planner puts the query of a set-returning SQL function in the function's place. */
static bool
function_may_be_inlined(const RangeTblEntry *rte)
{
	const FuncExpr *call = (FuncExpr *) linitial_node(RangeTblFunction, rte->functions)->funcexpr;

	return IsA(call, FuncExpr) && call->funcretset && !oid_is_builtin(call->funcid);
}

/* A column may stand for an expression, which the planner then evaluates where the column is. */
static bool
column_may_harm(const Var *var, Inspection *inspection)
{
	const QueryLevel *owner = ancestor(inspection->level, var->varlevelsup);
	RangeTblEntry *rte = rt_fetch(var->varno, owner->query->rtable);
	Inspection at_owner = {owner, inspection->cleared};

	if (var->varattno == InvalidAttrNumber)
		return true;
	switch (rte->rtekind)
	{
		case RTE_RELATION:
			return var->varattno > 0 && compat_is_virtual_column(rte->relid, var->varattno);
		case RTE_JOIN:
			return may_harm(list_nth(rte->joinaliasvars, var->varattno - 1), &at_owner);
		case RTE_SUBQUERY:
			return output_may_harm(owner, rte->subquery, var->varattno, inspection);
		case RTE_CTE:
			return cte_column_may_harm(rte, var->varattno, &at_owner);
		case RTE_FUNCTION:
			return function_may_be_inlined(rte);
		case RTE_VALUES:
			return list_length(rte->values_lists) == 1 &&
			       may_harm(list_nth(linitial(rte->values_lists), var->varattno - 1), &at_owner);
		default:
			return false;
	}
}

static bool
cte_may_harm(const RangeTblEntry *rte, Inspection *inspection)
{
	const QueryLevel *owner = ancestor(inspection->level, rte->ctelevelsup);
	CommonTableExpr *cte = find_cte(owner, rte);

	return cte == NULL || cte->cterecursive ||
	       (is_first_visit(inspection, cte) &&
	        may_harm(cte->ctequery, &(Inspection){owner, inspection->cleared}));
}

bool
reads_foreign_table(const RangeTblEntry *rte)
{
	ListCell *cell;

	if (!rte->inh || !has_subclass(rte->relid))
		return rte->relkind == RELKIND_FOREIGN_TABLE;
	foreach (cell, find_all_inheritors(rte->relid, NoLock, NULL))
	{
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_FOREIGN_TABLE)
			return true;
	}
	return false;
}

static bool
relation_may_harm(int relid, Inspection *inspection)
{
	const RangeTblEntry *rte = rt_fetch(relid, inspection->level->query->rtable);

	if (may_harm((Node *) rte->securityQuals, inspection))
		return true;
	switch (rte->rtekind)
	{
		case RTE_RELATION:
			return rte->tablesample != NULL || reads_foreign_table(rte);
		case RTE_SUBQUERY:
			return may_harm((Node *) rte->subquery, inspection);
		case RTE_CTE:
			return cte_may_harm(rte, inspection);
		case RTE_VALUES:
			return may_harm((Node *) rte->values_lists, inspection);
		default:
			return true;
	}
}

/* LIMIT, DISTINCT ON and window functions may pick among ties differently each time. */
static bool
query_may_harm(Query *query, Inspection *outer)
{
	QueryLevel level = {.query = query, .parent = (QueryLevel *) outer->level};
	Inspection inspection = {&level, outer->cleared};

	if (query->commandType != CMD_SELECT || query->rowMarks != NIL || query->hasDistinctOn ||
	    query->limitCount != NULL || query->limitOffset != NULL || query->hasWindowFuncs ||
	    query->hasTargetSRFs)
		return true;
	return may_harm((Node *) query->jointree, &inspection) ||
	       may_harm(query->setOperations, &inspection) ||
	       may_harm((Node *) query->targetList, &inspection) ||
	       may_harm(query->havingQual, &inspection) ||
	       may_harm((Node *) compat_group_expressions(query), &inspection);
}

static bool
cast_is_total(Oid from, Oid to)
{
	Oid function;
	CoercionPathType way = find_coercion_pathway(to, from, COERCION_IMPLICIT, &function);

	return way == COERCION_PATH_RELABELTYPE ||
	       (way == COERCION_PATH_FUNC && function_is_total(function, InvalidOid, NIL));
}

/* The planner adds the casts that give an operand's columns the types of the set operation. */
static bool
conversion_may_fail(const SetOperationStmt *operation, const Node *operand, List *rtable)
{
	ListCell *cell;

	foreach (cell, operation->colTypes)
	{
		int place = foreach_current_index(cell);
		Oid type;

		if (IsA(operand, RangeTblRef))
		{
			const Query *branch = rt_fetch(((RangeTblRef *) operand)->rtindex, rtable)->subquery;

			type = exprType((Node *) list_nth_node(TargetEntry, branch->targetList, place)->expr);
		}
		else
			type = list_nth_oid(((SetOperationStmt *) operand)->colTypes, place);
		if (!cast_is_total(type, lfirst_oid(cell)))
			return true;
	}
	return false;
}

/* A scalar subquery fails if it returns two rows. */
static bool
sublink_is_total(const SubLink *sublink)
{
	const Query *query = castNode(Query, sublink->subselect);

	if (sublink->subLinkType == EXPR_SUBLINK)
		return query->hasAggs && query->groupClause == NIL && query->groupingSets == NIL;
	return sublink->subLinkType == EXISTS_SUBLINK || sublink->subLinkType == ANY_SUBLINK ||
	       sublink->subLinkType == ALL_SUBLINK;
}

static bool
step_is_total(Node *node)
{
	/* A rewrite that drops the call would drop its permission check. */
	if (check_functions_in_node(node, is_restricted, NULL))
		return false;
	switch (nodeTag(node))
	{
		case T_OpExpr:
		case T_DistinctExpr:
		case T_NullIfExpr:
			return operator_is_total(((OpExpr *) node)->opno, ((OpExpr *) node)->inputcollid,
			                         ((OpExpr *) node)->args);
		case T_ScalarArrayOpExpr:
			return operator_is_total(((ScalarArrayOpExpr *) node)->opno,
			                         ((ScalarArrayOpExpr *) node)->inputcollid,
			                         ((ScalarArrayOpExpr *) node)->args);
		case T_FuncExpr:
			return function_is_total(((FuncExpr *) node)->funcid, ((FuncExpr *) node)->inputcollid,
			                         ((FuncExpr *) node)->args);
		case T_Aggref:
			return aggregate_is_total((Aggref *) node);
		case T_SubLink:
			return sublink_is_total((SubLink *) node);
		case T_ArrayExpr:
			return !((ArrayExpr *) node)->multidims;
		case T_BoolExpr:
		case T_BooleanTest:
		case T_CaseExpr:
		case T_CaseTestExpr:
		case T_CoalesceExpr:
		case T_CollateExpr:
		case T_Const:
		case T_FromExpr:
		case T_JoinExpr:
		case T_List:
		case T_NullTest:
		case T_Param:
		case T_RelabelType:
		case T_SetOperationStmt:
		case T_SortGroupClause:
		case T_TargetEntry:
			return true;
		default:
			return false;
	}
}

static bool
has_constant_conjunct(Node *node, void *unused)
{
	ListCell *cell;

	foreach (cell, is_andclause(node) ? ((BoolExpr *) node)->args : NIL)
	{
		Node *conjunct = lfirst(cell);
		bool is_true = IsA(conjunct, Const) && DatumGetBool(((Const *) conjunct)->constvalue);

		if (!is_true && !contain_var_clause(conjunct) && !checkExprHasSubLink(conjunct))
			return true;
	}
	return expression_tree_walker(node, has_constant_conjunct, NULL);
}

/* The planner computes nothing of what follows "false AND". */
static bool
may_go_unfolded(const QueryLevel *level)
{
	while (level != NULL && !has_constant_conjunct((Node *) level->query->jointree, NULL))
		level = level->parent;
	return level != NULL;
}

static bool
may_harm(Node *node, Inspection *inspection)
{
	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	if (!is_variable(node, NULL))
		return !value_is_safe_to_fold(node) && may_go_unfolded(inspection->level);
	if (IsA(node, Var))
		return column_may_harm((Var *) node, inspection);
	if (IsA(node, RangeTblRef))
		return relation_may_harm(((RangeTblRef *) node)->rtindex, inspection);
	if (IsA(node, Query))
		return query_may_harm((Query *) node, inspection);
	if (IsA(node, SetOperationStmt))
	{
		const SetOperationStmt *operation = (SetOperationStmt *) node;
		List *rtable = inspection->level->query->rtable;

		if (conversion_may_fail(operation, operation->larg, rtable) ||
		    conversion_may_fail(operation, operation->rarg, rtable))
			return true;
	}
	return !step_is_total(node) || expression_tree_walker(node, may_harm, inspection);
}

bool
is_harmless(const QueryLevel *level, Node *node)
{
	List *cleared = NIL;

	return !may_harm(node, &(Inspection){level, &cleared});
}

static bool
is_small_integer(const Node *node)
{
	const Const *constant = (const Const *) node;

	return IsA(node, Const) && llabs(DatumGetInt32(constant->constvalue)) <= PG_INT32_MAX / 2;
}

static bool
is_small_sum(const Node *node)
{
	const OpExpr *sum = (const OpExpr *) node;
	Oid function = IsA(node, OpExpr) ? get_opcode(sum->opno) : InvalidOid;

	return (function == F_INT4PL || function == F_INT4MI) &&
	       is_small_integer(linitial(sum->args)) && is_small_integer(lsecond(sum->args));
}

static bool
value_may_fail(Node *node, void *unused)
{
	if (node == NULL || IsA(node, SQLValueFunction) || is_small_sum(node))
		return false;
	if (!IsA(node, ArrayCoerceExpr) && !step_is_total(node))
		return true;
	return expression_tree_walker(node, value_may_fail, NULL);
}

bool
value_is_safe_to_fold(Node *value)
{
	return !value_may_fail(value, NULL);
}
