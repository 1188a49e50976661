/* Derives the relational tree from the executor's, and finds the source of each estimate. */
#include "postgres.h"

#include "executor/instrument.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"

#include "compat.h"
#include "explain/operations.h"
#include "explain/tree.h"
#include "reexecution/report.h"
#include "runtime/conditional.h"
#include "runtime/stats_answer_scan.h"
#include "trees/detail.h"
#include "trees/plan_nodes.h"

#define DEFAULT_SOURCE "postgres"

/* The planner's figure for the share of its time that a leader spends on each worker's rows. */
#define LEADER_TIME_PER_WORKER 0.3

typedef struct Builder
{
	const PlannedStmt *statement;
	const Decisions *decisions;
	int *parents;             /* by range table index: the table that it is a member of, or 0 */
	Bitmapset *seen_subplans; /* several expressions may share one */
} Builder;

/* Where a plan node stands. */
typedef struct Place
{
	Builder *builder;
	const PlanState *gather; /* that starts the workers which run it, or NULL */
	bool is_in_append;
	bool is_probed; /* it runs for each outer row of a nested loop, with that row's keys */
} Place;

static TreeNode *build_node(Place place, PlanState *state);

static int
whole_table(const Builder *builder, int index)
{
	while (builder->parents[index] != 0)
		index = builder->parents[index];
	return index;
}

static Relids
whole_tables(const Builder *builder, Relids members)
{
	Relids tables = NULL;
	int index = -1;

	while ((index = bms_next_member(members, index)) >= 0)
	{
		if (rt_fetch(index, builder->statement->rtable)->rtekind != RTE_JOIN)
			tables = bms_add_member(tables, whole_table(builder, index));
	}
	return tables;
}

/* The subquery in FROM that the tables are part of, or 0. */
static int
enclosing_subquery(const Builder *builder, Relids tables)
{
	return builder->decisions->relations[bms_next_member(tables, -1)].subquery;
}

static Relids
one_level_up(const Builder *builder, Relids tables)
{
	return bms_make_singleton(whole_table(builder, enclosing_subquery(builder, tables)));
}

/*
 * The planner drops a Subquery Scan that has no work to do, which leaves tables of different query
 * levels side by side. Those of a deeper level then stand for their subquery. A subquery's tables
 * come after it in the flat range table, so the larger index is never the outer one.
 */
static Relids
union_at_common_level(const Builder *builder, Relids a, Relids b)
{
	if (bms_is_empty(a) || bms_is_empty(b))
		return bms_union(a, b);
	while (enclosing_subquery(builder, a) != enclosing_subquery(builder, b))
	{
		if (enclosing_subquery(builder, a) > enclosing_subquery(builder, b))
			a = one_level_up(builder, a);
		else
			b = one_level_up(builder, b);
	}
	return bms_union(a, b);
}

static const EstimateNote *
find_estimate(const Builder *builder, Relids relids)
{
	const List *estimates = builder->decisions->estimates;

	for (int i = list_length(estimates) - 1; i >= 0 && !bms_is_empty(relids); i--)
	{
		const EstimateNote *estimate = list_nth(estimates, i);

		if (bms_equal(estimate->relids, relids))
			return estimate;
	}
	return NULL;
}

/* The relations that a node names itself, where its inputs would not tell. */
static Relids
own_relids(const TreeNode *node, const Plan *plan)
{
	if (node->scanned != 0)
		return bms_make_singleton(node->scanned);
	switch (nodeTag(plan))
	{
		case T_ForeignScan:
			return ((const ForeignScan *) plan)->fs_relids;
		case T_CustomScan:
			return ((const CustomScan *) plan)->custom_relids;
		case T_Append:
			return ((const Append *) plan)->apprelids;
		case T_MergeAppend:
			return ((const MergeAppend *) plan)->apprelids;
		default:
			return NULL;
	}
}

static Relids
node_relids(const Builder *builder, const TreeNode *node, const Plan *plan)
{
	Relids relids = whole_tables(builder, own_relids(node, plan));
	ListCell *cell;

	if (!bms_is_empty(relids))
		return relids;
	foreach (cell, node->inputs)
		relids = union_at_common_level(builder, relids, ((TreeNode *) lfirst(cell))->relids);
	return relids;
}

static bool
is_append(const Plan *plan)
{
	return IsA(plan, Append) || IsA(plan, MergeAppend);
}

