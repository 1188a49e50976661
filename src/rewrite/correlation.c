/*
 * A correlated sublink, taken apart into what depends on the outer row and what does not.
 *
 * The rows that "inner = outer" selects for an outer row are one group of "GROUP BY inner", or
 * none, as long as the grouping has the comparison's equality and collation. So a left join to the
 * groups keeps each outer row once, and gives it the aggregates that the sublink would have
 * computed. Where no group matches, they are those of no rows: 0 for count and NULL for the rest.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "parser/parse_oper.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "rewrite/correlation.h"
#include "rewrite/harmless.h"
#include "rewrite/sublinks.h"
#include "rewrite/total_calls.h"
#include "trees/constants.h"

/* The columns of the joined groups, as the outer level sees them above the join. */
typedef struct JoinedGroups
{
	const Correlation *correlation;
	int relid;
	int join_relid;
	bool needs_guard;
} JoinedGroups;

static bool
is_outer_only(Node *node)
{
	return contain_vars_of_level(node, 1) && !contain_vars_of_level(node, 0) &&
	       !checkExprHasSubLink(node);
}

static bool
is_inner_only(Node *node)
{
	return contain_vars_of_level(node, 0) && !contain_vars_of_level(node, 1) &&
	       !checkExprHasSubLink(node);
}

/* An expression of the sublink that reads only the outer row, as a condition of the outer FROM. */
static Node *
lift(const Query *query, Node *node)
{
	Node *lifted = copyObject(node);

	IncrementVarSublevelsUp(lifted, -1, 1);
	return compat_expand_group_columns(query, lifted);
}

/* The conjunct as "outer = inner", or NULL. */
static OpExpr *
as_key_equality(Node *conjunct)
{
	if (!IsA(conjunct, OpExpr) || list_length(((OpExpr *) conjunct)->args) != 2)
		return NULL;

	OpExpr *equality = copyObject((OpExpr *) conjunct);

	if (is_outer_only(lsecond(equality->args)) && OidIsValid(get_commutator(equality->opno)))
		CommuteOpExpr(equality);

	Node *inner = lsecond(equality->args);

	if (!is_outer_only(linitial(equality->args)) || !is_inner_only(inner) ||
	    !operator_is_grouping_equality(equality->opno, exprType(inner)))
		return NULL;
	set_opfuncid(equality);
	if (exprCollation(inner) != equality->inputcollid)
		lsecond(equality->args) =
		    makeRelabelType((Expr *) inner, exprType(inner), exprTypmod(inner),
		                    equality->inputcollid, COERCE_IMPLICIT_CAST);
	return equality;
}

/* Leaves in WHERE what is not correlated. What all arms of an OR share is factored out. */
static void
extract_keys(Correlation *correlation, const Query *outer, List *more_conjuncts)
{
	FromClause from = from_clause_of(correlation->groups);
	Expr *where = make_ands_explicit(list_concat(from.conjuncts, more_conjuncts));
	ListCell *cell;

	from.conjuncts = NIL;
	foreach (cell, from_clause_split((Node *) canonicalize_qual(where, false)))
	{
		Node *conjunct = lfirst(cell);
		OpExpr *equality = as_key_equality(conjunct);

		if (equality != NULL)
		{
			correlation->equalities = lappend(correlation->equalities, equality);
			correlation->outer_keys =
			    lappend(correlation->outer_keys, lift(outer, linitial(equality->args)));
		}
		else if (is_outer_only(conjunct))
			correlation->outer_conditions =
			    lappend(correlation->outer_conditions, lift(outer, conjunct));
		else
			from.conjuncts = lappend(from.conjuncts, conjunct);
	}
	from_clause_install(correlation->groups, &from);
}

/* True if the result cannot move to the outer level. */
static bool
collect_aggregates(Node *node, List **aggregates)
{
	if (node == NULL)
		return false;
	if (IsA(node, SubLink) || IsA(node, GroupingFunc))
		return true;
	if (!IsA(node, Aggref))
		return expression_tree_walker(node, collect_aggregates, aggregates);
	*aggregates = list_append_unique(*aggregates, node);
	return ((Aggref *) node)->agglevelsup > 0;
}

static bool
extract_result(Correlation *correlation)
{
	Query *query = correlation->groups;

	if (!query->hasAggs || query->groupClause != NIL || query->groupingSets != NIL ||
	    query->distinctClause != NIL || query->sortClause != NIL || query->hasWindowFuncs ||
	    query->hasTargetSRFs)
		return false;
	correlation->result = (Node *) linitial_node(TargetEntry, query->targetList)->expr;
	if (query->havingQual != NULL)
		correlation->result = make_conditional(query->havingQual, correlation->result, NULL);
	query->havingQual = NULL;
	return !collect_aggregates(correlation->result, &correlation->aggregates);
}

