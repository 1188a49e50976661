/* Visits the levels of a statement. */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"

#include "trees/query_levels.h"

typedef struct LevelWalk
{
	QueryLevel *level;
	void (*visit)(QueryLevel *level, void *context);
	void *context;
} LevelWalk;

static void walk_level(const LevelWalk *outer, Query *query, Node *holder);

static bool
walk_sublinks(Node *node, LevelWalk *walk)
{
	if (node == NULL || IsA(node, Query))
		return false;
	if (IsA(node, SubLink))
		walk_level(walk, castNode(Query, ((SubLink *) node)->subselect), node);
	return expression_tree_walker(node, walk_sublinks, walk);
}

static void
walk_level(const LevelWalk *outer, Query *query, Node *holder)
{
	QueryLevel level = {.query = query, .parent = outer->level, .holder = holder};
	LevelWalk walk = {&level, outer->visit, outer->context};
	ListCell *cell;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	foreach (cell, query->cteList)
		walk_level(&walk, castNode(Query, lfirst_node(CommonTableExpr, cell)->ctequery),
		           lfirst(cell));
	foreach (cell, query->rtable)
	{
		RangeTblEntry *rte = lfirst(cell);

		if (rte->rtekind == RTE_SUBQUERY && rte->subquery != NULL)
			walk_level(&walk, rte->subquery, (Node *) rte);
	}
	if (query->hasSubLinks)
		query_tree_walker(query, walk_sublinks, &walk,
		                  QTW_IGNORE_RC_SUBQUERIES | QTW_IGNORE_JOINALIASES);
	walk.visit(&level, walk.context);
}

void
visit_query_levels(const QueryLevel *level, void (*visit)(QueryLevel *level, void *context),
                   void *context)
{
	walk_level(&(LevelWalk){level->parent, visit, context}, level->query, level->holder);
}

Query *
statement_of(const QueryLevel *level)
{
	while (level->parent != NULL)
		level = level->parent;
	return level->query;
}

typedef struct LevelTest
{
	bool (*holds)(const Query *query);
} LevelTest;

static bool
finds_level(Node *node, LevelTest *test)
{
	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, finds_level, test);
	check_stack_depth();
	return test->holds((Query *) node) || query_tree_walker((Query *) node, finds_level, test, 0);
}

bool
some_level(Query *query, bool (*test)(const Query *query))
{
	return finds_level((Node *) query, &(LevelTest){test});
}

bool
has_grouping_sets(const Query *query)
{
	return query->groupingSets != NIL;
}
