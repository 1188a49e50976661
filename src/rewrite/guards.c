/* Keeps a condition in its place where it may be what saves another expression from an error. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"

#include "rewrite/columns.h"
#include "rewrite/guards.h"
#include "rewrite/harmless.h"

typedef struct ReaderSearch
{
	const QueryLevel *inner;
	bool may_fail;
} ReaderSearch;

static bool reader_may_fail(const QueryLevel *level);

static bool
collect_conditions(Node *node, List **conditions)
{
	if (node == NULL)
		return false;
	if (IsA(node, List) || IsA(node, FromExpr) || IsA(node, JoinExpr))
		return expression_tree_walker(node, collect_conditions, (void *) conditions);
	if (!IsA(node, RangeTblRef))
		*conditions = list_concat(*conditions, from_clause_split(node));
	return false;
}

/* The conjuncts of each ON and WHERE under a node of the join tree, or a list of them. */
static List *
conditions_under(Node *node)
{
	List *conditions = NIL;

	collect_conditions(node, &conditions);
	return conditions;
}

static bool
later_condition_may_fail(const QueryLevel *level, Node *conjunct, List *conditions, bool runs_last)
{
	Bitmapset *relids = pull_varnos(NULL, conjunct);
	ListCell *cell;

	foreach (cell, conditions)
	{
		Node *other = lfirst(cell);
		Bitmapset *other_relids = pull_varnos(NULL, other);

		if (other == conjunct || !bms_is_subset(relids, other_relids) ||
		    (runs_last && bms_equal(relids, other_relids) && !checkExprHasSubLink(other)))
			continue;
		if (!is_harmless(level, other))
			return true;
	}
	return false;
}

static bool
lateral_item_may_fail(const QueryLevel *level, const Bitmapset *relids)
{
	ListCell *cell;

	foreach (cell, level->query->rtable)
	{
		const RangeTblEntry *rte = lfirst(cell);
		RangeTblRef item = {.type = T_RangeTblRef, .rtindex = foreach_current_index(cell) + 1};

		if (rte->lateral && bms_is_subset(relids, from_clause_lateral_reads(rte)) &&
		    !is_harmless(level, (Node *) &item))
			return true;
	}
	return false;
}

static bool
has_set_operation(const Query *query)
{
	return query->setOperations != NULL;
}

static bool
has_nullable_subquery(const Query *query)
{
	ListCell *cell;

	foreach (cell, query->rtable)
	{
		RTEKind kind = lfirst_node(RangeTblEntry, cell)->rtekind;

		if ((kind == RTE_SUBQUERY || kind == RTE_CTE) &&
		    from_clause_is_nullable(query, foreach_current_index(cell) + 1))
			return true;
	}
	return false;
}

/* Under grouping sets or an outer join, the scan computes the columns of a merged subquery. */
static bool
scan_computes_columns(const QueryLevel *level, int relid)
{
	const RangeTblEntry *rte = rt_fetch(relid, level->query->rtable);

	return has_grouping_sets(level->query) || from_clause_is_nullable(level->query, relid) ||
	       some_level(rte->rtekind == RTE_SUBQUERY ? rte->subquery : statement_of(level),
	                  has_nullable_subquery);
}

/* So do the branches of a UNION ALL: after their filters, but before any join. */
static bool
early_column_may_fail(const QueryLevel *level, const Bitmapset *relids)
{
	int relid;
	ListCell *cell;

	if (!bms_get_singleton_member(relids, &relid) ||
	    rt_fetch(relid, level->query->rtable)->rtekind == RTE_RELATION)
		return false;
	if (!scan_computes_columns(level, relid) && !some_level(statement_of(level), has_set_operation))
		return false;
	foreach (cell, columns_of_query(level->query))
	{
		Var column = *(Var *) lfirst(cell);

		column.varlevelsup = 0;
		if (column.varno == relid && !is_harmless(level, (Node *) &column))
			return true;
	}
	return false;
}

/* Can the planner move a reader's condition into the subquery that it reads as "relid"? */
static bool
reaches_rows_of(Node *condition, int relid, const Query *subquery)
{
	bool reads_it = false;
	ListCell *cell;

	foreach (cell, pull_vars_of_level(condition, 0))
	{
		const Var *column = lfirst(cell);

		if (column->varno != relid)
			continue;

		const TargetEntry *output = get_tle_by_resno(subquery->targetList, column->varattno);

		if (output != NULL && (contain_aggs_of_level((Node *) output->expr, 0) ||
		                       contain_windowfuncs((Node *) output->expr)))
			return false;
		reads_it = true;
	}
	return reads_it;
}

static bool
reading_may_fail(const QueryLevel *reader, int relid, const QueryLevel *inner)
{
	const Query *subquery = inner->query;
	ListCell *cell;

	foreach (cell, conditions_under((Node *) reader->query->jointree))
	{
		if (reaches_rows_of(lfirst(cell), relid, subquery) && !is_harmless(reader, lfirst(cell)))
			return true;
	}
	if (subquery->hasAggs || subquery->groupClause != NIL)
		return false;
	return lateral_item_may_fail(reader, bms_make_singleton(relid)) ||
	       (scan_computes_columns(reader, relid) &&
	        !is_harmless(inner, (Node *) subquery->targetList));
}

static void
inspect_reader(QueryLevel *reader, void *context)
{
	ReaderSearch *search = context;
	const QueryLevel *owner;
	ListCell *cell;

	foreach (cell, reader->query->rtable)
	{
		const RangeTblEntry *rte = lfirst(cell);
		const void *source = rte;

		if (rte->rtekind == RTE_CTE)
			source = cte_read_by(reader, rte, &owner);
		if (!search->may_fail && source == search->inner->holder)
			search->may_fail =
			    reading_may_fail(reader, foreach_current_index(cell) + 1, search->inner) ||
			    reader_may_fail(reader);
	}
}

/* The planner merges the conditions of a view or a subquery with those of what reads it. */
static bool
reader_may_fail(const QueryLevel *level)
{
	ReaderSearch search = {level, false};

	check_stack_depth();
	if (level->holder == NULL || level->query->limitCount != NULL ||
	    level->query->limitOffset != NULL)
		return false;
	if (IsA(level->holder, RangeTblEntry))
		inspect_reader(level->parent, &search);
	else if (IsA(level->holder, CommonTableExpr) &&
	         cte_may_be_inlined((CommonTableExpr *) level->holder))
		visit_query_levels(level->parent, inspect_reader, &search);
	return search.may_fail;
}

bool
conjunct_may_be_guard(const QueryLevel *level, Node *conjunct, const FromClause *from,
                      bool runs_last)
{
	Bitmapset *relids = pull_varnos(NULL, conjunct);

	return later_condition_may_fail(level, conjunct, from->conjuncts, runs_last) ||
	       later_condition_may_fail(level, conjunct, conditions_under((Node *) from->items),
	                                false) ||
	       lateral_item_may_fail(level, relids) || early_column_may_fail(level, relids) ||
	       reader_may_fail(level);
}

static bool
has_and_or(Node *node, void *unused)
{
	return is_andclause(node) || is_orclause(node) ||
	       expression_tree_walker(node, has_and_or, NULL);
}

Node *
keep_in_order(Node *expression)
{
	if (exprType(expression) != BOOLOID || !has_and_or(expression, NULL))
		return expression;

	CoalesceExpr *whole = makeNode(CoalesceExpr);

	whole->coalescetype = BOOLOID;
	whole->args = list_make1(expression);
	whole->location = -1;
	return (Node *) whole;
}
