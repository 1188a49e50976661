/*
 * Restates expressions over a view.
 *
 * A row of a grouped view stands for several rows of the join. A filter, a join condition or a
 * grouping key that reads only what is identical in those rows treats them all alike, so it can be
 * applied to the view's row. A key whose values are merely equal may be compared and grouped by.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/typcache.h"

#include "compat.h"
#include "matview/restate.h"
#include "matview/rollup.h"
#include "rewrite/aggregate_safety.h"

#define LACKS_COLUMN "it lacks a column or an expression that the query needs"

typedef struct Restatement
{
	Match *match;
	Index depth;            /* in subqueries */
	bool is_after_grouping; /* then any of a group's equal values will do */
	const char *failure;
} Restatement;

static Node *restate(Node *node, Restatement *restatement);

Var *
restate_as_output(const Match *match, List *outputs, Node *expression)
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

	Var *stored = restate_as_output(match, match->columns, (Node *) local);

	if (stored == NULL && restatement->is_after_grouping)
		stored = restate_as_output(match, match->loose_columns, (Node *) local);
	if (stored == NULL)
		return cannot_restate((Node *) column, restatement, LACKS_COLUMN);
	stored->varlevelsup = restatement->depth;
	return (Node *) stored;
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
		Var *key = may_be_looked_up(operand, restatement)
		               ? restate_as_output(match, match->loose_columns, operand)
		               : NULL;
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
		Aggref *restated = (Aggref *) expression_tree_mutator((Node *) call, restate, &inside);

		/* These are computed once for the group. */
		restated->aggdirectargs = (List *) restate((Node *) call->aggdirectargs, restatement);
		return cannot_restate((Node *) restated, restatement, inside.failure);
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

/* pg_column_size() and its like would describe the view's copy of a value. */
static bool
reports_storage(const Node *node)
{
	static const char prefix[] = "pg_column_";

	return IsA(node, FuncExpr) &&
	       strncmp(get_func_name(((const FuncExpr *) node)->funcid), prefix, strlen(prefix)) == 0;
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
	if (reports_storage(node))
		return cannot_restate(node, restatement, "the query asks how a value is stored");
	if (IsA(node, Query) || restatement->depth > 0)
		return restate_in_subquery(node, restatement);
	if (may_be_looked_up(node, restatement))
	{
		stored = restate_as_output(match, match->columns, node);
		if (stored == NULL && restatement->is_after_grouping)
			stored = restate_as_output(match, match->loose_columns, node);
		if (stored == NULL && restatement->is_after_grouping && match->keeps_groups)
			stored = restate_as_output(match, match->totals, node);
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

List *
restate_list(Match *match, List *expressions, bool is_after_grouping)
{
	Restatement restatement = {.match = match, .is_after_grouping = is_after_grouping};
	List *restated = (List *) restate((Node *) expressions, &restatement);

	match_fail(match, restatement.failure);
	return restated;
}
