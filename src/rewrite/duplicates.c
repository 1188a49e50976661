/* Finds the query levels whose result does not depend on how often a joined row occurs. */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"

#include "rewrite/duplicates.h"
#include "rewrite/total_calls.h"
#include "trees/volatility.h"

typedef struct ReaderSearch
{
	const QueryLevel *cte;
	bool sees_duplicates;
} ReaderSearch;

static bool ignores_duplicates(const QueryLevel *level, bool may_follow_cte);
static bool input_is_a_set(const QueryLevel *level, bool may_follow_cte);

static bool
reads_cte(const QueryLevel *level, const QueryLevel *cte)
{
	const char *name = castNode(CommonTableExpr, cte->holder)->ctename;
	Index levels_up = 0;
	ListCell *cell;

	for (const QueryLevel *up = level; up->query != cte->parent->query; up = up->parent)
		levels_up++;
	foreach (cell, level->query->rtable)
	{
		const RangeTblEntry *rte = lfirst(cell);

		if (rte->rtekind == RTE_CTE && rte->ctelevelsup == levels_up &&
		    strcmp(rte->ctename, name) == 0)
			return true;
	}
	return false;
}

/* Following a reader into the readers of its own CTE could take exponential time. */
static void
judge_reader(QueryLevel *level, void *context)
{
	ReaderSearch *search = context;

	if (reads_cte(level, search->cte) && !ignores_duplicates(level, false))
		search->sees_duplicates = true;
}

static bool
readers_ignore_duplicates(const QueryLevel *cte)
{
	ReaderSearch search = {cte, castNode(CommonTableExpr, cte->holder)->cterecursive};

	visit_query_levels(cte->parent, judge_reader, &search);
	return !search.sees_duplicates;
}

static bool
output_is_a_set(const QueryLevel *level, bool may_follow_cte)
{
	if (level->holder == NULL || level->query->limitCount != NULL ||
	    level->query->limitOffset != NULL)
		return false;
	if (IsA(level->holder, SubLink))
	{
		SubLinkType type = ((SubLink *) level->holder)->subLinkType;

		return type == EXISTS_SUBLINK || type == ANY_SUBLINK || type == ALL_SUBLINK;
	}
	if (IsA(level->holder, CommonTableExpr))
		return may_follow_cte && readers_ignore_duplicates(level);
	return input_is_a_set(level, may_follow_cte);
}

/* Is "branch" a leaf under the node, whose duplicates a set operation removes? */
static bool
branch_is_a_set(const QueryLevel *branch, Node *node, bool is_a_set)
{
	check_stack_depth();
	if (IsA(node, RangeTblRef))
		return is_a_set && (Node *) rt_fetch(((RangeTblRef *) node)->rtindex,
		                                     branch->parent->query->rtable) == branch->holder;

	const SetOperationStmt *operation = castNode(SetOperationStmt, node);

	is_a_set = !operation->all || (is_a_set && operation->op == SETOP_UNION);
	return branch_is_a_set(branch, operation->larg, is_a_set) ||
	       branch_is_a_set(branch, operation->rarg, is_a_set);
}

/* The aggregates of a level may be written inside its sublinks. */
static bool
counts_duplicates(Node *node, int *depth)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, counts_duplicates, &(int){*depth + 1}, 0);
	if (IsA(node, Aggref) && (int) ((Aggref *) node)->agglevelsup == *depth)
		return ((Aggref *) node)->aggdistinct == NIL &&
		       !aggregate_ignores_duplicates((Aggref *) node);
	return expression_tree_walker(node, counts_duplicates, depth);
}

static bool
ignores_duplicates(const QueryLevel *level, bool may_follow_cte)
{
	const Query *query = level->query;

	check_stack_depth();
	if (query->commandType != CMD_SELECT)
		return false;
	if (query->hasAggs || query->groupClause != NIL || query->groupingSets != NIL ||
	    query->havingQual != NULL)
		return !counts_duplicates((Node *) query->targetList, &(int){0}) &&
		       !counts_duplicates(query->havingQual, &(int){0});
	return !query->hasWindowFuncs &&
	       (query->distinctClause != NIL || output_is_a_set(level, may_follow_cte));
}

/* For a subquery in FROM or in a set operation. */
static bool
input_is_a_set(const QueryLevel *level, bool may_follow_cte)
{
	Node *operations = level->parent->query->setOperations;

	if (operations != NULL)
		return branch_is_a_set(level, operations, output_is_a_set(level->parent, may_follow_cte));
	return ignores_duplicates(level->parent, may_follow_cte);
}

bool
level_ignores_duplicates(const QueryLevel *level)
{
	return ignores_duplicates(level, true);
}

bool
statement_is_volatile(const QueryLevel *level)
{
	return tree_is_volatile((Node *) statement_of(level));
}
