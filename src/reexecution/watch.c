/*
 * Counts the rows that go into a plan's joins, and raises the alarm when they are far too many.
 *
 * A plan is stopped by a jump from the counting node to the top one. Feigning the end of the input
 * would not do: the nodes above would finish on half their rows, at some cost, and could fail on
 * them. An error would need a subtransaction around every query. The jump passes only nodes that
 * are waiting for a row, and each of those can be ended in that state.
 */
#include "postgres.h"

#include <setjmp.h>

#include "executor/executor.h"
#include "executor/nodeHash.h"
#include "miscadmin.h"

#include "estimate/units.h"
#include "reexecution/stop.h"
#include "reexecution/watch.h"
#include "runtime/conditional.h"
#include "runtime/map_join.h"
#include "search/cost.h"
#include "trees/plan_nodes.h"

/* An estimate is far off beyond this factor; that of a build side that overflows, beyond this. */
#define FAR_OFF 8.0
#define FAR_OFF_IN_MEMORY 2.0

/* Nanoseconds for a row of a hash join's probe side, of its build side, and of a loop's inner. */
#define PROBE_ROW_COST 50.0
#define BUILD_ROW_COST 100.0
#define LOOP_ROW_COST 70.0

/* A hash join's probe is so cheap that counting would show. It is counted if few are expected. */
#define MOST_COUNTED_PROBES 10000

/* Several inputs may share the extra work, so each reports after a part of the allowance. */
#define CHECKS_PER_ALLOWANCE 8

/* After an alarm, the next waits for this many times the work. */
#define ALLOWANCE_GROWTH 2.0

#define NEVER PG_INT64_MAX

struct Watch
{
	Watch *outer;
	PlanState *top;
	ExecProcNodeMtd next_top_row;
	List *inputs;
	WatchedInput **by_node; /* by plan_node_id */
	int nnodes;

	double allowance;
	bool is_silent;
	AlarmHandler handler;
	void *context;

	sigjmp_buf exit;
	const sigjmp_buf *error_handler; /* as at the top: a jump must pass no PG_TRY */
	const ErrorContextCallback *error_context;
};

/* A function in a watched plan may run another. */
static Watch *current;

List *
single_run_inputs(PlanState *node)
{
	switch (nodeTag(node))
	{
		case T_NestLoopState:
			if (((NestLoop *) node->plan)->nestParams == NIL &&
			    IsA(innerPlanState(node), MaterialState))
				return list_make2(outerPlanState(node), innerPlanState(node));
			return list_make1(outerPlanState(node));
		case T_RecursiveUnionState:
		case T_BitmapHeapScanState:
		case T_ForeignScanState:
			return NIL;
		case T_CustomScanState:
			return is_conditional_build(node) ? ((CustomScanState *) node)->custom_ps : NIL;
		default:
			return plan_input_states(node);
	}
}

static WatchedInput *
add_input(Watch *watch, PlanState *node, InputRole role, double row_cost)
{
	WatchedInput *input = palloc(sizeof(WatchedInput));

	*input = (WatchedInput){.role = role,
	                        .node = node,
	                        .expected_rows = Max(node->plan->plan_rows, 1),
	                        .wanted_share = 1,
	                        .row_cost = row_cost};
	watch->inputs = lappend(watch->inputs, input);
	watch->nnodes = Max(watch->nnodes, node->plan->plan_node_id + 1);
	return input;
}

static void
add_loop_inputs(Watch *watch, PlanState *join)
{
	PlanState *outer = outerPlanState(join);
	PlanState *inner = innerPlanState(join);
	bool is_stored = IsA(inner, MaterialState) && ((NestLoop *) join->plan)->nestParams == NIL;
	double loop_cost = is_stored ? 0 : inner->plan->total_cost * NANOSECONDS_PER_COST_UNIT;

	add_input(watch, outer, INPUT_LOOP_OUTER, LOOP_ROW_COST + loop_cost);
	add_input(watch, inner, INPUT_LOOP_INNER, LOOP_ROW_COST)->expected_rows *=
	    Max(outer->plan->plan_rows, 1);
	if (is_stored)
		add_input(watch, outerPlanState(inner), INPUT_LOOP_STORED, LOOP_ROW_COST);
}

