/* Brings a plan that was left in mid-run to a state in which the executor can end it. */
#include "postgres.h"

#include "executor/execParallel.h"
#include "executor/hashjoin.h"
#include "nodes/nodeFuncs.h"
#include "postmaster/bgworker.h"

#include "compat.h"
#include "reexecution/stop.h"

/* The server has no way for a process to leave a shared hash table before it is complete. */
static bool
builds_shared_table(PlanState *node, void *context)
{
	HashJoinTable table = IsA(node, HashJoinState) ? ((HashJoinState *) node)->hj_HashTable : NULL;

	if (table != NULL && table->parallel_state != NULL &&
	    BarrierPhase(&table->parallel_state->build_barrier) < COMPAT_HASH_BUILD_FINISHED)
		return true;
	return planstate_tree_walker(node, builds_shared_table, context);
}

bool
plan_can_be_abandoned(PlanState *top)
{
	return !builds_shared_table(top, NULL);
}

/*
 * A worker would notice only on its next row that nobody listens, and one that aggregates has none
 * until the end. So they are ended as for a cancelled query.
 */
static void
end_workers(const ParallelExecutorInfo *parallel)
{
	if (parallel == NULL)
		return;
	for (int i = 0; i < parallel->pcxt->nworkers_launched; i++)
	{
		ParallelWorkerInfo *worker = &parallel->pcxt->worker[i];
		shm_mq_handle *errors = worker->error_mqh;

		if (errors == NULL)
			continue;
		TerminateBackgroundWorker(worker->bgwhandle);
		worker->error_mqh = NULL;
		shm_mq_detach(errors);
	}
}

static void
wait_for_workers(const ParallelExecutorInfo *parallel)
{
	for (int i = 0; parallel != NULL && i < parallel->pcxt->nworkers_launched; i++)
		if (parallel->pcxt->worker[i].bgwhandle != NULL)
			WaitForBackgroundWorkerShutdown(parallel->pcxt->worker[i].bgwhandle);
}

static const ParallelExecutorInfo *
workers_of(const PlanState *node)
{
	if (IsA(node, GatherState))
		return ((const GatherState *) node)->pei;
	return IsA(node, GatherMergeState) ? ((const GatherMergeState *) node)->pei : NULL;
}

static bool
abandon_node(PlanState *node, void *top)
{
	/* The top node returns as usual. The others' clocks were never stopped. */
	if (node != top && node->instrument != NULL)
		INSTR_TIME_SET_ZERO(node->instrument->starttime);
	end_workers(workers_of(node));
	wait_for_workers(workers_of(node));
	return planstate_tree_walker(node, abandon_node, top);
}

void
plan_abandon(PlanState *top)
{
	top->state->es_query_dsa = NULL;
	abandon_node(top, top);
}
