/*
 * Restates a query level over a view.
 *
 * A row of a grouped view stands for several rows of the join. A filter, a join condition or a
 * grouping key that reads only what is identical in those rows treats them all alike, so it can be
 * applied to the view's row. A key whose values are merely equal may be compared and grouped by.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteManip.h"
#include "utils/typcache.h"

#include "compat.h"
#include "matview/restate.h"
#include "matview/rollup.h"
#include "rewrite/aggregate_safety.h"
#include "rewrite/from_clause.h"
#include "rewrite/sublinks.h"

#define LACKS_COLUMN "it lacks a column or an expression that the query needs"

typedef struct Restatement
{
	Match *match;
	Index depth;            /* in subqueries */
	bool is_after_grouping; /* then any of a group's equal values will do */
	const char *failure;
} Restatement;

static Node *restate(Node *node, Restatement *restatement);

static Var *
find_output(const Match *match, List *outputs, Node *expression)
{
	Node *wanted = outputs != NIL ? match_canonical(match, expression) : NULL;
	ListCell *cell;

	foreach (cell, outputs)
		if (equal(lfirst_node(TargetEntry, cell)->expr, wanted))
			return makeVarFromTargetEntry(match->view_relid, lfirst(cell));
	return NULL;
}

static Node *
cannot_restate(Node *node, Restatement *restatement, const char *failure)
{
	if (restatement->failure == NULL)
		restatement->failure = failure;
	return node;
}

static Node *
restate_column(Var *column, Restatement *restatement)
{
	const Match *match = restatement->match;

	if (column->varlevelsup != restatement->depth || !bms_is_member(column->varno, match->covered))
		return (Node *) copyObject(column);

	Var *local = copyObject(column);

	local->varlevelsup = 0;

	Var *stored = find_output(match, match->columns, (Node *) local);

	if (stored == NULL && restatement->is_after_grouping)
		stored = find_output(match, match->loose_columns, (Node *) local);
	if (stored == NULL)
		return cannot_restate((Node *) column, restatement, LACKS_COLUMN);
	stored->varlevelsup = restatement->depth;
	return (Node *) stored;
}

/* The operands of a comparison, which may be loose keys if it is their type's own. */
static List *
restate_operands(Oid opno, Oid collation, List *operands, Restatement *restatement)
{
	const Match *match = restatement->match;
	List *restated = NIL;
	ListCell *cell;

	foreach (cell, operands)
	{
		Node *operand = lfirst(cell);
		Var *key = find_output(match, match->loose_columns, operand);
		bool keeps_equality =
		    key != NULL && key->varcollid == collation &&
		    op_in_opfamily(opno,
		                   lookup_type_cache(key->vartype, TYPECACHE_BTREE_OPFAMILY)->btree_opf);

		restated = lappend(restated, keeps_equality ? (Node *) key : restate(operand, restatement));
	}
	return restated;
}

static Node *
restate_aggregate(Aggref *call, Restatement *restatement)
{
	Match *match = restatement->match;

	if (!match->definition->is_grouped)
	{
		Restatement inside = {.match = match};
		Node *restated = expression_tree_mutator((Node *) call, restate, &inside);

		return cannot_restate(restated, restatement, inside.failure);
	}

	Node *total = aggregate_may_be_replaced(call->aggfnoid) ? rollup_aggregate(match, call) : NULL;

	match->replaced_calls = lappend(match->replaced_calls, call);
	return total != NULL
	           ? total
	           : cannot_restate((Node *) call, restatement,
	                            psprintf("the query's %s cannot be derived from its columns",
	                                     get_func_name(call->aggfnoid)));
}

static Node *
restate_in_subquery(Node *node, Restatement *restatement)
{
	if ((IsA(node, Aggref) && ((Aggref *) node)->agglevelsup == restatement->depth) ||
	    (IsA(node, GroupingFunc) && ((GroupingFunc *) node)->agglevelsup == restatement->depth))
		return cannot_restate(node, restatement, "the query has an aggregate inside a subquery");
	if (!IsA(node, Query))
		return expression_tree_mutator(node, restate, restatement);
	restatement->depth++;
	node = (Node *) query_tree_mutator((Query *) node, restate, restatement, 0);
	restatement->depth--;
	return node;
}

