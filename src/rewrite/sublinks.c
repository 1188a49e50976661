/* What the rewrites of sublinks have in common. */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_proc.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "rewrite/aggregate_keys.h"
#include "rewrite/from_clause.h"
#include "rewrite/sublinks.h"
#include "rewrite/total_calls.h"

static bool
has_row_locks(const Query *query)
{
	return query->rowMarks != NIL;
}

bool
statement_locks_rows(const QueryLevel *level)
{
	return some_level(statement_of(level), has_row_locks);
}

bool
level_only_reads(const QueryLevel *level)
{
	if (level->query->commandType != CMD_SELECT)
		return false;
	for (; level != NULL; level = level->parent)
	{
		const Query *query = level->query;

		if (query->rowMarks != NIL ||
		    (query->commandType != CMD_SELECT && query->commandType != CMD_INSERT))
			return false;
	}
	return true;
}

/* A stable "=", as of timestamp and timestamptz, can equate one value with two unequal ones. */
bool
operator_is_grouping_equality(Oid opno, Oid type)
{
	Oid family = lookup_type_cache(getBaseType(type), TYPECACHE_BTREE_OPFAMILY)->btree_opf;

	return get_op_opfamily_strategy(opno, family) == BTEqualStrategyNumber && op_strict(opno) &&
	       op_volatile(opno) == PROVOLATILE_IMMUTABLE;
}

static bool
is_loose(Oid collation)
{
	return OidIsValid(collation) && !get_collation_isdeterministic(collation);
}

static bool
is_overridden(const Node *value, Oid imposed)
{
	return OidIsValid(imposed) && exprCollation(value) != imposed && is_loose(exprCollation(value));
}

static bool
is_user_function(Oid function, void *unused)
{
	return !oid_is_builtin(function);
}

/* An operand need not be a column to have a collation. An inlined function may impose any. */
static bool
call_overrides_collation(Node *node)
{
	Oid collation = exprInputCollation(node);
	bool reads_loose = is_loose(collation);
	List *operands = IsA(node, OpExpr)     ? ((OpExpr *) node)->args
	                 : IsA(node, FuncExpr) ? ((FuncExpr *) node)->args
	                                       : NIL;
	ListCell *cell;

	foreach (cell, operands)
	{
		if (is_overridden(lfirst(cell), collation))
			return true;
		reads_loose = reads_loose || is_loose(exprCollation(lfirst(cell)));
	}
	return reads_loose && check_functions_in_node(node, is_user_function, NULL);
}

static bool
differs_from_loose_collation(Node *node, Oid *imposed)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, differs_from_loose_collation, &(Oid){InvalidOid},
		                         0);
	if (IsA(node, Var) || IsA(node, Param))
		return is_overridden(node, *imposed);
	if (call_overrides_collation(node))
		return true;

	Oid collation =
	    IsA(node, CollateExpr) ? ((CollateExpr *) node)->collOid : exprInputCollation(node);

	return expression_tree_walker(node, differs_from_loose_collation,
	                              OidIsValid(collation) ? &collation : imposed);
}

bool
overrides_loose_collation(Node *node)
{
	return differs_from_loose_collation(node, &(Oid){InvalidOid});
}

bool
keys_are_exact(const Query *query, List *clauses)
{
	ListCell *cell;

	foreach (cell, get_sortgrouplist_exprs(clauses, query->targetList))
	{
		if (!expression_has_exact_equality(lfirst(cell)))
			return false;
	}
	return true;
}

static bool
outputs_follow_where(const Query *query)
{
	return query->setOperations == NULL && !query->hasAggs && query->groupClause == NIL &&
	       query->groupingSets == NIL && query->havingQual == NULL && !query->hasWindowFuncs &&
	       !query->hasTargetSRFs && !query->hasDistinctOn && query->limitCount == NULL &&
	       query->limitOffset == NULL && query->cteList == NIL &&
	       keys_are_exact(query, query->distinctClause);
}

Query *
sublink_filterable_query(const SubLink *sublink)
{
	Query *query = copyObject(castNode(Query, sublink->subselect));

	if (outputs_follow_where(query))
	{
		query->distinctClause = NIL;
		query->sortClause = NIL;
		return query;
	}
	return from_clause_wrap(query, "subquery");
}

/* The parameters of a nested sublink are its own. */
static Node *
substitute_outputs(Node *node, List *outputs)
{
	if (node == NULL || IsA(node, SubLink))
		return node;
	if (IsA(node, Param) && ((Param *) node)->paramkind == PARAM_SUBLINK)
		return (Node *) copyObject(
		    get_tle_by_resno(outputs, (AttrNumber) ((Param *) node)->paramid)->expr);
	return expression_tree_mutator(node, substitute_outputs, outputs);
}

List *
sublink_comparisons(const SubLink *sublink, const Query *filterable)
{
	Node *test = copyObject(sublink->testexpr);

	IncrementVarSublevelsUp(test, 1, 0);
	return from_clause_split(substitute_outputs(test, filterable->targetList));
}

Node *
sublink_make_exists(Query *query)
{
	SubLink *sublink = makeNode(SubLink);

	query->targetList = NIL;
	sublink->subLinkType = EXISTS_SUBLINK;
	sublink->subselect = (Node *) query;
	sublink->location = -1;
	return (Node *) sublink;
}

Node *
make_conditional(Node *condition, Node *value, Node *otherwise)
{
	CaseExpr *choice = makeNode(CaseExpr);
	CaseWhen *arm = makeNode(CaseWhen);

	arm->expr = (Expr *) condition;
	arm->result = (Expr *) value;
	arm->location = -1;
	choice->casetype = exprType(value);
	choice->casecollid = exprCollation(value);
	choice->args = list_make1(arm);
	choice->defresult =
	    otherwise != NULL
	        ? (Expr *) otherwise
	        : (Expr *) makeNullConst(exprType(value), exprTypmod(value), exprCollation(value));
	choice->location = -1;
	return (Node *) choice;
}

Node *
make_null_test(Node *operand, NullTestType type)
{
	NullTest *test = makeNode(NullTest);

	test->arg = (Expr *) copyObject(operand);
	test->nulltesttype = type;
	test->location = -1;
	return (Node *) test;
}

const char *
sublink_names(const SubLink *sublink)
{
	const Query *query = castNode(Query, sublink->subselect);

	return from_clause_names(query, from_clause_relids((Node *) query->jointree));
}
