/*
 * The inner side of a nested loop that probes an index until a hash table would have been cheaper,
 * and then builds one. It thus costs at most about twice the better of the two.
 *
 * For any outer row both branches return the table's rows that pass its filters and the same join
 * clauses, so the change can come between any two outer rows, whatever the kind of join. For the
 * same reason parallel workers need not agree: each outer row is one process's, which has the
 * whole table either way.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "common/hashfn.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "runtime/conditional.h"

typedef struct HashedRow
{
	struct HashedRow *next;
	uint32 hash;
	MinimalTuple tuple;
} HashedRow;

typedef struct ProbeKey
{
	int column;
	Oid collation;
	FmgrInfo inner_hash;
	FmgrInfo outer_hash;
	ExprState *outer_value;
} ProbeKey;

typedef struct ProbeState
{
	CustomScanState base;
	PlanState *probe;
	PlanState *scan; /* started only when it is needed, unless others walk the plan */
	int flags;
	int64 probes_left;
	bool needs_start;
	bool has_probed;
	bool has_hashed;
	bool is_too_large;

	int nkeys;
	ProbeKey *keys;
	ExprState *clauses;
	TupleTableSlot *slot;
	MemoryContext table_memory;
	HashedRow **buckets; /* NULL while it probes */
	uint32 bucket_mask;
	uint32 wanted_hash;
	HashedRow *candidate;
} ProbeState;

static CustomScan *
plan_of(const ProbeState *state)
{
	return (CustomScan *) state->base.ss.ps.plan;
}

static void *
private_of(const ProbeState *state, ProbePrivate item)
{
	return list_nth(plan_of(state)->custom_private, (int) item);
}

static void
start_scan(ProbeState *state)
{
	state->scan =
	    ExecInitNode(lsecond(plan_of(state)->custom_plans), state->base.ss.ps.state, state->flags);
	state->base.custom_ps = lappend(state->base.custom_ps, state->scan);
}

static void
begin_probe(CustomScanState *node, EState *estate, int flags)
{
	ProbeState *state = (ProbeState *) node;

	conditional_begin(node);
	state->flags = flags;
	state->probes_left = intVal(private_of(state, PROBE_MOST_PROBES));
	state->needs_start = true;
	state->probe = ExecInitNode(linitial(plan_of(state)->custom_plans), estate, flags);
	node->custom_ps = list_make1(state->probe);

	/* Leader and workers must agree on the nodes that they count rows for. */
	if (estate->es_instrument != 0 || (flags & EXEC_FLAG_EXPLAIN_ONLY) != 0 ||
	    estate->es_plannedstmt->parallelModeNeeded)
		start_scan(state);
}

static void
prepare_hashing(ProbeState *state)
{
	PlanState *node = &state->base.ss.ps;
	List *outer_keys = linitial(plan_of(state)->custom_exprs);

	if (state->scan == NULL)
		start_scan(state);
	state->slot =
	    ExecInitExtraTupleSlot(node->state, ExecGetResultType(state->scan), &TTSOpsMinimalTuple);
	node->scanops = &TTSOpsMinimalTuple;
	state->clauses = ExecInitQual(lsecond(plan_of(state)->custom_exprs), node);
	state->nkeys = list_length(outer_keys);
	state->keys = palloc(sizeof(ProbeKey) * state->nkeys);
	for (int i = 0; i < state->nkeys; i++)
	{
		ProbeKey *key = &state->keys[i];

		key->column = list_nth_int(private_of(state, PROBE_KEY_COLUMNS), i);
		key->collation = list_nth_oid(private_of(state, PROBE_COLLATIONS), i);
		fmgr_info(list_nth_oid(private_of(state, PROBE_INNER_HASHES), i), &key->inner_hash);
		fmgr_info(list_nth_oid(private_of(state, PROBE_OUTER_HASHES), i), &key->outer_hash);
		key->outer_value = ExecInitExpr(list_nth(outer_keys, i), node);
	}
	/* NOLINTNEXTLINE(bugprone-implicit-widening-of-multiplication-result) */
	state->table_memory = GenerationContextCreate(CurrentMemoryContext, "pg_cbo conditional join",
	                                              ALLOCSET_DEFAULT_MINSIZE,
	                                              ALLOCSET_DEFAULT_INITSIZE, (Size) 64 * 1024);
}

/* Of an inner row, or of the outer row if that is NULL. False for a null key, which joins nothing.
 */
static bool
hash_keys(ProbeState *state, TupleTableSlot *inner, uint32 *hash)
{
	ExprContext *context = state->base.ss.ps.ps_ExprContext;
	bool is_null = false;

	ResetExprContext(context);

	MemoryContext caller = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);

	*hash = 0;
	for (int i = 0; i < state->nkeys && !is_null; i++)
	{
		ProbeKey *key = &state->keys[i];
		Datum value = inner != NULL ? slot_getattr(inner, key->column, &is_null)
		                            : ExecEvalExpr(key->outer_value, context, &is_null);
		FmgrInfo *function = inner != NULL ? &key->inner_hash : &key->outer_hash;

		if (!is_null)
			*hash = hash_combine(
			    *hash, DatumGetUInt32(FunctionCall1Coll(function, key->collation, value)));
	}
	MemoryContextSwitchTo(caller);
	return !is_null;
}

static void
link_rows(ProbeState *state, HashedRow *rows, uint32 count)
{
	uint32 nbuckets = pg_nextpower2_32(Max(count, 1));

	state->bucket_mask = nbuckets - 1;
	state->buckets = (HashedRow **) MemoryContextAllocExtended(
	    state->table_memory, sizeof(HashedRow *) * nbuckets, MCXT_ALLOC_ZERO | MCXT_ALLOC_HUGE);
	while (rows != NULL)
	{
		HashedRow *row = rows;

		rows = row->next;
		row->next = state->buckets[row->hash & state->bucket_mask];
		state->buckets[row->hash & state->bucket_mask] = row;
	}
}

