/* Builds the query level that reads a view in the place of the tables that it covers. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "rewrite/rewriteManip.h"
#include "utils/float.h"
#include "utils/typcache.h"

#include "compat.h"
#include "matview/new_level.h"
#include "matview/restate.h"
#include "rewrite/aggregate_safety.h"
#include "rewrite/from_clause.h"
#include "rewrite/sublinks.h"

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
			restated = (Node *) restate_as_output(match, match->loose_columns, key);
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

/* Does the level group by each of the view's keys, or fix its value? No key may return a set. */
static bool
has_same_groups(const Match *match, List *keys)
{
	const QueryBlock *block = match->block;
	List *conjuncts = (List *) match_canonical(match, (Node *) block->conjuncts);
	ListCell *cell;
	ListCell *conjunct;

	if (list_length(block->items) != bms_num_members(match->covered) ||
	    block->query->groupingSets != NIL || block->query->groupClause == NIL ||
	    block->query->hasTargetSRFs)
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

static Cost
cost_of_test(Node *test)
{
	QualCost cost;

	if (checkExprHasSubLink(test))
		return get_float8_infinity();
	cost_qual_eval_node(&cost, test, NULL);
	return cost.per_tuple;
}

/* The order in which the planner runs tests as written: by cost, and else as they stand. */
static List *
in_running_order(List *tests)
{
	List *ordered = NIL;
	ListCell *cell;

	foreach (cell, tests)
	{
		Cost cost = cost_of_test(lfirst(cell));
		int position = list_length(ordered);

		while (position > 0 && cost_of_test(list_nth(ordered, position - 1)) > cost)
			position--;
		ordered = list_insert_nth(ordered, position, lfirst(cell));
	}
	return ordered;
}

/* The later tests, such as those of HAVING, must raise no error for a row that a filter or an
 * earlier one removes. */
static List *
after_filters(List *filters, List *later)
{
	List *all = list_concat_copy(filters, later);

	if (list_length(all) <= 1 || later == NIL || expression_cannot_fail((Node *) later))
		return all;
	return lappend(list_copy(filters), only_if(list_delete_last(all), llast(later)));
}

/* Nor must an output, or an outer level's test of a total, when the planner merges the levels. */
static void
guard_outputs(Query *query, List *as_written, List *filters)
{
	ListCell *cell;
	ListCell *written;

	/* Each copy of a subquery would run. OFFSET 0 keeps the levels apart instead. */
	if (checkExprHasSubLink((Node *) filters))
	{
		if (query->limitOffset == NULL)
			query->limitOffset = (Node *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64),
			                                        Int64GetDatum(0), false, FLOAT8PASSBYVAL);
		return;
	}
	forboth (cell, filters != NIL ? query->targetList : NIL, written, as_written)
	{
		TargetEntry *output = lfirst(cell);
		Node *value = (Node *) output->expr;

		if ((!expression_cannot_fail(value) || contain_aggs_of_level(lfirst(written), 0)) &&
		    !expression_returns_set(value) && !contain_windowfuncs(value))
			output->expr = only_if(filters, output->expr);
	}
}

/* A condition on a left-joined table waits for the join, unless WHERE rejects the join's nulls. */
static bool
may_fail_after_join(const QueryBlock *block, Node *conjunct, const Bitmapset *tables)
{
	ListCell *cell;

	foreach (cell, block->items)
	{
		const BlockItem *item = lfirst(cell);

		if (item->left_join != 0 && bms_is_member(item->relid, tables))
			return !expression_cannot_fail(conjunct) &&
			       !bms_is_member(item->relid, find_nonnullable_rels((Node *) block->conjuncts));
	}
	return false;
}