static bool
is_gather(const Plan *plan)
{
	return IsA(plan, Gather) || IsA(plan, GatherMerge);
}

/* Does each process produce only a part of this node's rows? */
static bool
is_partial(const Plan *plan)
{
	while (plan != NULL && !is_gather(plan) && !plan->parallel_aware)
	{
		if (IsA(plan, SubqueryScan))
			plan = ((const SubqueryScan *) plan)->subplan;
		else if (IsA(plan, Append) && ((const Append *) plan)->appendplans != NIL)
			plan = linitial(((const Append *) plan)->appendplans);
		else
			plan = outerPlan(plan);
	}
	return plan != NULL && !is_gather(plan);
}

/* What the planner divided a partial node's rows by. */
static double
parallel_divisor(const Plan *gather)
{
	int workers = IsA(gather, Gather) ? ((const Gather *) gather)->num_workers
	                                  : ((const GatherMerge *) gather)->num_workers;
	double leader = parallel_leader_participation ? 1 - (LEADER_TIME_PER_WORKER * workers) : 0;

	return workers + Max(leader, 0);
}

/* A partial node's rows are rounded after the division, so the recorded total is more exact. */
static double
rows_of_all_processes(Place place, const TreeNode *node, const Plan *plan,
                      const EstimateNote *estimate)
{
	double recorded = 0;

	if (scan_algorithm(plan) != NULL && node->scanned != 0)
		recorded = place.builder->decisions->relations[node->scanned].rows;
	else if (estimate != NULL && !place.is_in_append)
		recorded = estimate->rows;
	if (recorded > 0)
		return recorded;
	return clamp_row_est(plan->plan_rows * parallel_divisor(place.gather->plan));
}

static void
add_arithmetic(Place place, TreeNode *node, const EstimateNote *estimate)
{
	if (estimate == NULL || estimate->arithmetic == NULL ||
	    (place.is_in_append && node->scanned == 0))
		return;
	detail_add_string(&node->details, "Estimate",
	                  place.is_probed
	                      ? psprintf("one probe of %.0f = %s", estimate->rows, estimate->arithmetic)
	                      : estimate->arithmetic,
	                  DETAIL_COSTS);
}

static void
add_estimate(Place place, TreeNode *node, const Plan *plan)
{
	bool is_relation = scan_algorithm(plan) != NULL || node->join_type != NULL ||
	                   (is_append(plan) && !bms_is_empty(own_relids(node, plan)));
	const EstimateNote *estimate = is_relation ? find_estimate(place.builder, node->relids) : NULL;

	node->source = estimate != NULL ? estimate->source : DEFAULT_SOURCE;
	node->is_whole_relation =
	    is_relation && !place.is_probed && !bms_is_empty(node->relids) &&
	    (!place.is_in_append || (node->scanned != 0 && place.builder->parents[node->scanned] == 0));
	add_arithmetic(place, node,
	               is_relation && node->scanned != 0
	                   ? find_estimate(place.builder, bms_make_singleton(node->scanned))
	                   : estimate);
	node->cost = plan->total_cost;
	node->rows =
	    node->is_parallel ? rows_of_all_processes(place, node, plan, estimate) : plan->plan_rows;
}

/*
 * The executor counts a loop for each process, but a partial node's processes share one. The counts
 * may be those of a node that stands for it from above its Gather.
 */
static void
add_actual_rows(Place place, TreeNode *node, const Instrumentation *counts)
{
	if (counts == NULL || counts->nloops <= 0)
		return;
	node->actual_loops = counts->nloops;
	if (node->is_parallel && place.gather != NULL && place.gather->instrument->nloops > 0)
		node->actual_loops = Min(counts->nloops, place.gather->instrument->nloops);
	node->actual_rows = counts->ntuples / node->actual_loops;
}

static List *
build_subplans(Builder *builder, const PlanState *state)
{
	List *subplans = list_concat_copy(state->initPlan, state->subPlan);
	List *nodes = NIL;
	ListCell *cell;

	foreach (cell, subplans)
	{
		const SubPlanState *subplan = lfirst(cell);

		if (bms_is_member(subplan->subplan->plan_id, builder->seen_subplans))
			continue;
		builder->seen_subplans = bms_add_member(builder->seen_subplans, subplan->subplan->plan_id);

		TreeNode *node = build_node((Place){.builder = builder}, subplan->planstate);
		const char *name = subplan->subplan->plan_name;
		const char *parameters = strstr(name, " (returns $"); /* only older servers add these */

		node->subplan = parameters != NULL ? pnstrdup(name, parameters - name) : name;
		nodes = lappend(nodes, node);
	}
	return nodes;
}

