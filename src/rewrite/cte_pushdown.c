/*
 * Keeps a CTE that is read more than once from storing what none of its readers wants.
 *
 * A row that fails the filters of every reader can go, and so can a column that none reads. The
 * readers keep their filters. The planner moves the new one down as it would for any subquery.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "rewrite/columns.h"
#include "rewrite/comparisons.h"
#include "rewrite/duplicates.h"
#include "rewrite/from_clause.h"
#include "rewrite/harmless.h"
#include "rewrite/regions.h"
#include "rewrite/sublinks.h"
#include "settings.h"

/* Where the CTE's own query stands in the range table of the query that wraps it. */
#define WRAPPED_RELID 1

/* What the readers of one CTE want of it. */
typedef struct Demand
{
	const CommonTableExpr *cte;
	QueryLevel *level; /* that is being searched for readers */
	bool wants_filters;
	List *filters;      /* for each reader a list of conditions, on WRAPPED_RELID */
	Bitmapset *columns; /* 0 stands for all */
} Demand;

/* Must values that GROUP BY or DISTINCT holds equal get the same verdict? */
static bool
respects_equality(const Comparison *comparison)
{
	const Var *column = comparison->column;
	Oid family =
	    lookup_type_cache(getBaseType(column->vartype), TYPECACHE_BTREE_OPFAMILY)->btree_opf;

	return comparison->collation == column->varcollid &&
	       (op_in_opfamily(comparison->opno, family) ||
	        op_in_opfamily(get_negator(comparison->opno), family));
}

static bool
can_be_pushed(const QueryLevel *level, Node *clause, int relid)
{
	const Var *column = NULL;
	Comparison comparison;
	ListCell *cell;

	check_stack_depth();
	if (IsA(clause, BoolExpr))
	{
		foreach (cell, ((BoolExpr *) clause)->args)
		{
			if (!can_be_pushed(level, lfirst(cell), relid))
				return false;
		}
		return true;
	}
	if (IsA(clause, Var))
		column = column_if_plain(clause);
	else if (IsA(clause, NullTest))
		column = column_if_plain((Node *) ((NullTest *) clause)->arg);
	else if (comparison_parse(clause, &comparison) && respects_equality(&comparison) &&
	         value_is_safe_to_fold(comparison.value))
		column = comparison.column;
	return column != NULL && column->varno == relid && is_harmless(level, clause) &&
	       column_takes_filter(level, column);
}

/* The join tree of other commands is not what it seems: MERGE keeps its ON in WHERE. */
static List *
filters_of_reader(const QueryLevel *level, int relid)
{
	const Region *region = level->query->commandType == CMD_SELECT
	                           ? regions_of_query(level->query)->region_of[relid]
	                           : NULL;
	List *filters = NIL;
	ListCell *cell;
	ListCell *var;

	foreach (cell, region != NULL ? region->conjuncts : NIL)
	{
		Node *clause = ((Conjunct *) lfirst(cell))->clause;

		if (!can_be_pushed(level, clause, relid))
			continue;
		filters = lappend(filters, copyObject(clause));
		foreach (var, pull_vars_of_level(llast(filters), 0))
		{
			Var *column = lfirst(var);

			*column = *makeVar(WRAPPED_RELID, column->varattno, column->vartype, column->vartypmod,
			                   column->varcollid, 0);
		}
	}
	return filters;
}

static void
note_readers(Demand *demand)
{
	const Query *query = demand->level->query;
	ListCell *cell;

	foreach (cell, query->rtable)
	{
		const RangeTblEntry *rte = lfirst(cell);
		int relid = foreach_current_index(cell) + 1;
		const QueryLevel *owner;

		if (rte->rtekind != RTE_CTE || cte_read_by(demand->level, rte, &owner) != demand->cte)
			continue;
		if (demand->wants_filters)
			demand->filters = lappend(demand->filters, filters_of_reader(demand->level, relid));
		else if (query->commandType != CMD_SELECT)
			demand->columns = bms_add_member(demand->columns, 0);
		else
			demand->columns = bms_add_members(
			    demand->columns, columns_of_relation(query, columns_of_query(query), relid));
	}
}

static bool
find_readers(Node *node, Demand *demand)
{
	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, find_readers, demand);

	QueryLevel level = {.query = (Query *) node, .parent = demand->level};

	CHECK_FOR_INTERRUPTS();
	demand->level = &level;
	note_readers(demand);
	query_tree_walker(level.query, find_readers, demand, QTW_IGNORE_JOINALIASES);
	demand->level = level.parent;
	return false;
}

static Demand
demand_for(const QueryLevel *level, const CommonTableExpr *cte, bool wants_filters)
{
	Demand demand = {.cte = cte, .level = level->parent, .wants_filters = wants_filters};

	find_readers((Node *) level->query, &demand);
	return demand;
}

/* An explicit MATERIALIZED asks for the CTE as written, and the planner inlines the opposite. */
static bool
is_shared(const CommonTableExpr *cte)
{
	const Query *query = castNode(Query, cte->ctequery);

	return cte->cterefcount > 1 && cte->ctematerialized == CTEMaterializeDefault &&
	       !cte->cterecursive && query->commandType == CMD_SELECT && query->rowMarks == NIL;
}