static TargetEntry *
add_output(Query *query, Node *expression, const char *name)
{
	AttrNumber number = (AttrNumber) (list_length(query->targetList) + 1);
	TargetEntry *output = makeTargetEntry((Expr *) copyObject(expression), number,
	                                      psprintf("%s%d", name, number), false);

	query->targetList = lappend(query->targetList, output);
	return output;
}

static void
group_by_keys(Correlation *correlation)
{
	Query *groups = correlation->groups;
	ListCell *cell;

	groups->targetList = NIL;
	foreach (cell, correlation->equalities)
	{
		Node *key = lsecond(lfirst_node(OpExpr, cell)->args);
		TargetEntry *output = add_output(groups, key, "key");
		SortGroupClause *clause = makeNode(SortGroupClause);

		output->ressortgroupref = output->resno;
		clause->tleSortGroupRef = output->resno;
		get_sort_group_operators(exprType(key), true, true, false, &clause->sortop, &clause->eqop,
		                         NULL, &clause->hashable);
		groups->groupClause = lappend(groups->groupClause, clause);
	}
	foreach (cell, correlation->aggregates)
		add_output(groups, lfirst(cell), "aggregate");
}

Correlation *
correlation_of(const QueryLevel *level, const SubLink *sublink)
{
	Correlation *correlation = palloc0(sizeof(Correlation));
	List *comparisons = NIL;

	if (sublink->subLinkType == EXPR_SUBLINK)
	{
		correlation->groups = copyObject(castNode(Query, sublink->subselect));
		if (!extract_result(correlation))
			return NULL;
	}
	else
	{
		if (checkExprHasSubLink(sublink->testexpr) || contain_windowfuncs(sublink->testexpr))
			return NULL;
		correlation->groups = sublink_filterable_query(sublink);
		if (sublink->subLinkType == ANY_SUBLINK)
			comparisons = sublink_comparisons(sublink, correlation->groups);
	}

	/* Outer aggregates and GROUPING() cannot be computed below the outer level's grouping. */
	if (contain_aggs_of_level((Node *) sublink, 0) || overrides_loose_collation((Node *) sublink))
		return NULL;
	extract_keys(correlation, level->query, comparisons);
	group_by_keys(correlation);

	List *lifted = list_concat_copy(correlation->outer_keys, correlation->outer_conditions);

	if (correlation->equalities == NIL || contain_vars_of_level((Node *) correlation->groups, 1) ||
	    checkExprHasSubLink((Node *) lifted) || !is_harmless(level, (Node *) lifted) ||
	    !is_harmless(level, (Node *) correlation->groups) ||
	    !is_harmless(&(QueryLevel){.query = correlation->groups, .parent = (QueryLevel *) level},
	                 (Node *) correlation->equalities))
		return NULL;
	return correlation;
}

void
correlation_restrict(Correlation *correlation, const Query *query, const FromClause *source)
{
	Query *keys =
	    from_clause_subquery(query, source->items, source->conjuncts, correlation->outer_keys);
	FromClause within = from_clause_of(keys);
	FromClause groups = from_clause_of(correlation->groups);
	ListCell *equality;
	ListCell *output;

	IncrementVarSublevelsUp((Node *) keys, 1, 1);
	forboth (equality, correlation->equalities, output, keys->targetList)
	{
		OpExpr *match = copyObject(lfirst_node(OpExpr, equality));

		IncrementVarSublevelsUp(lsecond(match->args), 1, 0);
		linitial(match->args) = lfirst_node(TargetEntry, output)->expr;
		within.conjuncts = lappend(within.conjuncts, match);
	}
	from_clause_install(keys, &within);
	groups.conjuncts = lappend(groups.conjuncts, sublink_make_exists(keys));
	from_clause_install(correlation->groups, &groups);
	correlation->groups->hasSubLinks = true;
}

void
correlation_make_lateral(Correlation *correlation)
{
	Query *group = correlation->groups;
	FromClause from = from_clause_of(group);
	List *outer_keys = copyObject(correlation->outer_keys);
	List *outer_conditions = copyObject(correlation->outer_conditions);
	ListCell *cell;

	IncrementVarSublevelsUp((Node *) list_make2(outer_keys, outer_conditions), 1, 0);
	foreach (cell, correlation->equalities)
	{
		OpExpr *match = copyObject(lfirst_node(OpExpr, cell));
		TargetEntry *key = list_nth(group->targetList, foreach_current_index(cell));

		linitial(match->args) = list_nth(outer_keys, foreach_current_index(cell));
		from.conjuncts = lappend(from.conjuncts, match);
		key->expr = (Expr *) makeBoolConst(true, false);
		key->ressortgroupref = 0;
	}
	from.conjuncts = list_concat(from.conjuncts, outer_conditions);
	from_clause_install(group, &from);
	group->groupClause = NIL;
	if (correlation->result == NULL)
	{
		group->limitCount = make_bigint(1);
		group->limitOption = LIMIT_OPTION_COUNT;
	}
	correlation->is_lateral = true;
}