static void
add_hash_inputs(Watch *watch, PlanState *join)
{
	PlanState *build = outerPlanState(innerPlanState(join));

	if (outerPlan(join->plan)->plan_rows <= MOST_COUNTED_PROBES)
		add_input(watch, outerPlanState(join), INPUT_PROBES, PROBE_ROW_COST);

	WatchedInput *input = add_input(watch, build, INPUT_BUILD, BUILD_ROW_COST);
	double fitting = map_join_memory(1) / (build->plan->plan_width + HASH_ROW_OVERHEAD);

	if (input->expected_rows <= fitting)
		input->fitting_rows = Max(fitting, input->expected_rows * FAR_OFF_IN_MEMORY);
}

/* The input that the node returns rows of before it has read them all, or NULL. */
static PlanState *
lazy_input(PlanState *node)
{
	switch (nodeTag(node))
	{
		case T_SubqueryScanState:
			return ((SubqueryScanState *) node)->subplan;
		case T_AggState:
			return ((Agg *) node->plan)->aggstrategy == AGG_SORTED ? outerPlanState(node) : NULL;
		case T_GroupState:
		case T_HashJoinState:
		case T_IncrementalSortState:
		case T_NestLoopState:
		case T_ProjectSetState:
		case T_ResultState:
		case T_UniqueState:
			return outerPlanState(node);
		default:
			return NULL;
	}
}

/* The planner's costs say what share of the joins below a LIMIT it expected to run. */
static void
expect_early_stop(const Watch *watch, PlanState *limit, int first_input)
{
	PlanState *node = outerPlanState(limit);
	ListCell *cell;

	while (node != NULL && !IsA(node, NestLoopState) && !IsA(node, HashJoinState))
		node = lazy_input(node);
	if (node == NULL ||
	    node->plan->total_cost <= Max(limit->plan->total_cost, node->plan->startup_cost))
		return;

	double share = Max(limit->plan->total_cost - node->plan->startup_cost, 0) /
	               (node->plan->total_cost - node->plan->startup_cost);

	for (; node != NULL; node = lazy_input(node))
		for_each_from (cell, watch->inputs, first_input)
		{
			WatchedInput *input = lfirst(cell);

			if (input->role == INPUT_LOOP_OUTER && input->node == node)
				input->wanted_share = Max(share, 1 / input->expected_rows);
		}
}

static void
add_inputs(Watch *watch, PlanState *node)
{
	int first_input = list_length(watch->inputs);
	ListCell *cell;

	check_stack_depth();
	if (IsA(node, NestLoopState))
		add_loop_inputs(watch, node);
	else if (IsA(node, HashJoinState))
		add_hash_inputs(watch, node);
	foreach (cell, node->initPlan)
		add_inputs(watch, ((SubPlanState *) lfirst(cell))->planstate);
	foreach (cell, single_run_inputs(node))
		add_inputs(watch, lfirst(cell));
	if (IsA(node, LimitState))
		expect_early_stop(watch, node, first_input);
}

static double
tolerated_rows(const Watch *watch, const WatchedInput *input)
{
	return input->expected_rows * input->wanted_share * (watch->allowance > 0 ? FAR_OFF : 1);
}

static void
schedule_check(const Watch *watch, WatchedInput *input)
{
	double step = watch->allowance / CHECKS_PER_ALLOWANCE / input->row_cost;
	double rows = Max((double) input->rows + step, tolerated_rows(watch, input));

	if (input->fitting_rows > 0)
		rows = Min(rows, input->fitting_rows);
	input->next_check = watch->is_silent || rows >= (double) NEVER / 2 ? NEVER : (int64) rows + 1;
}

