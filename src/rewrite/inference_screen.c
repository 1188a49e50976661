/* Quick tests of where an inferred filter could pay. */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"

#include "rewrite/columns.h"
#include "rewrite/comparisons.h"
#include "rewrite/inference_screen.h"
#include "rewrite/rough_size.h"
#include "settings.h"

/* A join turns a null key away almost as fast as a filter does, so most rows must have one. */
#define LEAST_NULL_SHARE 0.5

/* Further columns with a range or a list are overlooked. */
#define MOST_BOUNDED_COLUMNS 16

typedef struct Screen
{
	const QueryLevel *level;
	int view_relid; /* set while the parent's conditions are read */
	int nbounded;
	const Var *bounded[MOST_BOUNDED_COLUMNS];
} Screen;

typedef bool (*ConjunctTest)(Node *clause, Screen *screen);

static bool
any_conjunct(Node *node, ConjunctTest test, Screen *screen)
{
	ListCell *cell;

	if (node == NULL || IsA(node, RangeTblRef))
		return false;
	check_stack_depth();
	if (IsA(node, FromExpr))
		return any_conjunct((Node *) ((FromExpr *) node)->fromlist, test, screen) ||
		       any_conjunct(((FromExpr *) node)->quals, test, screen);
	if (IsA(node, JoinExpr))
		return any_conjunct(((JoinExpr *) node)->larg, test, screen) ||
		       any_conjunct(((JoinExpr *) node)->rarg, test, screen) ||
		       any_conjunct(((JoinExpr *) node)->quals, test, screen);
	if (!IsA(node, List) && !is_andclause(node))
		return test(node, screen);
	foreach (cell, IsA(node, List) ? (List *) node : ((BoolExpr *) node)->args)
	{
		if (any_conjunct(lfirst(cell), test, screen))
			return true;
	}
	return false;
}

bool
inference_wants_filter(const Query *query, const Var *column)
{
	return cbo_force_rewrites ||
	       rough_relation_rows(rt_fetch(column->varno, query->rtable)) >= FEWEST_ROWS_FOR_REWRITE;
}

bool
inference_wants_null_test(const Query *query, const Var *column)
{
	return rough_null_share(query, column) >= LEAST_NULL_SHARE;
}

int
inference_view_relid(const QueryLevel *level)
{
	const Query *query = level->query;

	if (query->hasAggs || query->groupClause != NIL || query->groupingSets != NIL ||
	    query->distinctClause != NIL || query->hasWindowFuncs || query->limitCount != NULL ||
	    query->limitOffset != NULL || query->havingQual != NULL)
		return 0;

	int relid = level_relid(level);

	return relid != 0 && !((RangeTblEntry *) level->holder)->security_barrier ? relid : 0;
}

Var *
inference_view_column(const QueryLevel *level, int relid, const Var *column)
{
	if (column == NULL || column->varno != relid)
		return NULL;

	Node *output = (Node *) get_tle_by_resno(level->query->targetList, column->varattno)->expr;

	return IsA(output, Var) ? column_if_plain(output) : NULL;
}

static bool
note_bounded_column(Node *clause, Screen *screen)
{
	const Var *column = compared_column(clause);
	Comparison comparison;

	if (screen->view_relid != 0)
		column = inference_view_column(screen->level, screen->view_relid, column);
	if (column != NULL && screen->nbounded < MOST_BOUNDED_COLUMNS &&
	    !(comparison_parse(clause, &comparison) && comparison_fixes_value(&comparison)))
		screen->bounded[screen->nbounded++] = column;
	return false;
}

static bool
is_bounded(const Screen *screen, const Var *column)
{
	for (int i = 0; i < screen->nbounded; i++)
	{
		if (column_is_same(screen->bounded[i], column))
			return true;
	}
	return false;
}

static bool
is_promising_join(Node *clause, Screen *screen)
{
	const Query *query = screen->level->query;

	if (!IsA(clause, OpExpr) || list_length(((OpExpr *) clause)->args) != 2)
		return false;

	const Var *sides[2] = {column_if_plain(linitial(((OpExpr *) clause)->args)),
	                       column_if_plain(lsecond(((OpExpr *) clause)->args))};

	if (sides[0] == NULL || sides[1] == NULL || sides[0]->varno == sides[1]->varno)
		return false;
	for (int side = 0; side < 2; side++)
	{
		if ((is_bounded(screen, sides[1 - side]) ||
		     inference_wants_null_test(query, sides[side])) &&
		    inference_wants_filter(query, sides[side]))
			return true;
	}
	return false;
}

bool
inference_has_prospects(const QueryLevel *level)
{
	Screen screen = {.level = level};

	any_conjunct((Node *) level->query->jointree, note_bounded_column, &screen);
	screen.view_relid = inference_view_relid(level);
	if (screen.view_relid != 0)
		any_conjunct((Node *) level->parent->query->jointree, note_bounded_column, &screen);
	return any_conjunct((Node *) level->query->jointree, is_promising_join, &screen);
}
