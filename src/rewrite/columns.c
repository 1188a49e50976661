/* Which columns a query level reads, and what may be done to the outputs of a subquery. */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "compat.h"
#include "rewrite/columns.h"
#include "rewrite/harmless.h"
#include "trees/volatility.h"

/* Subqueries and branches through which one column is traced, lest nested CTEs take forever. */
#define MOST_TRACED_OUTPUTS 200

static Const *
null_like(const Node *value)
{
	return makeNullConst(exprType(value), exprTypmod(value), exprCollation(value));
}

List *
columns_apart_from(const Query *query, const List *outputs)
{
	Query readers = *query;
	ListCell *cell;

	readers.targetList = list_difference_ptr(query->targetList, outputs);
	readers.cteList = NIL;
	readers.rtable = NIL;
	foreach (cell, query->rtable)
	{
		const RangeTblEntry *rte = lfirst(cell);

		if (rte->rtekind != RTE_JOIN)
			readers.rtable = lappend(readers.rtable, lfirst(cell));
	}
	return pull_vars_of_level((Node *) &readers, 0);
}

List *
columns_of_query(const Query *query)
{
	return columns_apart_from(query, NIL);
}

bool
columns_name_a_join(const Query *query, const List *columns)
{
	const ListCell *cell;

	foreach (cell, columns)
	{
		if (rt_fetch(((Var *) lfirst(cell))->varno, query->rtable)->rtekind == RTE_JOIN)
			return true;
	}
	return false;
}

bool
query_reads_row_of_join(const Query *query)
{
	ListCell *cell;

	foreach (cell, columns_of_query(query))
	{
		const Var *column = lfirst(cell);

		if (column->varattno == InvalidAttrNumber &&
		    rt_fetch(column->varno, query->rtable)->rtekind == RTE_JOIN)
			return true;
	}
	return false;
}

Bitmapset *
columns_of_relation(const Query *query, const List *columns, int relid)
{
	Bitmapset *numbers = columns_name_a_join(query, columns) ? bms_make_singleton(0) : NULL;
	const ListCell *cell;

	foreach (cell, columns)
	{
		const Var *column = lfirst(cell);

		if (column->varno == relid)
			numbers = bms_add_member(numbers, Max(column->varattno, 0));
	}
	return numbers;
}

Var *
column_if_plain(const Node *expression)
{
	while (IsA(expression, RelabelType))
		expression = (Node *) ((const RelabelType *) expression)->arg;

	Var *var = (Var *) expression;

	return IsA(var, Var) && var->varlevelsup == 0 && var->varattno > 0 ? var : NULL;
}

bool
column_is_same(const Var *a, const Var *b)
{
	return a->varno == b->varno && a->varattno == b->varattno;
}

void
columns_forget_in_joins(Query *query, const Bitmapset *relids)
{
	ListCell *cell;
	ListCell *alias;

	foreach (cell, query->rtable)
	{
		foreach (alias, lfirst_node(RangeTblEntry, cell)->joinaliasvars)
		{
			Node *value = lfirst(alias);

			if (value != NULL && bms_overlap(pull_varnos(NULL, value), relids))
				lfirst(alias) = null_like(value);
		}
	}
}

int
level_relid(const QueryLevel *level)
{
	ListCell *cell;

	if (level->holder == NULL || !IsA(level->holder, RangeTblEntry) ||
	    level->parent->query->setOperations != NULL)
		return 0;
	foreach (cell, level->parent->query->rtable)
	{
		if (lfirst(cell) == level->holder)
			return foreach_current_index(cell) + 1;
	}
	return 0;
}

List *
outputs_not_among(const Query *query, const Bitmapset *read)
{
	List *outputs = NIL;
	ListCell *cell;

	if (bms_is_member(0, read) || query->setOperations != NULL)
		return NIL;
	foreach (cell, query->targetList)
	{
		TargetEntry *output = lfirst(cell);
		Node *value = (Node *) output->expr;

		if (!output->resjunk && output->ressortgroupref == 0 &&
		    !bms_is_member(output->resno, read) && !expression_returns_set(value) &&
		    !checkExprHasSubLink(value) && !tree_is_volatile(value))
			outputs = lappend(outputs, output);
	}
	return outputs;
}

List *
outputs_unread(const QueryLevel *level)
{
	int relid = level_relid(level);

	if (relid == 0)
		return NIL;
	check_stack_depth();

	const Query *reader = level->parent->query;
	List *columns = columns_apart_from(reader, outputs_unread(level->parent));

	return outputs_not_among(level->query, columns_of_relation(reader, columns, relid));
}

void
output_make_null(TargetEntry *output)
{
	output->expr = (Expr *) null_like((Node *) output->expr);
}