/* Grouping sets null a key where the query names it, and not wherever its value is stored. */
static bool
may_be_looked_up(Node *node, const Restatement *restatement)
{
	const Query *query = restatement->match->block->query;

	if (IsA(node, List) || IsA(node, TargetEntry) || IsA(node, Const))
		return false;
	return !restatement->is_after_grouping || query->groupingSets == NIL ||
	       list_member(get_sortgrouplist_exprs(query->groupClause, query->targetList), node);
}

static Node *
restate(Node *node, Restatement *restatement)
{
	const Match *match = restatement->match;
	Var *stored = NULL;

	if (node == NULL)
		return NULL;
	if (IsA(node, Var))
		return restate_column((Var *) node, restatement);
	if (IsA(node, Query) || restatement->depth > 0)
		return restate_in_subquery(node, restatement);
	if (may_be_looked_up(node, restatement))
	{
		stored = find_output(match, match->columns, node);
		if (stored == NULL && restatement->is_after_grouping)
			stored = find_output(match, match->loose_columns, node);
		if (stored == NULL && restatement->is_after_grouping && match->keeps_groups)
			stored = find_output(match, match->totals, node);
	}
	if (stored != NULL)
		return (Node *) stored;
	if (IsA(node, Aggref) && ((Aggref *) node)->agglevelsup == 0)
		return restate_aggregate((Aggref *) node, restatement);
	if (IsA(node, GroupingFunc) && match->keeps_groups)
		return cannot_restate(node, restatement, LACKS_COLUMN);
	if (IsA(node, OpExpr) && match->loose_columns != NIL)
	{
		OpExpr *test = (OpExpr *) copyObject(node);

		test->args = restate_operands(test->opno, test->inputcollid, test->args, restatement);
		return (Node *) test;
	}
	if (IsA(node, ScalarArrayOpExpr) && match->loose_columns != NIL)
	{
		ScalarArrayOpExpr *test = (ScalarArrayOpExpr *) copyObject(node);

		test->args = restate_operands(test->opno, test->inputcollid, test->args, restatement);
		return (Node *) test;
	}
	return expression_tree_mutator(node, restate, restatement);
}

Node *
restate_if_constant_in_group(Match *match, Node *expression)
{
	Restatement restatement = {.match = match};
	Node *restated = restate(expression, &restatement);

	return restatement.failure == NULL ? restated : NULL;
}

static List *
restate_list(Match *match, List *expressions, bool is_after_grouping)
{
	Restatement restatement = {.match = match, .is_after_grouping = is_after_grouping};
	List *restated = (List *) restate((Node *) expressions, &restatement);

	match_fail(match, restatement.failure);
	return restated;
}

/* ---- Grouping ---- */

static bool
is_own_equality(Oid opno, Node *operand)
{
	return opno == lookup_type_cache(exprType(operand), TYPECACHE_EQ_OPR)->eq_opr;
}

/* The level's keys, in canonical form. No two rows of a view's group may differ in one. */
static List *
check_keys(Match *match, List *clauses)
{
	const Query *query = match->block->query;
	List *keys = NIL;
	List *restated_keys = NIL;
	ListCell *cell;

	/* Such a column and a key may be one column of the view, which a set would null for both. */
	if (query->groupingSets != NIL && query->constraintDeps != NIL)
		return match_fail(match,
		                  "the query has grouping sets, and columns that are not among them");
	foreach (cell, clauses)
	{
		SortGroupClause *clause = lfirst(cell);
		Node *key = get_sortgroupclause_expr(clause, query->targetList);

		key = query->groupingSets != NIL ? compat_expand_group_columns(query, key) : key;

		Node *restated = restate_if_constant_in_group(match, key);

		if (restated == NULL && is_own_equality(clause->eqop, key))
			restated = (Node *) find_output(match, match->loose_columns, key);
		if (restated == NULL)
			return match_fail(match, "it lacks a column that the query groups by");
		if (query->groupingSets != NIL &&
		    (!IsA(restated, Var) || list_member(restated_keys, restated) || query->hasSubLinks))
			return match_fail(match, "the query's grouping sets are not of distinct columns of it");
		restated_keys = lappend(restated_keys, restated);
		if (is_own_equality(clause->eqop, key))
			keys = lappend(keys, match_canonical(match, key));
	}
	return keys;
}

