/*
 * The build side of a hash join that is planned in batches, and may turn out to need none.
 *
 * The server can split a hash table that grows too large, but never joins the batches of one that
 * stays small: it writes the probe side to files all the same. This node reads ahead, and if the
 * rows end within cbo.smalltable_size it makes the table, which is still empty, one of one batch.
 * Any number of batches gives the same result, and each process has a table of its own.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "executor/executor.h"
#include "executor/hashjoin.h"
#include "executor/nodeHash.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"

#include "runtime/conditional.h"

typedef struct BuildState
{
	CustomScanState base;
	PlanState *input;
	HashState *hash; /* NULL in the recheck of a locked row */
	bool has_chosen;
	bool is_input_done;
	List *read_ahead; /* MinimalTuples */
	int next;
	TupleTableSlot *slot;
	const char *branch;
} BuildState;

bool conditional_builds_await_link = false;

static void
begin_build(CustomScanState *node, EState *estate, int flags)
{
	BuildState *state = (BuildState *) node;

	conditional_begin(node);
	state->input =
	    ExecInitNode(linitial(((CustomScan *) node->ss.ps.plan)->custom_plans), estate, flags);
	state->slot =
	    ExecInitExtraTupleSlot(estate, ExecGetResultType(state->input), &TTSOpsMinimalTuple);
	node->custom_ps = list_make1(state->input);
	conditional_builds_await_link = true;
}

static bool
link_builds(PlanState *node, void *context)
{
	if (IsA(node, HashState) && is_conditional_build(outerPlanState(node)))
		((BuildState *) outerPlanState(node))->hash = (HashState *) node;
	return planstate_tree_walker(node, link_builds, context);
}

void
conditional_builds_link(PlanState *top)
{
	link_builds(top, NULL);
}

static void
read_ahead(BuildState *state, Size limit)
{
	for (Size bytes = 0; bytes <= limit;)
	{
		TupleTableSlot *slot = ExecProcNode(state->input);

		if (TupIsNull(slot))
		{
			state->is_input_done = true;
			return;
		}

		MemoryContext caller = MemoryContextSwitchTo(state->base.ss.ps.state->es_query_cxt);
		MinimalTuple row = ExecCopySlotMinimalTuple(slot);

		state->read_ahead = lappend(state->read_ahead, row);
		MemoryContextSwitchTo(caller);
		bytes += HJTUPLE_OVERHEAD + MAXALIGN(row->t_len) + sizeof(HashJoinTuple);
	}
}

static void
choose_branch(BuildState *state)
{
	HashJoinTable table = state->hash != NULL ? state->hash->hashtable : NULL;

	state->has_chosen = true;
	if (table == NULL || table->parallel_state != NULL || table->totalTuples > 0)
		return;
	if (table->nbatch > 1)
		read_ahead(state, Min(conditional_memory_limit(), table->spaceAllowed));
	if (state->is_input_done)
	{
		table->nbatch = table->nbatch_original = table->nbatch_outstart = 1;

		/* A table of one batch is kept for rescans, and these buckets would not be. */
		table->skewEnabled = false;
		table->nSkewBuckets = 0;
	}
	state->branch = table->nbatch == 1 ? "in-memory hash" : "shuffle";
}

static TupleTableSlot *
next_row(CustomScanState *node)
{
	BuildState *state = (BuildState *) node;

	if (!state->has_chosen)
		choose_branch(state);
	if (state->next < list_length(state->read_ahead))
		return ExecStoreMinimalTuple(list_nth(state->read_ahead, state->next++), state->slot, true);
	return state->is_input_done ? NULL : ExecProcNode(state->input);
}

static void
forget_rows(BuildState *state)
{
	ExecClearTuple(state->slot);
	while (state->next < list_length(state->read_ahead))
		pfree(list_nth(state->read_ahead, state->next++));
	list_free(state->read_ahead);
	state->read_ahead = NIL;
	state->next = 0;
}

static void
rescan_build(CustomScanState *node)
{
	BuildState *state = (BuildState *) node;

	forget_rows(state);
	state->has_chosen = false;
	state->is_input_done = false;
	if (node->ss.ps.chgParam != NULL)
		UpdateChangedParamSet(state->input, node->ss.ps.chgParam);
	if (state->input->chgParam == NULL)
		ExecReScan(state->input);
}

static void
end_build(CustomScanState *node)
{
	forget_rows((BuildState *) node);
	ExecEndNode(((BuildState *) node)->input);
}

Branches
conditional_build_branches(const CustomScanState *node)
{
	return (Branches){"in-memory hash, shuffle", ((const BuildState *) node)->branch};
}

static const CustomExecMethods build_methods = {.CustomName = "Conditional Build",
                                                .BeginCustomScan = begin_build,
                                                .ExecCustomScan = next_row,
                                                .EndCustomScan = end_build,
                                                .ReScanCustomScan = rescan_build,
                                                .ExplainCustomScan = conditional_explain};

static Node *
create_state(CustomScan *plan)
{
	BuildState *state = (BuildState *) newNode(sizeof(BuildState), T_CustomScanState);

	state->base.methods = &build_methods;
	return (Node *) state;
}

const CustomScanMethods conditional_build_methods = {"Conditional Build", create_state};
