/*
 * Turns the counts of a plan in mid-run into the sizes of the relations that it joins.
 *
 * Most counts are unfinished. Each is divided by the progress of the scan that drives its pipeline.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/tableam.h"
#include "executor/execParallel.h"
#include "executor/executor.h"
#include "miscadmin.h"

#include "estimate/units.h"
#include "reexecution/observed_counts.h"
#include "runtime/conditional.h"
#include "runtime/filter.h"

/* Where nothing tells. A run that is far off so early probably has most of its way to go. */
#define UNKNOWN_PROGRESS 0.25

/* Nanoseconds for a row of a scan that is repeated to count them. */
#define RECOUNTED_ROW_COST 100.0

typedef struct Surveyor
{
	const Alarm *alarm;
	Observations *observations;
	Survey result;
	int processes; /* that share the partial nodes here */
} Surveyor;

typedef struct Subtree
{
	ObservedSet set;
	double progress; /* the share of all its rows that this process has seen */
	double share;    /* what that will be at the end */
} Subtree;

static Subtree survey_node(Surveyor *surveyor, PlanState *node);

static double
position_in_heap(const ScanState *scan)
{
	const HeapScanDescData *heap = (HeapScanDesc) scan->ss_currentScanDesc;

	if (!IsA(scan, SeqScanState) || heap == NULL ||
	    scan->ss_currentRelation->rd_tableam != GetHeapamTableAmRoutine() ||
	    heap->rs_nblocks == 0 || !BlockNumberIsValid(heap->rs_cblock))
		return UNKNOWN_PROGRESS;

	const ParallelBlockTableScanDescData *shared =
	    (ParallelBlockTableScanDesc) heap->rs_base.rs_parallel;
	double first = shared != NULL ? shared->phs_startblock : heap->rs_startblock;
	double blocks = heap->rs_cblock - first + (heap->rs_cblock < first ? heap->rs_nblocks : 0);

	return (blocks + 1) / heap->rs_nblocks;
}

/* A second instance of the node must share nothing with the first, and be cheap next to the run. */
static bool
can_recount(const PlanState *scan, double work)
{
	bool is_plain = IsA(scan, SeqScanState) || IsA(scan, IndexScanState) ||
	                IsA(scan, IndexOnlyScanState) ||
	                (IsA(scan, BitmapHeapScanState) && !scan->plan->parallel_aware &&
	                 outerPlanState(scan)->subPlan == NIL);

	return is_plain && scan->subPlan == NIL && scan->initPlan == NIL &&
	       bms_is_empty(scan->plan->extParam) &&
	       scan->plan->total_cost * NANOSECONDS_PER_COST_UNIT <= work;
}

/* Returns -1 if there are more than "most". */
static double
recount(const PlanState *scan, double most)
{
	EState *estate = scan->state;
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);
	int jit_flags = estate->es_jit_flags;
	int64 rows = 0;

	estate->es_jit_flags = 0;

	PlanState *twin = ExecInitNode(scan->plan, estate, 0);

	estate->es_jit_flags = jit_flags;
	for (; (double) rows <= most; rows++)
	{
		const TupleTableSlot *row = ExecProcNode(twin);

		if (TupIsNull(row))
			break;
	}
	ExecEndNode(twin);
	MemoryContextSwitchTo(caller);
	return (double) rows <= most ? (double) rows : -1;
}

static Subtree
survey_scan(const Surveyor *surveyor, PlanState *scan)
{
	const WatchedInput *input = watched_input(surveyor->alarm->watch, scan);
	Index relid = ((Scan *) scan->plan)->scanrelid;
	Subtree result = {.set.tables = relid > 0 ? table_mark(exec_rt_fetch(relid, scan->state)) : 0,
	                  .share = scan->plan->parallel_aware ? 1.0 / surveyor->processes : 1};
	double work = surveyor->alarm->work;

	result.progress = position_in_heap((ScanState *) scan) * result.share;

	/* The rows that a runtime filter let through say nothing of how far the scan has come. */
	if (runtime_filter_rows_removed(scan) > 0)
		return result;
	if (input != NULL && input->rows > 0 && !input->is_done && can_recount(scan, work))
	{
		double most = (double) input->rows + work / RECOUNTED_ROW_COST;
		double total = recount(scan, most);

		result.progress = total > 0 ? (double) input->rows / total
		                  : IsA(scan, SeqScanState)
		                      ? result.progress
		                      : (double) input->rows / most * UNKNOWN_PROGRESS;
	}
	return result;
}