static bool
might_apply(const QueryLevel *level)
{
	ListCell *cell;

	foreach (cell, level->query->cteList)
	{
		if (is_shared(lfirst(cell)))
			return level_only_reads(level);
	}
	return false;
}

/* The CTE may read another, which is run only as far as it is read. */
static bool
statement_has_effects(const QueryLevel *level)
{
	return statement_is_volatile(level) || statement_locks_rows(level);
}

/* ---- Rows ---- */

static bool
reads_only_column(Node *clause, int attnum)
{
	ListCell *cell;

	foreach (cell, pull_vars_of_level(clause, 0))
	{
		if (((Var *) lfirst(cell))->varattno != attnum)
			return false;
	}
	return true;
}

/* The OR of what the readers ask of one column, or of all for 0. NULL if one asks nothing. */
static Node *
either_filter(const Demand *demand, int attnum)
{
	List *alternatives = NIL;
	ListCell *reader;
	ListCell *cell;

	foreach (reader, demand->filters)
	{
		List *conjuncts = NIL;

		foreach (cell, (List *) lfirst(reader))
		{
			if (attnum == 0 || reads_only_column(lfirst(cell), attnum))
				conjuncts = lappend(conjuncts, lfirst(cell));
		}
		if (conjuncts == NIL)
			return NULL;
		alternatives = list_append_unique(alternatives, make_ands_explicit(conjuncts));
	}
	if (alternatives == NIL)
		return NULL;
	return list_length(alternatives) > 1 ? (Node *) make_orclause(alternatives)
	                                     : linitial(alternatives);
}

/* Filters on single columns are weaker than the whole OR, but each can reach its table's scan. */
static List *
common_filters(const Demand *demand)
{
	List *filters = NIL;

	for (int attnum = 1; attnum <= list_length(demand->cte->ctecoltypes); attnum++)
	{
		Node *filter = either_filter(demand, attnum);

		if (filter != NULL)
			filters = lappend(filters, filter);
	}

	Node *whole = filters == NIL ? either_filter(demand, 0) : NULL;

	return whole != NULL ? list_make1(whole) : filters;
}

static void
push_filters(QueryLevel *level)
{
	ListCell *cell;

	if (statement_has_effects(level))
		return;
	foreach (cell, level->query->cteList)
	{
		CommonTableExpr *cte = lfirst(cell);

		if (!is_shared(cte))
			continue;

		Demand demand = demand_for(level, cte, true);
		List *filters = common_filters(&demand);

		if (filters == NIL || !rewrite_accept(level, cte->ctename))
			continue;

		Query *wrapper = from_clause_wrap(castNode(Query, cte->ctequery), cte->ctename);

		wrapper->jointree->quals = (Node *) make_ands_explicit(filters);
		cte->ctequery = (Node *) wrapper;
		rewrite_trust_gain(level);
	}
}

/* ---- Columns ---- */

/* The TargetEntries that can become NULL. Any set operation but UNION ALL compares them all. */
static List *
needless_outputs(const QueryLevel *level, Node *operation, const Bitmapset *read)
{
	Query *query = level->query;
	List *outputs = NIL;
	ListCell *cell;

	check_stack_depth();
	if (operation != NULL && IsA(operation, RangeTblRef))
	{
		Query *branch = rt_fetch(((RangeTblRef *) operation)->rtindex, query->rtable)->subquery;

		return needless_outputs(&(QueryLevel){.query = branch, .parent = (QueryLevel *) level},
		                        branch->setOperations, read);
	}
	if (operation != NULL)
	{
		const SetOperationStmt *both = castNode(SetOperationStmt, operation);

		if (both->op != SETOP_UNION || !both->all || query->sortClause != NIL)
			return NIL;
		return list_concat(needless_outputs(level, both->larg, read),
		                   needless_outputs(level, both->rarg, read));
	}
	foreach (cell, outputs_not_among(query, read))
	{
		TargetEntry *output = lfirst(cell);

		if (!IsA(output->expr, Const) && is_harmless(level, (Node *) output->expr))
			outputs = lappend(outputs, output);
	}
	return outputs;
}

/* Later CTEs go first, so that they ask less of those they read. */
static void
prune_columns(QueryLevel *level)
{
	ListCell *cell;

	if (statement_has_effects(level) || statement_has_output_sublinks(level))
		return;
	for (int i = list_length(level->query->cteList) - 1; i >= 0; i--)
	{
		CommonTableExpr *cte = list_nth(level->query->cteList, i);
		QueryLevel inside = {.query = castNode(Query, cte->ctequery), .parent = level};

		if (!is_shared(cte))
			continue;

		List *outputs = needless_outputs(&inside, inside.query->setOperations,
		                                 demand_for(level, cte, false).columns);

		if (outputs == NIL || !rewrite_accept(level, cte->ctename))
			continue;
		foreach (cell, outputs)
			output_make_null(lfirst(cell));
	}
}

const Rewrite cte_filter_rewrite = {.name = "CTE filter pushdown",
                                    .is_enabled = &cbo_cte_filter_pushdown,
                                    .might_apply = might_apply,
                                    .apply = push_filters};

const Rewrite cte_column_rewrite = {.name = "CTE column pruning",
                                    .is_enabled = &cbo_cte_column_pruning,
                                    .never_loses = true,
                                    .might_apply = might_apply,
                                    .apply = prune_columns};
