/*
 * Divides each node's cost among the CPU, I/O and the network. A plan keeps only totals, so the
 * pages and transfers are worked out again from its rows, and the CPU has the rest.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "miscadmin.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "utils/rel.h"

#include "explain/cost_parts.h"
#include "runtime/map_join.h"
#include "trees/plan_nodes.h"

static double
bytes_of(const Plan *plan)
{
	return plan->plan_rows *
	       (double) (MAXALIGN(plan->plan_width) + MAXALIGN(SizeofHeapTupleHeader));
}

/* Of writing a node's rows to a temporary file, and reading them back. */
static Cost
spill_cost(const Plan *plan)
{
	return 2 * seq_page_cost * ceil(bytes_of(plan) / BLCKSZ);
}

static Cost
scan_io(const ScanState *scan)
{
	const Plan *plan = scan->ps.plan;
	const FormData_pg_class *table = scan->ss_currentRelation->rd_rel;
	double row_cost = cpu_tuple_cost + cpu_operator_cost * list_length(plan->qual);
	double pages = Max(table->relpages, 1) * seq_page_cost;
	double rows = table->reltuples >= 0 ? table->reltuples : plan->plan_rows;

	if (IsA(plan, SeqScan) || IsA(plan, SampleScan) || IsA(plan, TidRangeScan))
		return plan->total_cost * pages / Max(pages + rows * row_cost, 1e-9);
	return Max(plan->total_cost - plan->startup_cost -
	               plan->plan_rows * (row_cost + cpu_index_tuple_cost + cpu_operator_cost),
	           0);
}

/* What the node itself adds to its inputs. */
static CostParts
own_parts(const PlanState *state)
{
	const Plan *plan = state->plan;
	CostParts parts = {0};

	switch (nodeTag(plan))
	{
		case T_SeqScan:
		case T_SampleScan:
		case T_IndexScan:
		case T_IndexOnlyScan:
		case T_BitmapHeapScan:
		case T_TidScan:
		case T_TidRangeScan:
			parts.io = scan_io((const ScanState *) state);
			break;
		case T_ForeignScan:
			parts.network = plan->total_cost;
			break;
		case T_Gather:
		case T_GatherMerge:
			parts.network = Max(plan->total_cost - outerPlan(plan)->total_cost, 0);
			break;
		case T_HashJoin:
			if (bytes_of(innerPlan(plan)) > map_join_memory(1))
				parts.io = spill_cost(innerPlan(plan)) + spill_cost(outerPlan(plan));
			break;
		case T_Agg:
			if (((const Agg *) plan)->aggstrategy == AGG_HASHED &&
			    bytes_of(plan) > (double) get_hash_memory_limit())
				parts.io = spill_cost(outerPlan(plan));
			break;
		case T_Sort:
		case T_Material:
			if (bytes_of(plan) > work_mem * 1024.0)
				parts.io = spill_cost(plan);
			break;
		default:
			break;
	}
	return parts;
}

/* How many times an input's cost is paid. */
static double
weight_of(const Plan *plan, const Plan *input)
{
	if (!IsA(plan, NestLoop) || input != innerPlan(plan) || IsA(input, Material))
		return 1;
	return Min(outerPlan(plan)->plan_rows,
	           (plan->total_cost - outerPlan(plan)->total_cost) / Max(input->total_cost, 1e-9));
}

static CostParts
divide_cost(PlanState *state, List *nodes)
{
	CostParts parts = own_parts(state);
	Cost total = state->plan->total_cost;
	ListCell *cell;

	check_stack_depth();
	foreach (cell, plan_input_states(state))
	{
		PlanState *input = lfirst(cell);
		CostParts below = divide_cost(input, nodes);
		double weight = Max(weight_of(state->plan, input->plan), 0);

		parts.io += weight * below.io;
		parts.network += weight * below.network;
	}

	/* A Limit, for one, pays only for a part of its input. */
	double inputs = outerPlan(state->plan) != NULL ? outerPlan(state->plan)->total_cost : 0;
	double share = Min(total / Max(Max(inputs, parts.io + parts.network), 1e-9), 1);

	parts.io *= share;
	parts.network *= share;
	parts.cpu = Max(total - parts.io - parts.network, 0);
	foreach (cell, nodes)
		if (((TreeNode *) lfirst(cell))->state == state)
			((TreeNode *) lfirst(cell))->parts = parts;
	return parts;
}

void
explain_cost_parts(TreeNode *tree)
{
	List *nodes = tree_nodes(tree);
	ListCell *cell;

	/* The top of the statement, and of each subplan. */
	foreach (cell, nodes)
		if (lfirst(cell) == tree || ((TreeNode *) lfirst(cell))->subplan != NULL)
			divide_cost(((TreeNode *) lfirst(cell))->state, nodes);
}
