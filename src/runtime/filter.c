/*
 * Finds the hash joins and sorts of a starting statement, and attaches their filters.
 *
 * A join's filter is sound because its join would drop the row anyway: the join returns no probe
 * row without a match, its equalities are strict, and a key set never denies a key that the hash
 * table holds. filter_trace.c says why the row may be dropped earlier. EvalPlanQual runs a tree of
 * its own, which has no filters, so a row's newer version is joined as it always is.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "runtime/filter.h"
#include "runtime/filter_state.h"
#include "runtime/recheck.h"
#include "runtime/scope.h"
#include "runtime/statement_filters.h"
#include "runtime/top_n.h"
#include "settings.h"
#include "stats/stats.h"
#include "trees/plan_nodes.h"

/* A probe side that costs less, about 5,000 rows, is done before a filter could repay its setup. */
#define MIN_PROBE_SIDE_COST 75.0

/* A join is selective if it is expected to return less than this share of its probe rows. */
#define SELECTIVE_SHARE 0.5

/*
 * The executor looks for one probe row before it builds, to spare the build if there is none. That
 * is given up only for a build side that costs at most this share of the probe side.
 */
#define CHEAP_BUILD_SHARE 0.25

typedef struct Walk
{
	EState *estate;
	Bitmapset *visited;
	Bitmapset *without_effects;
	bool may_be_rescanned; /* of the node in hand */
	bool knows_hiding;
	bool hides_rows;
	PlanState *parent;
	List *sources;
} Walk;

static ExecutorStart_hook_type next_executor_start;
static ExecutorFinish_hook_type next_executor_finish;

static bool visit_node(PlanState *node, Walk *walk, bool may_be_rescanned);

/* Fills in the source's keys, and the probe side's expression of each. */
static void
choose_keys(FilterSource *source, Expr **probe_keys)
{
	const HashJoin *plan = (const HashJoin *) source->join->js.ps.plan;
	const Hash *hash = (const Hash *) innerPlan(plan);

	for (int i = 0; i < list_length(plan->hashkeys) && source->nkeys < MAX_FILTER_KEYS; i++)
	{
		Oid equality = list_nth_oid(plan->hashoperators, i);

		/* Only a leakproof condition may pass a barrier, as in the planner. */
		if (source->hides_rows && !get_func_leakproof(get_opcode(equality)))
			continue;
		if (filter_key_init(&source->keys[source->nkeys], equality,
		                    list_nth_oid(plan->hashcollations, i), list_nth(hash->hashkeys, i)))
			probe_keys[source->nkeys++] = list_nth(plan->hashkeys, i);
	}
}

static bool
probing_has_effects(HashJoinState *join, Walk *walk)
{
	return subplans_have_effects(walk->estate, &walk->without_effects) ||
	       plan_has_effects(outerPlanState(join), &walk->without_effects) ||
	       contain_volatile_functions((Node *) ((HashJoin *) join->js.ps.plan)->hashkeys);
}

static bool
may_build_first(HashJoinState *join, Walk *walk)
{
	const Plan *plan = join->js.ps.plan;
	bool does_anyway = plan->parallel_aware || join->hj_NullOuterTupleSlot != NULL ||
	                   outerPlan(plan)->startup_cost >= innerPlan(plan)->total_cost;
	bool is_cheap = innerPlan(plan)->total_cost <= outerPlan(plan)->total_cost * CHEAP_BUILD_SHARE;

	return (does_anyway || is_cheap || cbo_force_rewrites) &&
	       !plan_has_effects(innerPlanState(join), &walk->without_effects);
}

static void
add_filter(FilterSource *source, const FilterTarget *target, bool can_build_first)
{
	ScanFilter *filter = palloc0(sizeof(ScanFilter));

	filter->source = source;
	filter->target = *target;
	if (cbo_dynamic_partition_pruning && enable_partition_pruning && target->is_below_append &&
	    !target->is_grouped)
		filter->partition = partition_of_target(source, target);

	/* Below a grouping a filter can never switch off, so it needs the planner's word. */
	if (cbo_semijoin_reduction &&
	    (!target->is_grouped || source->is_selective || cbo_force_rewrites))
		filter->set = key_set_for(source, target);
	if (filter->partition == NULL && filter->set == NULL)
		return;
	source->filters = lappend(source->filters, filter);

	/* A scan with conditions may go far, unfiltered, before it has a first row. */
	source->must_build_first |=
	    can_build_first && (filter->partition != NULL || target->is_behind_store ||
	                        (source->is_selective && target->node->ps.plan->qual != NIL));
	filtered_scan_add(filter);
}

