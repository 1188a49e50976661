/*
 * Governs the memory of hash joins while they run.
 *
 * The executor sizes a hash table by the server's setting, just before it reads the first row for
 * it. Where the threshold of map joins or a better prediction says otherwise, the still empty table
 * is exchanged for one of the right shape. The number of batches never changes a join's result.
 *
 * The executor also keeps every table until the query ends, so a join of partitions would hold as
 * much as the join of whole tables. Each partition's memory is freed when the next one starts.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "executor/hashjoin.h"
#include "executor/nodeAgg.h"
#include "executor/nodeHash.h"
#include "executor/nodeHashjoin.h"
#include "executor/nodeSort.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/rel.h"

#include "compat.h"
#include "hints/plans.h"
#include "runtime/build_size.h"
#include "runtime/first_call.h"
#include "runtime/join_memory.h"
#include "runtime/map_join.h"
#include "runtime/scope.h"
#include "stats/stats.h"

typedef struct SizedJoin
{
	HashJoinState *join;
	FirstCall *first_row;
	MemoryContextCallback on_table_freed;
} SizedJoin;

typedef struct Bucket
{
	PlanState *state;
	PlanState **running; /* the bucket of the same Append that started last */
} Bucket;

static ExecutorStart_hook_type next_executor_start;

/*
 * A worker's plan has no Gather to tell how many workers there are. The leader leaves the number in
 * a field that only shared tables use; a cached plan gets the same value each time.
 */
static void
note_copies(const HashJoinState *join, int processes)
{
	Hash *hash = (Hash *) innerPlanState(join)->plan;

	if (!hash->plan.parallel_aware && processes > 1)
		hash->rows_total = processes;
}

int
hash_table_copies(const HashJoinState *join)
{
	const Hash *hash = (const Hash *) innerPlanState(join)->plan;

	return hash->plan.parallel_aware ? 1 : (int) Max(hash->rows_total, 1);
}

static HashJoinTable
create_table(HashJoinState *join, double memory)
{
	double multiplier = hash_mem_multiplier;
	HashJoinTable volatile table;

	hash_mem_multiplier = hash_multiplier_for(memory);
	PG_TRY();
	{
		table = compat_create_hash_table(join);
	}
	PG_FINALLY();
	{
		hash_mem_multiplier = multiplier;
	}
	PG_END_TRY();
	return table;
}

static void
size_again_next_time(void *context)
{
	first_call_rearm(((SizedJoin *) context)->first_row);
}

double
hash_table_memory(const HashJoinState *join)
{
	double memory = map_join_memory(hash_table_copies(join));

	return hash_join_is_hinted(join->js.ps.plan) ? Max(memory, (double) get_hash_memory_limit())
	                                             : memory;
}

static void
resize_table(void *context)
{
	SizedJoin *sized = context;
	HashJoinTable table = sized->join->hj_HashTable;
	double memory = hash_table_memory(sized->join);
	double bytes = hash_table_bytes(sized->join, hash_table_rows(sized->join));

	if (table == NULL || table->totalTuples > 0)
		return;
	if (map_join_is_tuned() || (table->nbatch > 1 && bytes <= memory))
	{
		/* If it fits after all, there must be one batch whatever PostgreSQL's prediction is. */
		HashJoinTable other =
		    create_table(sized->join, bytes <= memory ? (double) (SIZE_MAX / 2) : memory);
		HashJoinTableData unused = *table;

		*table = *other;
		*other = unused;
		ExecHashTableDestroy(other);
		if (bytes <= memory)
			table->spaceAllowed = (Size) memory;
	}
	sized->on_table_freed = (MemoryContextCallback){size_again_next_time, sized, NULL};
	MemoryContextRegisterResetCallback(table->hashCxt, &sized->on_table_freed);
}

static bool
would_be_batched(const HashJoinState *join)
{
	size_t allowed;
	int nbuckets;
	int nbatch;
	int nskewed;

	ExecChooseHashTableSize(hash_table_rows(join),
	                        outerPlan(innerPlanState(join)->plan)->plan_width, true, false, 0,
	                        &allowed, &nbuckets, &nbatch, &nskewed);
	return nbatch > 1;
}

static void
govern_join(HashJoinState *join)
{
	if (join->js.ps.plan->parallel_aware || !(map_join_is_tuned() || would_be_batched(join)))
		return;

	SizedJoin *sized = palloc0(sizeof(SizedJoin));

	sized->join = join;
	sized->first_row = before_first_call(outerPlanState(innerPlanState(join)), resize_table, sized);
}