static Node *
joined_column(const JoinedGroups *joined, int position)
{
	Var *column = makeVarFromTargetEntry(
	    joined->relid, list_nth(joined->correlation->groups->targetList, position));

	compat_mark_nullable(column, joined->join_relid);
	return (Node *) column;
}

/* A key that matched is not NULL. */
static Node *
has_match(const JoinedGroups *joined)
{
	return make_null_test(joined_column(joined, 0), IS_NOT_NULL);
}

/*
 * A strict condition on a bare column lets the planner make the join an inner one, and then
 * evaluate parts of the condition on every group. The guard, a CASE, keeps it all above the join.
 */
static Node *
replace_aggregates(Node *node, JoinedGroups *joined)
{
	const Correlation *correlation = joined->correlation;
	ListCell *cell;

	if (node == NULL || !IsA(node, Aggref))
		return expression_tree_mutator(node, replace_aggregates, joined);
	foreach (cell, correlation->aggregates)
	{
		if (!equal(lfirst(cell), node))
			continue;

		Node *column = joined_column(joined, list_length(correlation->equalities) +
		                                         foreach_current_index(cell));

		if (aggregate_is_count((Aggref *) node) && !correlation->zero_is_as_null)
			column = make_conditional(has_match(joined), column, make_bigint(0));
		else if (joined->needs_guard)
			column = make_conditional(has_match(joined), column, NULL);

		/* The caller takes the whole result up a level. */
		IncrementVarSublevelsUp(column, 1, 0);
		return column;
	}
	elog(ERROR, "aggregate of a subquery is missing from its groups");
}

static List *
join_conditions(const Correlation *correlation, int relid)
{
	List *conditions = copyObject(correlation->outer_conditions);
	ListCell *cell;

	foreach (cell, correlation->equalities)
	{
		OpExpr *equality = copyObject(lfirst_node(OpExpr, cell));
		int position = foreach_current_index(cell);

		equality->args = list_make2(
		    copyObject(list_nth(correlation->outer_keys, position)),
		    makeVarFromTargetEntry(relid, list_nth(correlation->groups->targetList, position)));
		conditions = lappend(conditions, equality);
	}
	return conditions;
}

Node *
correlation_join(const Correlation *correlation, Query *query, bool needs_guard)
{
	JoinedGroups joined = {.correlation = correlation, .needs_guard = needs_guard};

	joined.relid = from_clause_add_subquery(query, correlation->groups, "grouped");
	rt_fetch(joined.relid, query->rtable)->lateral = correlation->is_lateral;
	joined.join_relid = from_clause_left_join(
	    query, joined.relid,
	    correlation->is_lateral ? NIL : join_conditions(correlation, joined.relid));
	if (correlation->result == NULL)
		return has_match(&joined);

	Node *result = replace_aggregates(correlation->result, &joined);

	IncrementVarSublevelsUp(result, -1, 1);
	return result;
}

static Node *
match_with_output(const Correlation *correlation, int position)
{
	OpExpr *equality = copyObject(list_nth_node(OpExpr, correlation->equalities, position));
	Node *inner = lsecond(equality->args);
	Param *output = makeNode(Param);

	output->paramkind = PARAM_SUBLINK;
	output->paramid = position + 1;
	output->paramtype = exprType(inner);
	output->paramtypmod = exprTypmod(inner);
	output->paramcollid = exprCollation(inner);
	output->location = -1;
	equality->args = list_make2(copyObject(list_nth(correlation->outer_keys, position)), output);
	return (Node *) equality;
}

/* Where NULL differs from false, testing the keys first spares IN its slow search among NULLs. */
Node *
correlation_as_in(const Correlation *correlation, bool null_is_false)
{
	Query *keys = correlation->groups;
	FromClause from = from_clause_of(keys);
	List *conditions = copyObject(correlation->outer_conditions);
	List *matches = NIL;
	SubLink *in = makeNode(SubLink);
	ListCell *cell;

	foreach (cell, keys->targetList)
	{
		TargetEntry *key = lfirst(cell);
		int position = foreach_current_index(cell);

		key->ressortgroupref = 0;
		matches = lappend(matches, match_with_output(correlation, position));
		if (null_is_false)
			continue;
		from.conjuncts = lappend(from.conjuncts, make_null_test((Node *) key->expr, IS_NOT_NULL));
		conditions = lappend(
		    conditions, make_null_test(list_nth(correlation->outer_keys, position), IS_NOT_NULL));
	}
	keys->groupClause = NIL;
	from_clause_install(keys, &from);
	in->subLinkType = ANY_SUBLINK;
	in->testexpr = (Node *) make_ands_explicit(matches);
	in->subselect = (Node *) keys;
	in->location = -1;

	Node *all = (Node *) make_ands_explicit(lappend(conditions, in));

	if (null_is_false)
		return all;

	BooleanTest *is_true = makeNode(BooleanTest);

	is_true->arg = (Expr *) all;
	is_true->booltesttype = IS_TRUE;
	is_true->location = -1;
	return (Node *) is_true;
}