/* Asked once, and only by a statement that has a filter to place. */
static bool
statement_hides_rows(Walk *walk)
{
	if (!walk->knows_hiding)
		walk->hides_rows = plan_hides_rows(walk->estate->es_plannedstmt);
	walk->knows_hiding = true;
	return walk->hides_rows;
}

static void
attach_filters(HashJoinState *join, Walk *walk)
{
	const Plan *plan = join->js.ps.plan;
	Expr *probe_keys[MAX_FILTER_KEYS] = {0};
	ListCell *cell;

	if (join->hj_NullInnerTupleSlot != NULL ||
	    (outerPlan(plan)->total_cost < MIN_PROBE_SIDE_COST && !cbo_force_rewrites) ||
	    !stats_available() || probing_has_effects(join, walk))
		return;

	FilterSource *source = palloc0(sizeof(FilterSource));
	bool can_build_first = may_build_first(join, walk);

	source->join = join;
	source->hides_rows = statement_hides_rows(walk);
	source->is_selective = plan->plan_rows < outerPlan(plan)->plan_rows * SELECTIVE_SHARE;
	choose_keys(source, probe_keys);
	foreach (cell, filter_find_targets(join, source->keys, probe_keys,
	                                   can_build_first && !walk->may_be_rescanned))
		add_filter(source, lfirst(cell), can_build_first);
	if (source->filters == NIL)
		return;
	if (source->must_build_first)
		join->hj_OuterNotEmpty = true;
	walk->sources = lappend(walk->sources, source);
}

static bool
visit_child(PlanState *child, void *context)
{
	Walk *walk = context;
	const PlanState *parent = walk->parent;
	bool is_repeated = IsA(parent, CustomScanState) ||
	                   ((IsA(parent, NestLoopState) || IsA(parent, RecursiveUnionState)) &&
	                    child == innerPlanState(parent));

	return visit_node(child, walk, walk->may_be_rescanned || is_repeated);
}

static bool
visit_node(PlanState *node, Walk *walk, bool may_be_rescanned)
{
	PlanState *parent = walk->parent;
	bool parent_may_be_rescanned = walk->may_be_rescanned;
	ListCell *cell;

	if (node == NULL || bms_is_member(node->plan->plan_node_id, walk->visited))
		return false;
	walk->visited = bms_add_member(walk->visited, node->plan->plan_node_id);
	foreach (cell, node->initPlan)
	{
		PlanState *subplan = lfirst_node(SubPlanState, cell)->planstate;

		visit_node(subplan, walk, !bms_is_empty(subplan->plan->extParam));
	}
	foreach (cell, node->subPlan)
		visit_node(lfirst_node(SubPlanState, cell)->planstate, walk, true);

	walk->parent = node;
	walk->may_be_rescanned = may_be_rescanned;
	planstate_tree_walker(node, visit_child, walk);
	if (IsA(node, HashJoinState) && (cbo_semijoin_reduction || cbo_dynamic_partition_pruning))
		attach_filters((HashJoinState *) node, walk);
	else if (cbo_top_n_filter &&
	         (IsA(node, SortState) || (IsA(node, IncrementalSortState) && !may_be_rescanned)))
		top_n_watch_sort(node, parent);
	walk->parent = parent;
	walk->may_be_rescanned = parent_may_be_rescanned;
	return false;
}

static void
executor_start(QueryDesc *query, int flags)
{
	next_executor_start(query, flags);
	if (!runtime_governs_plan(query->plannedstmt))
		return;
	recheck_without_pruning(query->estate);
	if (!cbo_semijoin_reduction && !cbo_dynamic_partition_pruning && !cbo_top_n_filter)
		return;

	MemoryContext caller = MemoryContextSwitchTo(query->estate->es_query_cxt);
	Walk walk = {.estate = query->estate};

	visit_node(query->planstate, &walk, (flags & (EXEC_FLAG_REWIND | EXEC_FLAG_BACKWARD)) != 0);
	if (walk.sources != NIL)
		statement_filters_of(query->estate)->sources = walk.sources;
	MemoryContextSwitchTo(caller);
}

static void
executor_finish(QueryDesc *query)
{
	next_executor_finish(query);
	if (query->estate->es_instrument != 0)
		filter_finish_counts(query->estate);
}

void
runtime_filter_init(void)
{
	next_executor_start = ExecutorStart_hook ? ExecutorStart_hook : standard_ExecutorStart;
	ExecutorStart_hook = executor_start;
	next_executor_finish = ExecutorFinish_hook ? ExecutorFinish_hook : standard_ExecutorFinish;
	ExecutorFinish_hook = executor_finish;
}