/* The tables of a part that runs many times, and so has no counts of use. */
static bool
collect_tables(PlanState *node, TableMarks *tables)
{
	ListCell *cell;

	check_stack_depth();
	if (node == NULL)
		return false;
	if (IsA(node, SubqueryScanState))
		return collect_tables(((SubqueryScanState *) node)->subplan, tables);
	if (nodeTag(node->plan) >= T_SeqScan && nodeTag(node->plan) <= T_CustomScan &&
	    ((Scan *) node->plan)->scanrelid > 0)
		*tables |= table_mark(exec_rt_fetch(((Scan *) node->plan)->scanrelid, node->state));
	else if (IsA(node, CustomScanState))
		foreach (cell, ((CustomScanState *) node)->custom_ps)
			collect_tables(lfirst(cell), tables);
	else if (IsA(node, NestLoopState))
		return collect_tables(outerPlanState(node), tables) ||
		       collect_tables(innerPlanState(node), tables);
	else
		foreach (cell, single_run_inputs(node))
			collect_tables(lfirst(cell), tables);
	return false;
}

static bool
is_join(const PlanState *node)
{
	return IsA(node, NestLoopState) || IsA(node, HashJoinState) || IsA(node, MergeJoinState);
}

static bool
keeps_rows(const PlanState *node)
{
	switch (nodeTag(node))
	{
		case T_AppendState:
		case T_GatherMergeState:
		case T_GatherState:
		case T_HashState:
		case T_IncrementalSortState:
		case T_MaterialState:
		case T_MergeAppendState:
		case T_ResultState:
		case T_SortState:
			return true;
		default:
			return is_join(node) || is_conditional_build(node);
	}
}

static int
processes_below(const PlanState *node, int otherwise)
{
	if (IsA(node, GatherState))
		return ((const GatherState *) node)->nworkers_launched + 1;
	if (IsA(node, GatherMergeState))
		return ((const GatherMergeState *) node)->nworkers_launched + 1;
	return otherwise;
}

/* How far a node has come, given how far the input that drives it has. */
static void
derive_progress(const Surveyor *surveyor, const PlanState *node, Subtree *result)
{
	if (IsA(node, GatherState) || IsA(node, GatherMergeState))
	{
		result->progress /= result->share;
		result->share = 1;
	}
	else if (IsA(node, AppendState) && node->plan->parallel_aware)
	{
		result->share = 1.0 / surveyor->processes;
		result->progress = UNKNOWN_PROGRESS * result->share;
	}
	else if (IsA(node, AppendState))
	{
		const AppendState *append = (const AppendState *) node;

		result->progress = (Max(append->as_whichplan, 0) * result->share + result->progress) /
		                   Max(append->as_nplans, 1);
	}
	else if (IsA(node, SortState) || !(keeps_rows(node) || IsA(node, SubqueryScanState)))
		result->progress = UNKNOWN_PROGRESS * result->share;
}

static Subtree
survey_inputs(Surveyor *surveyor, PlanState *node, List *inputs)
{
	Subtree result = {.progress = UNKNOWN_PROGRESS, .share = 1};
	int driver = IsA(node, AppendState) ? Max(((AppendState *) node)->as_whichplan, 0) : 0;
	int processes = surveyor->processes;
	ListCell *cell;

	surveyor->processes = processes_below(node, processes);
	foreach (cell, inputs)
	{
		Subtree input = survey_node(surveyor, lfirst(cell));

		result.set.tables |= input.set.tables;
		result.set.reshaped |= input.set.reshaped;
		if (foreach_current_index(cell) == driver)
		{
			result.progress = input.progress;
			result.share = input.share;
		}
	}
	surveyor->processes = processes;
	if (IsA(node, NestLoopState) && list_length(inputs) == 1)
		collect_tables(innerPlanState(node), &result.set.tables);
	if (!keeps_rows(node))
		result.set.reshaped = result.set.tables;
	derive_progress(surveyor, node, &result);
	return result;
}

static Subtree
survey_node(Surveyor *surveyor, PlanState *node)
{
	const WatchedInput *input = watched_input(surveyor->alarm->watch, node);
	const WatchedInput *culprit = surveyor->alarm->input;
	List *inputs = single_run_inputs(node);
	bool is_scan =
	    inputs == NIL && nodeTag(node->plan) >= T_SeqScan && nodeTag(node->plan) <= T_CustomScan;
	ListCell *cell;

	check_stack_depth();
	foreach (cell, node->initPlan)
		survey_node(surveyor, ((SubPlanState *) lfirst(cell))->planstate);

	Subtree result = is_scan ? survey_scan(surveyor, node) : survey_inputs(surveyor, node, inputs);

	if (input != NULL && input->role != INPUT_LOOP_INNER && input->rows > 0)
	{
		if (input->is_done)
			result.progress = result.share;
		if (result.set.tables != 0 && result.progress > 0)
			surveyor->result.has_news |= observations_add(surveyor->observations, result.set,
			                                              (double) input->rows / result.progress);
	}
	if (culprit->role == INPUT_LOOP_INNER ? culprit->node == innerPlanState(node)
	                                      : culprit->node == node)
	{
		surveyor->result.progress = result.progress / result.share;
		surveyor->result.culprit = result.set.tables;
	}
	return result;
}

Survey
survey_plan(PlanState *top, const Alarm *alarm, Observations *observations)
{
	Surveyor surveyor = {.alarm = alarm, .observations = observations, .processes = 1};

	survey_node(&surveyor, top);
	return surveyor.result;
}
