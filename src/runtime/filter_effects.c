/* Finds the parts of a plan that must see every row: volatile calls and row locks. */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"

#include "runtime/filter_state.h"

/* Those beyond its target list and qual. What an index or a merge compares is never volatile. */
static List *
other_expressions(const Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_HashJoin:
			return list_make2(((const Join *) plan)->joinqual,
			                  ((const HashJoin *) plan)->hashclauses);
		case T_MergeJoin:
		case T_NestLoop:
			return ((const Join *) plan)->joinqual;
		case T_Result:
			return list_make1(((const Result *) plan)->resconstantqual);
		case T_Limit:
			return list_make2(((const Limit *) plan)->limitOffset,
			                  ((const Limit *) plan)->limitCount);
		case T_WindowAgg:
			return list_make2(((const WindowAgg *) plan)->startOffset,
			                  ((const WindowAgg *) plan)->endOffset);
		case T_FunctionScan:
			return ((const FunctionScan *) plan)->functions;
		case T_TableFuncScan:
			return list_make1(((const TableFuncScan *) plan)->tablefunc);
		case T_ValuesScan:
			return ((const ValuesScan *) plan)->values_lists;
		case T_SampleScan:
			return list_make1(((const SampleScan *) plan)->tablesample);
		case T_TidScan:
			return ((const TidScan *) plan)->tidquals;
		case T_ForeignScan:
			return ((const ForeignScan *) plan)->fdw_exprs;
		case T_CustomScan:
			return ((const CustomScan *) plan)->custom_exprs;
		default:
			return NIL;
	}
}

static bool
child_has_effects(PlanState *child, void *cleared)
{
	return plan_has_effects(child, cleared);
}

bool
plan_has_effects(PlanState *node, Bitmapset **cleared)
{
	const Plan *plan = node->plan;

	if (bms_is_member(plan->plan_node_id, *cleared))
		return false;

	/* A writing CTE runs to its end however much of it is read, so only its expressions count. */
	if (IsA(plan, LockRows) || contain_volatile_functions((Node *) plan->targetlist) ||
	    contain_volatile_functions((Node *) plan->qual) ||
	    contain_volatile_functions((Node *) other_expressions(plan)) ||
	    planstate_tree_walker(node, child_has_effects, (void *) cleared))
		return true;
	*cleared = bms_add_member(*cleared, plan->plan_node_id);
	return false;
}

bool
subplans_have_effects(const EState *estate, Bitmapset **cleared)
{
	ListCell *cell;

	foreach (cell, estate->es_subplanstates)
		if (lfirst(cell) != NULL && plan_has_effects(lfirst(cell), cleared))
			return true;
	return false;
}