/* A bitmap scan's inputs are only its indexes, but their conditions may hold subplans. */
static List *
build_bitmap_subplans(Builder *builder, PlanState *state)
{
	List *inputs = plan_input_states(state);
	List *nodes = NIL;
	ListCell *cell;

	check_stack_depth();
	foreach (cell, inputs)
	{
		nodes = list_concat(nodes, build_subplans(builder, lfirst(cell)));
		nodes = list_concat(nodes, build_bitmap_subplans(builder, lfirst(cell)));
	}
	return nodes;
}

static List *
build_inputs(Place place, PlanState *state)
{
	List *inputs = plan_input_states(state);
	List *nodes = NIL;
	ListCell *cell;

	if (is_gather(state->plan))
		place.gather = state;
	place.is_in_append |= is_append(state->plan);
	foreach (cell, inputs)
	{
		place.is_probed |= IsA(state, NestLoopState) && lfirst(cell) == innerPlanState(state) &&
		                   ((const NestLoop *) state->plan)->nestParams != NIL;
		nodes = lappend(nodes, build_node(place, lfirst(cell)));
	}
	return nodes;
}

/* Neither is an operation of its own: it stands for the input that ran, and adds what happened. */
static TreeNode *
build_adaptive_node(Place place, PlanState *state)
{
	const ReexecutionReport *report = report_of(state);
	Branches branches = conditional_branches(state);
	List *inputs = build_inputs(place, state);
	TreeNode *node = linitial(inputs);

	if (report != NULL)
	{
		detail_add_string(&node->details, "Re-execution",
		                  psprintf("%s; %s", report->cause, report->outcome), DETAIL_ALWAYS);
		return node;
	}
	add_actual_rows(place, node, state->instrument);
	detail_add_string(&node->details, "Branches", branches.choices, DETAIL_ALWAYS);
	if (branches.taken != NULL)
		detail_add_string(&node->details, "Branch Taken", branches.taken, DETAIL_ANALYZE);
	return node;
}

static TreeNode *
build_node(Place place, PlanState *state)
{
	const Plan *plan = state->plan;
	TreeNode *node = palloc0(sizeof(TreeNode));

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	if (conditional_branches(state).choices != NULL || report_of(state) != NULL)
		return build_adaptive_node(place, state);
	name_operation(node, plan);
	node->subplans = build_subplans(place.builder, state);
	if (IsA(plan, BitmapHeapScan))
		node->subplans = list_concat(node->subplans, build_bitmap_subplans(place.builder, state));
	else
		node->inputs = build_inputs(place, state);

	if (node->operation == NULL)
	{
		TreeNode *input = linitial(node->inputs);

		input->subplans = list_concat(node->subplans, input->subplans);
		return input;
	}
	node->state = state;
	node->relids = node_relids(place.builder, node, plan);
	node->is_parallel = place.gather != NULL && is_partial(plan);
	add_estimate(place, node, plan);
	add_actual_rows(place, node, state->instrument);
	if (is_stats_answer(state))
	{
		node->operation = "Aggregate";
		node->algorithm = "from statistics";
		node->details = list_concat(node->details, stats_answer_details(state));
	}
	return node;
}

TreeNode *
explain_build_tree(const QueryDesc *query, const Decisions *decisions)
{
	const PlannedStmt *statement = query->plannedstmt;
	Builder builder = {.statement = statement, .decisions = decisions};
	ListCell *cell;

	builder.parents = palloc0((list_length(statement->rtable) + 1) * sizeof(int));
	foreach (cell, statement->appendRelations)
	{
		const AppendRelInfo *member = lfirst(cell);

		builder.parents[member->child_relid] = (int) member->parent_relid;
	}
	return build_node((Place){.builder = &builder}, query->planstate);
}

List *
tree_nodes(TreeNode *tree)
{
	List *nodes = list_make1(tree);

	for (int i = 0; i < list_length(nodes); i++)
	{
		const TreeNode *node = list_nth(nodes, i);

		nodes = list_concat(list_concat(nodes, node->inputs), node->subplans);
	}
	return nodes;
}