static bool
is_fixed_by(Node *key, Node *conjunct)
{
	const OpExpr *test = (OpExpr *) conjunct;

	if (!IsA(conjunct, OpExpr) || !is_own_equality(test->opno, key) ||
	    test->inputcollid != exprCollation(key))
		return false;
	for (int side = 0; side < 2; side++)
	{
		const Node *value = list_nth(test->args, 1 - side);

		if ((IsA(value, Const) || IsA(value, Param)) &&
		    equal(strip_implicit_coercions(list_nth(test->args, side)),
		          strip_implicit_coercions(key)) &&
		    (equal(list_nth(test->args, side), key) ||
		     IsA(list_nth(test->args, side), RelabelType)))
			return true;
	}
	return false;
}

/* Does the level group by each of the view's keys, or fix its value? */
static bool
has_same_groups(const Match *match, List *keys)
{
	const QueryBlock *block = match->block;
	List *conjuncts = (List *) match_canonical(match, (Node *) block->conjuncts);
	ListCell *cell;
	ListCell *conjunct;

	if (list_length(block->items) != bms_num_members(match->covered) ||
	    block->query->groupingSets != NIL || block->query->groupClause == NIL)
		return false;
	foreach (cell, match_adopt(match, match->definition->grouping))
	{
		Node *key = match_canonical(match, lfirst(cell));
		bool is_shared = list_member(keys, key);

		foreach (conjunct, conjuncts)
			is_shared = is_shared || is_fixed_by(key, lfirst(conjunct));
		if (!is_shared)
			return false;
	}
	return true;
}

/* ---- The new level ---- */

static FromExpr *
make_jointree(Match *match, List *conjuncts)
{
	RangeTblRef *view = makeNode(RangeTblRef);
	List *inner = list_make1(view);
	ListCell *cell;

	view->rtindex = match->view_relid;
	foreach (cell, match->block->items)
	{
		const BlockItem *item = lfirst(cell);

		if (item->left_join == 0 && !bms_is_member(item->relid, match->covered))
			inner = lappend(inner, item->node);
	}
	foreach (cell, match->block->items)
	{
		const BlockItem *item = lfirst(cell);

		if (item->left_join == 0 || bms_is_member(item->relid, match->covered))
			continue;

		JoinExpr *join = makeNode(JoinExpr);

		join->jointype = JOIN_LEFT;
		join->larg = (Node *) makeFromExpr(inner, NULL);
		join->rarg = item->node;
		join->quals = (Node *) make_ands_explicit(restate_list(match, item->on, false));
		join->rtindex = item->left_join;
		inner = list_make1(join);
	}
	return makeFromExpr(inner, conjuncts != NIL ? (Node *) make_ands_explicit(conjuncts) : NULL);
}

static Expr *
only_if(List *conditions, Expr *value)
{
	Expr *condition = make_ands_explicit(copyObject(conditions));

	return (Expr *) make_conditional((Node *) condition, (Node *) value, NULL);
}

/* HAVING must not raise an error for a group that WHERE removes. */
static List *
after_filters(List *filters, List *having)
{
	if (filters == NIL || having == NIL || expression_cannot_fail((Node *) having))
		return list_concat_copy(filters, having);
	return lappend(list_copy(filters), only_if(filters, make_ands_explicit(having)));
}