/* A node that is told its input has changed drops what it holds, and reads the input no sooner. */
static void
mark_changed(PlanState *input)
{
	int unused_parameter = list_length(input->state->es_plannedstmt->paramExecTypes);

	input->chgParam = bms_add_member(input->chgParam, unused_parameter);
}

static bool
holds_private_memory(const PlanState *state)
{
	if (IsA(state, HashJoinState))
		return !state->plan->parallel_aware;
	if (IsA(state, AggState))
		return ((const AggState *) state)->aggstrategy == AGG_HASHED;

	/* EXPLAIN ANALYZE reads a sort's figures from its memory. */
	return IsA(state, SortState) && state->instrument == NULL;
}

/* Unlike a Materialize, say, which goes on reading its input where it left off. */
static bool
starts_afresh_on_rescan(const PlanState *state)
{
	return IsA(state, HashJoinState) || IsA(state, HashState) || IsA(state, MergeJoinState) ||
	       IsA(state, NestLoopState) || IsA(state, AggState) || IsA(state, SortState) ||
	       IsA(state, ResultState);
}

static void
free_memory(PlanState *state)
{
	check_stack_depth();
	if (state == NULL || !starts_afresh_on_rescan(state))
		return;
	free_memory(outerPlanState(state));
	free_memory(innerPlanState(state));
	if (!holds_private_memory(state))
		return;
	mark_changed(outerPlanState(state));
	if (IsA(state, AggState))
		ExecReScanAgg((AggState *) state);
	else if (IsA(state, SortState))
		ExecReScanSort((SortState *) state);
	else
	{
		mark_changed(innerPlanState(state));
		ExecReScanHashJoin((HashJoinState *) state);
	}
}

/* An Append that runs forward reads a member again only after a rescan, which rebuilds it. */
static void
start_bucket(void *context)
{
	Bucket *bucket = context;

	free_memory(*bucket->running);
	*bucket->running = bucket->state;
}

static bool
groups_a_partition(const PlanState *state)
{
	if (!IsA(state, AggState))
		return false;
	while (outerPlanState(state) != NULL)
		state = outerPlanState(state);
	if (!IsA(state, SeqScanState) && !IsA(state, IndexScanState) && !IsA(state, IndexOnlyScanState))
		return false;
	return ((const ScanState *) state)->ss_currentRelation->rd_rel->relispartition;
}

static void
govern_buckets(AppendState *append)
{
	const Append *plan = (const Append *) append->ps.plan;

	if (append->as_nplans < 2 || append->as_nasyncplans > 0 ||
	    (append->ps.state->es_top_eflags & (EXEC_FLAG_BACKWARD | EXEC_FLAG_EXPLAIN_ONLY)) != 0 ||
	    (bms_membership(plan->apprelids) != BMS_MULTIPLE &&
	     !groups_a_partition(append->appendplans[0])))
		return;

	PlanState **running = palloc0(sizeof(PlanState *));

	for (int i = 0; i < append->as_nplans; i++)
	{
		Bucket *bucket = palloc(sizeof(Bucket));

		*bucket = (Bucket){append->appendplans[i], running};
		before_first_call(bucket->state, start_bucket, bucket);
	}
}

static bool
govern_node(PlanState *state, void *context)
{
	int processes = *(const int *) context;

	if (IsA(state, GatherState))
		processes = ((const Gather *) state->plan)->num_workers + parallel_leader_participation;
	else if (IsA(state, GatherMergeState))
		processes =
		    ((const GatherMerge *) state->plan)->num_workers + parallel_leader_participation;
	else if (IsA(state, AppendState))
		govern_buckets((AppendState *) state);
	else if (IsA(state, HashJoinState))
	{
		note_copies((HashJoinState *) state, processes);
		govern_join((HashJoinState *) state);
	}
	return planstate_tree_walker(state, govern_node, &processes);
}

static void
on_executor_start(QueryDesc *query, int flags)
{
	next_executor_start(query, flags);
	if (!runtime_governs_plan(query->plannedstmt) || !stats_available())
		return;

	MemoryContext caller = MemoryContextSwitchTo(query->estate->es_query_cxt);
	int processes = 1;

	govern_node(query->planstate, &processes);
	MemoryContextSwitchTo(caller);
}

void
join_memory_init(void)
{
	next_executor_start = ExecutorStart_hook ? ExecutorStart_hook : standard_ExecutorStart;
	ExecutorStart_hook = on_executor_start;
}