/* Returns the nanoseconds that inputs which are far off have cost beyond their estimates. */
static double
assess(const Watch *watch, Alarm *alarm)
{
	double extra_work = 0;
	double worst = 0;
	ListCell *cell;

	foreach (cell, watch->inputs)
	{
		const WatchedInput *input = lfirst(cell);
		double extra =
		    ((double) input->rows - input->expected_rows * input->wanted_share) * input->row_cost;

		alarm->work += (double) input->rows * input->row_cost;
		if ((double) input->rows <= tolerated_rows(watch, input))
			continue;
		extra_work += extra;
		if (extra > worst && !alarm->is_out_of_memory)
			alarm->input = input;
		worst = Max(worst, extra);
	}
	return extra_work;
}

static WatchOrder
raise_alarm(Watch *watch, Alarm *alarm, double extra_work)
{
	alarm->is_late =
	    !alarm->is_out_of_memory && (double) alarm->input->rows * alarm->input->wanted_share <=
	                                    tolerated_rows(watch, alarm->input);
	alarm->can_stop = PG_exception_stack == watch->error_handler &&
	                  error_context_stack == watch->error_context && InterruptHoldoffCount == 0 &&
	                  plan_can_be_abandoned(watch->top);
	watch->is_silent = true;

	WatchOrder order = watch->handler(alarm, watch->context);

	watch->is_silent = order != WATCH_CARRY_ON;
	watch->allowance = Max(watch->allowance, extra_work) * ALLOWANCE_GROWTH;
	return order;
}

static pg_noinline void
check_input(Watch *watch, WatchedInput *input)
{
	Alarm alarm = {.watch = watch, .input = input};

	if (input->fitting_rows > 0 && (double) input->rows > input->fitting_rows)
	{
		alarm.is_out_of_memory = true;
		input->fitting_rows = 0;
	}

	double extra_work = assess(watch, &alarm);

	if (!watch->is_silent && (alarm.is_out_of_memory || extra_work > watch->allowance) &&
	    raise_alarm(watch, &alarm, extra_work) == WATCH_STOP)
		siglongjmp(watch->exit, 1);
	schedule_check(watch, input);
}

static TupleTableSlot *
count_row(PlanState *node)
{
	WatchedInput *input = current->by_node[node->plan->plan_node_id];
	TupleTableSlot *row = input->next_row(node);

	if (TupIsNull(row))
		input->is_done = true;
	else if (unlikely(++input->rows >= input->next_check))
		check_input(current, input);
	return row;
}

static TupleTableSlot *
top_row(PlanState *top)
{
	MemoryContext context = CurrentMemoryContext;

	current->error_handler = PG_exception_stack;
	current->error_context = error_context_stack;
	if (sigsetjmp(current->exit, 0) == 0)
		return current->next_top_row(top);
	MemoryContextSwitchTo(context);
	plan_abandon(top);
	return NULL;
}

Watch *
watch_begin(QueryDesc *query, double allowance, AlarmHandler handler, void *context)
{
	Watch *watch = palloc0(sizeof(Watch));
	ListCell *cell;

	add_inputs(watch, query->planstate);
	if (watch->inputs == NIL)
		return NULL;
	watch->allowance = allowance;
	watch->handler = handler;
	watch->context = context;
	watch->by_node = (WatchedInput **) palloc0(sizeof(WatchedInput *) * watch->nnodes);
	foreach (cell, watch->inputs)
	{
		WatchedInput *input = lfirst(cell);
		WatchedInput **place = &watch->by_node[input->node->plan->plan_node_id];

		if (*place != NULL)
			continue;
		*place = input;
		input->next_row = plan_wrap_node(input->node, count_row);
		schedule_check(watch, input);
	}
	watch->top = query->planstate;
	watch->next_top_row = plan_wrap_node(watch->top, top_row);
	watch->outer = current;
	current = watch;
	return watch;
}

/* The plan has run to its end or failed, so the interceptors are never called again. */
void
watch_end(Watch *watch)
{
	if (watch != NULL)
		current = watch->outer;
}

const WatchedInput *
watched_input(const Watch *watch, const PlanState *node)
{
	int id = node->plan->plan_node_id;

	return id < watch->nnodes ? watch->by_node[id] : NULL;
}
