/*
 * Counts the rows where x <> y as those where neither is NULL, less those where x = y.
 *
 * An inequality between two tables keeps both columns as keys of every early grouping, and the join
 * must form each pair to test it. The first of the two counts has no such condition, and the second
 * has one more equality to join by.
 *
 * A btree equality of two values is never NULL, so those rows split into the equal and the unequal.
 * The join runs twice, and its other conditions see more rows, so all of it must be harmless.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "rewrite/aggregate_safety.h"
#include "rewrite/aggregate_tally.h"
#include "rewrite/duplicates.h"
#include "rewrite/from_clause.h"
#include "rewrite/harmless.h"
#include "rewrite/sublinks.h"
#include "rewrite/total_calls.h"
#include "settings.h"

typedef struct Difference
{
	List *counts; /* the query's Aggrefs */
	int whole;    /* the range table indexes of the two subqueries */
	int equal;
} Difference;

static bool
is_own_column(Node *node)
{
	if (IsA(node, RelabelType))
		node = (Node *) ((RelabelType *) node)->arg;
	return IsA(node, Var) && ((Var *) node)->varlevelsup == 0;
}

static bool
is_inequality_of_columns(Node *node)
{
	const OpExpr *test = (OpExpr *) node;

	return IsA(node, OpExpr) && list_length(test->args) == 2 &&
	       is_own_column(linitial(test->args)) && is_own_column(lsecond(test->args)) &&
	       get_oprrest(test->opno) == F_NEQSEL;
}

static bool
has_inequality(Node *node, void *unused)
{
	return node != NULL &&
	       (is_inequality_of_columns(node) || expression_tree_walker(node, has_inequality, NULL));
}

static bool
might_apply(const QueryLevel *level)
{
	const Query *query = level->query;

	return query->hasAggs && query->groupClause == NIL && query->groupingSets == NIL &&
	       !query->hasSubLinks && !query->hasWindowFuncs && !query->hasTargetSRFs &&
	       has_inequality((Node *) query->jointree, NULL) && level_only_reads(level);
}

/* Returns true at an aggregate that is not a plain count. */
static bool
find_counts(Node *node, Difference *difference)
{
	if (node == NULL || !IsA(node, Aggref))
		return expression_tree_walker(node, find_counts, difference);

	const Aggref *call = (Aggref *) node;

	difference->counts = list_append_unique(difference->counts, node);
	return !aggregate_is_count(call) || call->aggdistinct != NIL || call->agglevelsup > 0 ||
	       !aggregate_may_be_replaced(call->aggfnoid);
}

static Expr *
count_column(int relid, int number)
{
	return (Expr *) makeVar(relid, (AttrNumber) (number + 1), NUMERICOID, -1, InvalidOid, 0);
}

/* Of one row. The query stays an aggregation, whose conditions cost what they did and keep their
 * order. */
static Node *
greatest_of(Expr *value, const Aggref *count)
{
	Aggref *call = copyObject((Aggref *) count);

	call->aggfnoid = F_MAX_INT8;
	call->aggstar = false;
	call->aggfilter = NULL;
	call->inputcollid = InvalidOid;
	call->aggargtypes = list_make1_oid(INT8OID);
	call->args = list_make1(makeTargetEntry(value, 1, NULL, false));
	return (Node *) call;
}

static Node *
subtract_counts(Node *node, Difference *difference)
{
	ListCell *cell;

	foreach (cell, difference->counts)
		if (equal(node, lfirst(cell)))
			return greatest_of(
			    difference_of_counts(count_column(difference->whole, foreach_current_index(cell)),
			                         count_column(difference->equal, foreach_current_index(cell))),
			    lfirst(cell));
	return expression_tree_mutator(node, subtract_counts, difference);
}