/* Returns false if the rows are too many. */
static bool
fill_table(ProbeState *state)
{
	Size limit = conditional_memory_limit();
	HashedRow *rows = NULL;
	uint32 count = 0;
	uint32 hash;

	for (TupleTableSlot *slot; slot = ExecProcNode(state->scan), !TupIsNull(slot);)
	{
		if (!hash_keys(state, slot, &hash))
			continue;

		MemoryContext caller = MemoryContextSwitchTo(state->table_memory);
		HashedRow *row = palloc(sizeof(HashedRow));

		*row = (HashedRow){rows, hash, ExecCopySlotMinimalTuple(slot)};
		rows = row;
		MemoryContextSwitchTo(caller);
		if (++count == PG_INT32_MAX ||
		    state->table_memory->mem_allocated + count * sizeof(HashedRow *) > limit)
			return false;
	}
	link_rows(state, rows, count);
	return true;
}

static void
drop_table(ProbeState *state)
{
	ExecClearTuple(state->slot);
	MemoryContextReset(state->table_memory);
	state->buckets = NULL;
	state->candidate = NULL;
}

static void
try_hashing(ProbeState *state)
{
	EState *estate = state->base.ss.ps.state;

	/* The recheck of a locked row sees one row of each table, and another the next time. */
	if (estate->es_epq_active != NULL || state->is_too_large)
		return;

	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);

	if (state->keys == NULL)
		prepare_hashing(state);
	else
		ExecReScan(state->scan);
	state->is_too_large = !fill_table(state);
	state->has_hashed |= !state->is_too_large;
	if (state->is_too_large)
		drop_table(state);
	MemoryContextSwitchTo(caller);
}

static void
start_outer_row(ProbeState *state)
{
	state->needs_start = false;
	if (state->buckets == NULL && state->probes_left-- == 0)
		try_hashing(state);
	if (state->buckets == NULL)
		state->has_probed = true;
	else if (hash_keys(state, NULL, &state->wanted_hash))
		state->candidate = state->buckets[state->wanted_hash & state->bucket_mask];
	else
		state->candidate = NULL;
}

static TupleTableSlot *
next_row(CustomScanState *node)
{
	ProbeState *state = (ProbeState *) node;
	ExprContext *context = node->ss.ps.ps_ExprContext;

	if (state->needs_start)
		start_outer_row(state);
	if (state->buckets == NULL)
		return ExecProcNode(state->probe);
	while (state->candidate != NULL)
	{
		const HashedRow *row = state->candidate;

		CHECK_FOR_INTERRUPTS();
		state->candidate = row->next;
		if (row->hash != state->wanted_hash)
			continue;
		context->ecxt_scantuple = ExecStoreMinimalTuple(row->tuple, state->slot, false);
		if (ExecQualAndReset(state->clauses, context))
			return state->slot;
	}
	return NULL;
}

static void
rescan_probe(CustomScanState *node)
{
	ProbeState *state = (ProbeState *) node;
	Bitmapset *changed = node->ss.ps.chgParam;
	const Plan *scan = lsecond(plan_of(state)->custom_plans);

	/* The table's own filters read a value of an enclosing query, which has changed. */
	if (scan->allParam != NULL && bms_overlap(changed, scan->allParam))
	{
		if (state->scan != NULL)
			UpdateChangedParamSet(state->scan, changed);
		if (state->buckets != NULL)
			drop_table(state);
		state->probes_left = intVal(private_of(state, PROBE_MOST_PROBES));
	}
	state->needs_start = true;
	if (state->buckets != NULL)
		return;

	/* This node's set is about to be freed, and handing it over saves a copy for each probe. */
	state->probe->chgParam = bms_join(state->probe->chgParam, changed);
	node->ss.ps.chgParam = NULL;
	ExecReScan(state->probe);
}

static void
end_probe(CustomScanState *node)
{
	ProbeState *state = (ProbeState *) node;

	ExecEndNode(state->probe);
	ExecEndNode(state->scan);
	if (state->table_memory != NULL)
		drop_table(state);
}

Branches
conditional_probe_branches(const CustomScanState *node)
{
	const ProbeState *state = (const ProbeState *) node;
	Branches branches = {.choices = "index nested loop, in-memory hash"};

	/* Workers share the counts of their nodes, and nothing else. */
	bool has_scanned = state->scan != NULL && state->scan->instrument != NULL &&
	                   state->scan->instrument->nloops > 0;

	if (state->is_too_large)
		branches.taken = "index nested loop, since the table exceeds cbo.smalltable_size";
	else if (state->has_hashed || has_scanned)
		branches.taken = "in-memory hash";
	else if (state->has_probed ||
	         (state->probe->instrument != NULL && state->probe->instrument->nloops > 0))
		branches.taken = "index nested loop";
	return branches;
}

static const CustomExecMethods probe_methods = {.CustomName = "Conditional Probe",
                                                .BeginCustomScan = begin_probe,
                                                .ExecCustomScan = next_row,
                                                .EndCustomScan = end_probe,
                                                .ReScanCustomScan = rescan_probe,
                                                .ExplainCustomScan = conditional_explain};

static Node *
create_state(CustomScan *plan)
{
	ProbeState *state = (ProbeState *) newNode(sizeof(ProbeState), T_CustomScanState);

	state->base.methods = &probe_methods;
	return (Node *) state;
}

const CustomScanMethods conditional_probe_methods = {"Conditional Probe", create_state};
