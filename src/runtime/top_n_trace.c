/*
 * Follows a sort's keys down the side of the plan that streams.
 *
 * An outer row of an inner, left, semi or anti join may be dropped: that takes from the join's
 * output only rows with the same values in that side's columns, and adds none. So may an input row
 * of a projection. The trace passes no node that stores rows, since those could be read again when
 * the sort is run again.
 */
#include "postgres.h"

#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "runtime/filter_state.h"
#include "runtime/top_n_trace.h"
#include "trees/plan_nodes.h"

/*
 * Keys are compared for rows that might never have reached the sort, so that must not fail. Only a
 * leakproof comparison may pass a barrier, as in the planner.
 */
static bool
is_safe_to_compare(const PlanState *sort, Oid ordering)
{
	Oid function = get_opcode(ordering);

	if (function == F_NUMERIC_LT || function == F_NUMERIC_GT)
		return !plan_hides_rows(sort->state->es_plannedstmt);
	return get_func_leakproof(function);
}

static PlanState *
streamed_input(PlanState *node)
{
	switch (nodeTag(node))
	{
		case T_HashJoinState:
		case T_MergeJoinState:
		case T_NestLoopState:
		{
			JoinType type = ((const Join *) node->plan)->jointype;

			return type == JOIN_INNER || type == JOIN_LEFT || type == JOIN_SEMI || type == JOIN_ANTI
			           ? outerPlanState(node)
			           : NULL;
		}
		case T_ResultState:
			return outerPlanState(node);
		case T_SubqueryScanState:
			return ((SubqueryScanState *) node)->subplan;
		default:
			return NULL;
	}
}

static KeyedNode
keys_of_input(const KeyedNode *above)
{
	const Plan *plan = above->node->plan;
	int side = IsA(plan, SubqueryScan) ? (int) ((const Scan *) plan)->scanrelid : OUTER_VAR;
	KeyedNode input = {.node = streamed_input(above->node)};

	while (input.node != NULL && input.nkeys < above->nkeys)
	{
		const Var *column = filter_key_column(
		    list_nth_node(TargetEntry, plan->targetlist, above->columns[input.nkeys] - 1)->expr);

		if (column == NULL || column->varno != side || column->varattno <= 0)
			break;
		input.columns[input.nkeys++] = column->varattno;
	}
	return input;
}

int
top_n_presorted_keys(const PlanState *sort)
{
	return IsA(sort, IncrementalSortState) ? ((IncrementalSort *) sort->plan)->nPresortedCols : 0;
}

List *
top_n_trace_keys(const PlanState *sort)
{
	const Sort *plan = (const Sort *) sort->plan;
	KeyedNode place = {.node = outerPlanState(sort)};
	List *places = NIL;

	for (; place.nkeys < Min(plan->numCols, MAX_TOP_N_KEYS) &&
	       is_safe_to_compare(sort, plan->sortOperators[place.nkeys]);
	     place.nkeys++)
		place.columns[place.nkeys] = plan->sortColIdx[place.nkeys];
	for (; place.node != NULL && place.nkeys > top_n_presorted_keys(sort);
	     place = keys_of_input(&place))
		places = lappend(places, memcpy(palloc(sizeof(place)), &place, sizeof(place)));
	return places;
}