/* NULL unless it is the equality by which the columns' type is grouped. */
static Node *
equality_negating(Node *conjunct)
{
	if (!is_inequality_of_columns(conjunct))
		return NULL;

	OpExpr *test = copyObject((OpExpr *) conjunct);

	test->opno = get_negator(test->opno);
	if (!OidIsValid(test->opno) || !op_strict(test->opno) ||
	    !op_strict(((OpExpr *) conjunct)->opno) ||
	    !operator_is_grouping_equality(test->opno, exprType(lsecond(test->args))))
		return NULL;
	test->opfuncid = get_opcode(test->opno);
	return (Node *) test;
}

static Query *
count_where(const Query *query, List *items, List *conjuncts, List *counts)
{
	List *outputs = NIL;
	ListCell *cell;

	foreach (cell, counts)
		outputs = lappend(outputs, unbounded_count(lfirst(cell)));

	Query *subquery = from_clause_subquery(query, items, conjuncts, outputs);

	/* The copy took the counts for an outer query's. */
	foreach (cell, subquery->targetList)
		castNode(Aggref, lfirst_node(TargetEntry, cell)->expr)->agglevelsup = 0;
	subquery->hasAggs = true;
	return subquery;
}

static Node *
item_for(int relid)
{
	RangeTblRef *item = makeNode(RangeTblRef);

	item->rtindex = relid;
	return (Node *) item;
}

static void
count_by_difference(Query *query, List *items, List *others, Node *equality, Difference *difference)
{
	List *operands = ((OpExpr *) equality)->args;
	List *not_null = list_make2(make_null_test(linitial(operands), IS_NOT_NULL),
	                            make_null_test(lsecond(operands), IS_NOT_NULL));
	Query *whole = count_where(query, items, list_concat(not_null, others), difference->counts);
	Query *equal = count_where(query, items, lcons(equality, others), difference->counts);

	from_clause_vacate(query, from_clause_relids((Node *) query->jointree));
	difference->whole = from_clause_add_subquery(query, whole, "all_rows");
	difference->equal = from_clause_add_subquery(query, equal, "equal_rows");
	query->targetList = (List *) subtract_counts((Node *) query->targetList, difference);
	query->jointree =
	    makeFromExpr(list_make2(item_for(difference->whole), item_for(difference->equal)), NULL);
	query->havingQual = subtract_counts(query->havingQual, difference);
}

/* Taking an inner join apart loses the columns that are read through it, as from USING. */
static bool
may_read_dissolved_join(const Query *query, const FromClause *from, List *counts)
{
	ListCell *cell;

	foreach (cell, query->rtable)
		if (lfirst_node(RangeTblEntry, cell)->lateral)
			return true;
	return bms_overlap(pull_varnos(NULL, (Node *) list_make2(query->jointree, counts)),
	                   from->dissolved_joins);
}

static void
apply(QueryLevel *level)
{
	Query *query = level->query;
	FromClause from = from_clause_of(query);
	Difference difference = {0};
	ListCell *cell;

	if (find_counts((Node *) query->targetList, &difference) ||
	    find_counts(query->havingQual, &difference) || difference.counts == NIL ||
	    statement_is_volatile(level) || statement_locks_rows(level) ||
	    may_read_dissolved_join(query, &from, difference.counts) ||
	    !is_harmless(level, (Node *) list_make2(query->jointree, difference.counts)))
		return;
	foreach (cell, from.conjuncts)
	{
		Node *equality = equality_negating(lfirst(cell));

		if (equality != NULL && rewrite_accept(level, NULL))
		{
			List *others = list_delete_nth_cell(from.conjuncts, foreach_current_index(cell));
			ListCell *count;

			foreach (count, difference.counts)
				rewrite_depend_on_item(level, dependency_on_privileges(lfirst(count)));
			count_by_difference(query, from.items, others, equality, &difference);
			return;
		}
	}
}

const Rewrite complement_rewrite = {.name = "count by complement",
                                    .is_enabled = &cbo_count_by_complement,
                                    .might_apply = might_apply,
                                    .apply = apply};