/* The conditions of WHERE over the view. Those of one table ran before those that join tables. */
static List *
restate_filters(Match *match, List *conjuncts)
{
	List *of_scans = list_copy(match->filters);
	List *of_joins = NIL;
	List *fallible = NIL;
	ListCell *cell;
	ListCell *written;

	forboth (cell, restate_list(match, conjuncts, false), written, conjuncts)
	{
		Bitmapset *tables = tables_read_by(lfirst(written));
		bool within_view = bms_is_subset(tables, match->covered);

		if (within_view && bms_num_members(tables) <= 1 &&
		    !may_fail_after_join(match->block, lfirst(written), tables))
			of_scans = lappend(of_scans, lfirst(cell));
		else if (!within_view || expression_cannot_fail(lfirst(cell)))
			of_joins = lappend(of_joins, lfirst(cell));
		else
			fallible = lappend(fallible, lfirst(cell));
	}
	return list_concat(after_filters(of_scans, fallible), of_joins);
}

/* The part of HAVING that the planner moves to WHERE, where it meets each row. */
static List *
tests_of_rows(const QueryBlock *block)
{
	List *tests = NIL;
	ListCell *cell;

	if (block->query->groupClause == NIL || block->query->groupingSets != NIL)
		return NIL;
	foreach (cell, block->having)
		if (!contain_aggs_of_level(lfirst(cell), 0) && !checkExprHasSubLink(lfirst(cell)))
			tests = lappend(tests, lfirst(cell));
	return tests;
}

/* The rest of HAVING. A test without aggregates may be moved too, so it must suit single rows. */
static List *
restate_having(Match *match)
{
	const Query *query = match->block->query;
	List *tests = list_difference_ptr(match->block->having, tests_of_rows(match->block));
	ListCell *cell;

	/* Whether the planner moves such a test depends on its minor version. */
	if (overrides_loose_collation((Node *) match->block->having))
		return match_fail(match, "the query's HAVING overrides a nondeterministic collation");
	foreach (cell, tests)
	{
		Node *test = lfirst(cell);

		if (contain_aggs_of_level(test, 0))
			continue;
		test = query->groupingSets != NIL ? compat_expand_group_columns(query, test) : test;
		(void) restate_list(match, list_make1(test), false);
	}
	return restate_list(match, in_running_order(tests), true);
}

/* Grouping sets tell their keys apart by expression. */
static bool
repeats_a_column(List *outputs)
{
	List *columns = NIL;
	ListCell *cell;

	foreach (cell, outputs)
	{
		Expr *value = lfirst_node(TargetEntry, cell)->expr;

		if (IsA(value, Var) && list_member(columns, value))
			return true;
		columns = lappend(columns, value);
	}
	return false;
}

static void
build_level(Match *match, List *filters)
{
	const QueryBlock *block = match->block;
	bool groups = block_is_grouped(block) || match->definition->is_grouped;
	Query *query = makeNode(Query);

	*query = *block->query;
	query->targetList = restate_list(match, query->targetList, groups);

	List *having = restate_having(match);

	if (block->may_feed_sets && repeats_a_column(query->targetList))
		match_fail(match, "it has one column for two that grouping sets may tell apart");
	if (match->keeps_groups)
	{
		query->hasAggs = false;
		query->groupClause = NIL;
		query->havingQual = NULL;
		filters = after_filters(filters, having);
		if (block->is_nested)
			guard_outputs(query, block->query->targetList, filters);
	}
	else if (query->havingQual != NULL)
		query->havingQual = (Node *) make_ands_explicit(after_filters(NIL, having));
	query->jointree = make_jointree(match, filters);
	if (match->failure != NULL)
		return;

	List *keys = NIL;
	ListCell *cell;

	foreach (cell, compat_group_expressions(query))
	{
		Node *key = restate_if_constant_in_group(match, lfirst(cell));

		keys = lappend(keys, key != NULL ? key
		                                 : (Node *) restate_as_output(match, match->loose_columns,
		                                                              lfirst(cell)));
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
new_level_build(Match *match, List *conjuncts)
{
	const Definition *definition = match->definition;
	const QueryBlock *block = match->block;
	List *clauses = merging_clauses(match);
	List *filters =
	    restate_filters(match, in_running_order(list_concat_copy(conjuncts, tests_of_rows(block))));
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