CommonTableExpr *
cte_read_by(const QueryLevel *level, const RangeTblEntry *rte, const QueryLevel **owner)
{
	ListCell *cell;

	for (Index up = 0; up < rte->ctelevelsup; up++)
		level = level->parent;
	*owner = level;
	foreach (cell, level->query->cteList)
	{
		if (strcmp(lfirst_node(CommonTableExpr, cell)->ctename, rte->ctename) == 0)
			return lfirst(cell);
	}
	elog(ERROR, "could not find CTE \"%s\"", rte->ctename);
}

static bool takes_filter(const QueryLevel *level, const Var *column, int *allowance);

static bool
reads_only_tables(const Query *query, Node *value)
{
	ListCell *cell;

	foreach (cell, pull_vars_of_level(value, 0))
	{
		if (rt_fetch(((Var *) lfirst(cell))->varno, query->rtable)->rtekind != RTE_RELATION)
			return false;
	}
	return true;
}

static bool
has_other_equality(List *clauses, const TargetEntry *output)
{
	const SortGroupClause *clause = get_sortgroupref_clause_noerr(output->ressortgroupref, clauses);

	return clause != NULL &&
	       clause->eqop !=
	           lookup_type_cache(exprType((Node *) output->expr), TYPECACHE_EQ_OPR)->eq_opr;
}

/* ORDER BY ... USING lends its equality to a grouping by the same column. */
static bool
groups_by_other_equality(const Query *query, const TargetEntry *output)
{
	ListCell *cell;

	foreach (cell, query->windowClause)
	{
		if (has_other_equality(lfirst_node(WindowClause, cell)->partitionClause, output))
			return true;
	}
	return has_other_equality(query->groupClause, output) ||
	       has_other_equality(query->distinctClause, output);
}

/* A filter has the collation of the whole set operation, which could split this branch's groups. */
static bool
branch_has_loose_collation(const Query *branch, AttrNumber attnum)
{
	Oid collation = exprCollation((Node *) get_tle_by_resno(branch->targetList, attnum)->expr);

	return OidIsValid(collation) && !get_collation_isdeterministic(collation);
}

static bool
output_takes_filter(const QueryLevel *parent, Query *query, AttrNumber attnum, int *allowance)
{
	QueryLevel level = {.query = query, .parent = (QueryLevel *) parent};
	ListCell *cell;

	if (query->commandType != CMD_SELECT || --*allowance < 0)
		return false;
	if (query->setOperations != NULL)
	{
		foreach (cell, query->rtable)
		{
			const RangeTblEntry *branch = lfirst(cell);

			if (branch->rtekind == RTE_SUBQUERY &&
			    (branch_has_loose_collation(branch->subquery, attnum) ||
			     !output_takes_filter(&level, branch->subquery, attnum, allowance)))
				return false;
		}
		return true;
	}

	const TargetEntry *output = get_tle_by_resno(query->targetList, attnum);
	Node *value = compat_expand_group_columns(query, (Node *) output->expr);

	if (groups_by_other_equality(query, output))
		return false;
	if (IsA(value, Const) || IsA(value, Aggref))
		return true;
	if (IsA(value, Var))
		return takes_filter(&level, (Var *) value, allowance);

	/* A function of a grouping key could tell apart values that the group holds equal. */
	bool is_grouped = query->hasAggs || query->groupClause != NIL || query->groupingSets != NIL;

	if (is_grouped &&
	    get_sortgroupref_clause_noerr(output->ressortgroupref, query->groupClause) == NULL)
		return false;
	return !checkExprHasSubLink(value) && reads_only_tables(query, value) &&
	       is_harmless(&level, value);
}

static bool
takes_filter(const QueryLevel *level, const Var *column, int *allowance)
{
	check_stack_depth();
	if (column->varlevelsup > 0 || column->varattno <= 0)
		return false;

	const RangeTblEntry *rte = rt_fetch(column->varno, level->query->rtable);

	if (rte->rtekind == RTE_RELATION)
		return !compat_is_virtual_column(rte->relid, column->varattno);
	if (rte->rtekind == RTE_SUBQUERY)
		return output_takes_filter(level, rte->subquery, column->varattno, allowance);
	if (rte->rtekind != RTE_CTE)
		return false;

	const QueryLevel *owner;
	const CommonTableExpr *cte = cte_read_by(level, rte, &owner);

	return !cte->cterecursive &&
	       output_takes_filter(owner, castNode(Query, cte->ctequery), column->varattno, allowance);
}

bool
column_takes_filter(const QueryLevel *level, const Var *column)
{
	return takes_filter(level, column, &(int){MOST_TRACED_OUTPUTS});
}

static bool
has_output_sublinks(Node *node, void *unused)
{
	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, has_output_sublinks, NULL);
	return checkExprHasSubLink((Node *) ((Query *) node)->targetList) ||
	       query_tree_walker((Query *) node, has_output_sublinks, NULL, QTW_IGNORE_JOINALIASES);
}

bool
statement_has_output_sublinks(const QueryLevel *level)
{
	while (level->parent != NULL)
		level = level->parent;
	return query_tree_walker(level->query, has_output_sublinks, NULL, QTW_IGNORE_JOINALIASES);
}
