/*
 * Leaves a join to PostgreSQL's own search.
 *
 * With the collapse limits lifted, the join is larger than any that PostgreSQL would have searched.
 * Cutting it along the query's syntax again gives PostgreSQL its usual work and planning time.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "optimizer/geqo.h"

#include "planner/fallback.h"
#include "statement/planning.h"

typedef struct Regrouping
{
	PlannerInfo *root;
	List *unplaced;
	const BorrowedSettings *limits;
	join_search_hook_type hook;
} Regrouping;

RelOptInfo *
postgres_join_search(PlannerInfo *root, List *inputs, join_search_hook_type hook)
{
	int count = list_length(inputs);

	root->initial_rels = inputs;
	if (hook != NULL)
		return hook(root, count, inputs);
	if (enable_geqo && count >= geqo_threshold)
		return geqo(root, count, inputs);
	return standard_join_search(root, count, inputs);
}

/* Joins a piece on its own, so that it enters the enclosing piece as one relation. */
static List *
close_piece(Regrouping *regrouping, List *piece)
{
	if (list_length(piece) <= 1)
		return piece;
	return list_make1(postgres_join_search(regrouping->root, piece, regrouping->hook));
}

static List *
take_input(Regrouping *regrouping, int relid)
{
	ListCell *cell;

	foreach (cell, regrouping->unplaced)
	{
		RelOptInfo *input = lfirst(cell);

		if (bms_is_member(relid, input->relids))
		{
			regrouping->unplaced = list_delete_cell(regrouping->unplaced, cell);
			return list_make1(input);
		}
	}
	return NIL;
}

/* The relations under a node of the join tree that are still to be joined in one search. */
static List *
regroup(Regrouping *regrouping, Node *node)
{
	check_stack_depth();
	if (IsA(node, RangeTblRef))
		return take_input(regrouping, ((RangeTblRef *) node)->rtindex);
	if (IsA(node, JoinExpr))
	{
		List *left = regroup(regrouping, ((JoinExpr *) node)->larg);
		List *right = regroup(regrouping, ((JoinExpr *) node)->rarg);

		if (list_length(left) + list_length(right) > regrouping->limits->join_collapse_limit)
		{
			left = close_piece(regrouping, left);
			right = close_piece(regrouping, right);
		}
		return list_concat(left, right);
	}

	List *items = castNode(FromExpr, node)->fromlist;
	List *piece = NIL;
	ListCell *cell;

	foreach (cell, items)
	{
		List *item = regroup(regrouping, lfirst(cell));
		int still_to_come = list_length(items) - foreach_current_index(cell) - 1;

		if (list_length(piece) + list_length(item) + still_to_come >
		    regrouping->limits->from_collapse_limit)
			item = close_piece(regrouping, item);
		piece = list_concat(piece, item);
	}
	return piece;
}

RelOptInfo *
fall_back_to_postgres(PlannerInfo *root, List *inputs, join_search_hook_type hook)
{
	Regrouping regrouping = {root, list_copy(inputs), &current_planning()->user_settings, hook};

	return linitial(close_piece(&regrouping, regroup(&regrouping, (Node *) root->parse->jointree)));
}