/* Nor must an output, when the planner merges an outer level's test of it with these filters. */
static void
guard_outputs(List *outputs, List *filters)
{
	ListCell *cell;

	foreach (cell, filters != NIL ? outputs : NIL)
	{
		TargetEntry *output = lfirst(cell);
		Node *value = (Node *) output->expr;

		if (!expression_cannot_fail(value) && !expression_returns_set(value) &&
		    !contain_windowfuncs(value))
			output->expr = only_if(filters, output->expr);
	}
}

static void
build_level(Match *match, List *filters)
{
	const QueryBlock *block = match->block;
	bool groups = block_is_grouped(block) || match->definition->is_grouped;
	Query *query = makeNode(Query);

	*query = *block->query;
	query->targetList = restate_list(match, query->targetList, groups);

	List *having = restate_list(match, block->having, true);

	if (match->keeps_groups)
	{
		query->hasAggs = false;
		query->groupClause = NIL;
		query->havingQual = NULL;
		filters = after_filters(filters, having);
		if (block->is_nested)
			guard_outputs(query->targetList, filters);
	}
	else if (query->havingQual != NULL)
		query->havingQual = (Node *) make_ands_explicit(having);
	query->jointree = make_jointree(match, filters);
	if (match->failure != NULL)
		return;

	List *keys = NIL;
	ListCell *cell;

	foreach (cell, compat_group_expressions(query))
	{
		Node *key = restate_if_constant_in_group(match, lfirst(cell));

		keys = lappend(keys, key != NULL
		                         ? key
		                         : (Node *) find_output(match, match->loose_columns, lfirst(cell)));
	}
	match->result = copyObject(query);
	compat_set_group_expressions(match->result, keys);
	from_clause_vacate(match->result, match->covered);
	foreach (cell, block->items)
	{
		const BlockItem *item = lfirst(cell);

		if (item->left_join != 0 && bms_is_member(item->relid, match->covered))
			from_clause_vacate(match->result, bms_make_singleton(item->left_join));
	}
}

/* The clauses by which the level first merges rows. Fails if it may count on each of them. */
static List *
merging_clauses(Match *match)
{
	const Query *query = match->block->query;

	if (block_is_grouped(match->block) || !match->definition->is_grouped)
		return query->groupClause;
	if (query->distinctClause == NIL || query->hasDistinctOn || query->hasWindowFuncs ||
	    query->hasTargetSRFs || query->havingQual != NULL || query->groupingSets != NIL)
		return match_fail(match, "it is grouped, and the query is not");
	return query->distinctClause;
}

void
restate_level(Match *match, List *conjuncts)
{
	const Definition *definition = match->definition;
	const QueryBlock *block = match->block;
	List *clauses = merging_clauses(match);
	List *filters = list_concat_copy(match->filters, restate_list(match, conjuncts, false));
	List *keys = check_keys(match, clauses);

	/* Without keys a view has a row even for no rows, which must join nothing and form no group. */
	if (definition->is_grouped && definition->grouping == NIL &&
	    (clauses != NIL || list_length(block->items) != bms_num_members(match->covered)))
		match_fail(match, "it lacks a column that the query groups by or joins on");
	if (match->failure != NULL)
		return;

	if (definition->is_grouped && definition->grouping == NIL)
		match->keeps_groups = filters == NIL && block->query->groupingSets == NIL;
	else
		match->keeps_groups = definition->is_grouped && has_same_groups(match, keys);
	if (definition->having != NIL &&
	    (!match->keeps_groups ||
	     !match_implies_all(
	         (List *) match_canonical(match, (Node *) block->having),
	         (List *) match_canonical(match, (Node *) match_adopt(match, definition->having)))))
	{
		match_fail(match, "its HAVING may have removed groups that the query needs");
		return;
	}
	build_level(match, filters);

	/* An aggregate that the view lacks may still follow from its keys. */
	if (match->result == NULL && match->keeps_groups && definition->having == NIL)
	{
		match->keeps_groups = false;
		match->failure = NULL;
		build_level(match, filters);
	}
}
