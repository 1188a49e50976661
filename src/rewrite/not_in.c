/*
 * Turns NOT IN into NOT EXISTS, which PostgreSQL plans as an anti-join.
 *
 * "x NOT IN (SELECT y ...)" is true if x = y is false for every row, and NOT EXISTS if it is true
 * for none. They differ only where the comparison is NULL, which a btree equality of two values
 * never is. With one column, the NULLs that cannot be ruled out are tested apart: the subquery must
 * have no NULL y, and must be empty if x is NULL. As a conjunct of WHERE, NULL and false are the
 * same.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"

#include "rewrite/duplicates.h"
#include "rewrite/from_clause.h"
#include "rewrite/guards.h"
#include "rewrite/harmless.h"
#include "rewrite/not_null.h"
#include "rewrite/sublinks.h"
#include "settings.h"

static bool
is_not_in(Node *node)
{
	Node *operand = is_notclause(node) ? (Node *) get_notclausearg(node) : node;

	return IsA(operand, SubLink) &&
	       ((SubLink *) operand)->subLinkType == (operand != node ? ANY_SUBLINK : ALL_SUBLINK);
}

static bool
has_not_in(Node *node, void *unused)
{
	if (node == NULL || IsA(node, Query))
		return false;
	return is_not_in(node) || expression_tree_walker(node, has_not_in, NULL);
}

static bool
might_apply(const QueryLevel *level)
{
	return level->query->hasSubLinks && has_not_in((Node *) level->query->jointree, NULL) &&
	       level_only_reads(level);
}

/* The IN that the conjunct negates, also when it is written "<> ALL". NULL if there is none. */
static SubLink *
negated_sublink(Node *conjunct)
{
	if (is_notclause(conjunct))
		return (SubLink *) get_notclausearg(conjunct);

	SubLink *sublink = copyObject((SubLink *) conjunct);
	OpExpr *test = (OpExpr *) sublink->testexpr;

	if (!IsA(test, OpExpr) || !OidIsValid(get_negator(test->opno)))
		return NULL;
	test->opno = get_negator(test->opno);
	test->opfuncid = get_opcode(test->opno);
	sublink->subLinkType = ANY_SUBLINK;
	return sublink;
}

static bool
tests_equalities(const SubLink *sublink)
{
	ListCell *cell;

	foreach (cell, from_clause_split(sublink->testexpr))
	{
		const OpExpr *test = lfirst(cell);

		if (!IsA(test, OpExpr) ||
		    !operator_is_grouping_equality(test->opno, exprType(lsecond(test->args))))
			return false;
	}
	return !checkExprHasSubLink(sublink->testexpr) && contain_var_clause(sublink->testexpr) &&
	       !overrides_loose_collation(sublink->testexpr);
}

static Node *
none_where(Query *filterable, List *conditions)
{
	Query *query = copyObject(filterable);
	FromClause from = from_clause_of(query);

	from.conjuncts = list_concat(from.conjuncts, copyObject(conditions));
	from_clause_install(query, &from);
	return (Node *) make_notclause((Expr *) sublink_make_exists(query));
}

/* The conjuncts that replace NOT IN, or NIL. */
static List *
as_not_exists(const Query *query, const SubLink *sublink)
{
	Query *listed = sublink_filterable_query(sublink);
	List *comparisons = sublink_comparisons(sublink, listed);
	List *conjuncts = list_make1(none_where(listed, comparisons));
	List *tests = from_clause_split(sublink->testexpr);
	ListCell *test;
	ListCell *comparison;

	forboth (test, tests, comparison, comparisons)
	{
		Node *x = linitial(lfirst_node(OpExpr, test)->args);
		Node *y = lsecond(lfirst_node(OpExpr, comparison)->args);

		if (!is_never_null(listed, y))
			conjuncts =
			    lappend(conjuncts, none_where(listed, list_make1(make_null_test(y, IS_NULL))));
		if (!is_never_null(query, x))
			conjuncts = lappend(conjuncts, make_orclause(list_make2(make_null_test(x, IS_NOT_NULL),
			                                                        none_where(listed, NIL))));
	}
	return list_length(conjuncts) == 1 || list_length(tests) == 1 ? conjuncts : NIL;
}

static void
apply(QueryLevel *level)
{
	FromClause from = from_clause_of(level->query);
	List *conjuncts = NIL;
	bool has_changed = false;
	ListCell *cell;

	if (statement_is_volatile(level) || statement_locks_rows(level))
		return;
	foreach (cell, from.conjuncts)
	{
		Node *conjunct = lfirst(cell);
		const SubLink *sublink = is_not_in(conjunct) ? negated_sublink(conjunct) : NULL;
		List *replacement = NIL;

		if (sublink != NULL && tests_equalities(sublink) && is_harmless(level, conjunct) &&
		    !conjunct_may_be_guard(level, conjunct, &from, false))
			replacement = as_not_exists(level->query, sublink);
		if (replacement != NIL && rewrite_accept(level, sublink_names(sublink)))
		{
			conjuncts = list_concat(conjuncts, replacement);
			has_changed = true;
		}
		else
			conjuncts = lappend(conjuncts, conjunct);
	}
	from.conjuncts = conjuncts;
	if (has_changed)
		from_clause_install(level->query, &from);
}

const Rewrite not_in_rewrite = {.name = "NOT IN to anti-join",
                                .is_enabled = &cbo_not_in_anti_join,
                                .might_apply = might_apply,
                                .apply = apply};
