/* Walks and wraps the nodes of a finished plan. */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "storage/lockdefs.h"
#include "utils/rls.h"

#include "trees/plan_nodes.h"

List *
plan_listed_inputs(const Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_Append:
			return ((const Append *) plan)->appendplans;
		case T_MergeAppend:
			return ((const MergeAppend *) plan)->mergeplans;
		case T_BitmapAnd:
			return ((const BitmapAnd *) plan)->bitmapplans;
		case T_BitmapOr:
			return ((const BitmapOr *) plan)->bitmapplans;
		case T_SubqueryScan:
			return list_make1(((const SubqueryScan *) plan)->subplan);
		case T_CustomScan:
			return ((const CustomScan *) plan)->custom_plans;
		default:
			return NIL;
	}
}

Oid
plan_variant(const Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_IndexScan:
			return ((const IndexScan *) plan)->indexid;
		case T_IndexOnlyScan:
			return ((const IndexOnlyScan *) plan)->indexid;
		case T_BitmapIndexScan:
			return ((const BitmapIndexScan *) plan)->indexid;
		case T_Agg:
			return ((const Agg *) plan)->aggstrategy;
		default:
			return InvalidOid;
	}
}

static bool
collect_child(PlanState *child, void *context)
{
	*(List **) context = lappend(*(List **) context, child);
	return false;
}

List *
plan_input_states(PlanState *node)
{
	List *children = NIL;
	ListCell *cell;

	planstate_tree_walker(node, collect_child, (void *) &children);
	foreach (cell, node->initPlan)
		children = list_delete_ptr(children, ((SubPlanState *) lfirst(cell))->planstate);
	foreach (cell, node->subPlan)
		children = list_delete_ptr(children, ((SubPlanState *) lfirst(cell))->planstate);
	return children;
}

/* The executor's own wrapper, which counts for EXPLAIN ANALYZE, stays outermost. */
ExecProcNodeMtd
plan_wrap_node(PlanState *node, ExecProcNodeMtd wrapper)
{
	ExecProcNodeMtd wrapped = node->ExecProcNodeReal;

	ExecSetExecProcNode(node, wrapper);
	return wrapped;
}

/* A finished plan no longer says which conditions guard rows, nor for whom. */
static bool
entry_hides_rows(const RangeTblEntry *rte)
{
	if (rte->rtekind != RTE_RELATION)
		return rte->security_barrier;

	/* A view that is written leaves no subquery to carry its barrier. */
	if (rte->relkind == RELKIND_VIEW)
		return rte->rellockmode >= RowExclusiveLock;
	return check_enable_rls(rte->relid, InvalidOid, true) != RLS_NONE;
}

bool
plan_hides_rows(const PlannedStmt *plan)
{
	ListCell *cell;

	foreach (cell, plan->rtable)
		if (entry_hides_rows(lfirst(cell)))
			return true;
	return false;
}
