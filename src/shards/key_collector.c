/* The plan node that notes the keys of a hash join's build side, for foreign scans to send. */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/extensible.h"
#include "nodes/makefuncs.h"
#include "port/pg_bitutils.h"
#include "utils/array.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "settings.h"
#include "shards/key_collector.h"
#include "shards/key_types.h"
#include "stats/value_type.h"

#define NODE_NAME "Shard Keys"

/* Wide keys reach the limit sooner: each counts once for every this many bytes. */
#define BYTES_PER_KEY 64

#define FIRST_SLOTS 64

/* An element of custom_private is a list of these, for the key at its place in custom_exprs. */
enum KeyFact
{
	FACT_PROBE_TYPE,
	FACT_BUILD_TYPE,
	FACT_PARAMETER,
	FACT_LIMIT
};

typedef struct KeySet
{
	ExprState *key;
	Oid probe_type;
	Oid build_type;
	ParamExecData *parameter;
	int64 limit;
	int16 length; /* of the type that is sent */
	bool by_value;
	char alignment;

	int64 weight; /* over the limit once the set has been given up */
	int count;
	Datum *values;
	int nslots;
	int *slots; /* an open hash table of positions in values, counted from 1 */
} KeySet;

typedef struct Collector
{
	CustomScanState scan;
	List *sets;
	bool has_ended;
} Collector;

static int *
slot_of(const KeySet *set, Datum value)
{
	uint32 at = datum_image_hash(value, set->by_value, set->length) & (set->nslots - 1);

	while (set->slots[at] != 0 &&
	       !datum_image_eq(set->values[set->slots[at] - 1], value, set->by_value, set->length))
		at = (at + 1) & (set->nslots - 1);
	return &set->slots[at];
}

static void
grow(KeySet *set)
{
	pfree(set->slots);
	set->nslots *= 2;
	set->slots = palloc0(set->nslots * sizeof(int));
	set->values = repalloc(set->values, set->nslots / 2 * sizeof(Datum));
	for (int i = 0; i < set->count; i++)
		*slot_of(set, set->values[i]) = i + 1;
}

/* Runs in the row's memory. */
static void
add_key(KeySet *set, ExprContext *context)
{
	bool isnull;
	Datum key = ExecEvalExpr(set->key, context, &isnull);

	if (isnull || !key_convert(set->probe_type, set->build_type, key, &key))
		return;
	if (set->length == -1)
		key = PointerGetDatum(PG_DETOAST_DATUM(key));

	int *slot = slot_of(set, key);

	if (*slot != 0)
		return;
	set->weight += 1 + (int64) (value_width(set->length, key) / BYTES_PER_KEY);
	if (set->weight > set->limit)
		return;

	MemoryContext caller = MemoryContextSwitchTo(context->ecxt_per_query_memory);

	set->values[set->count++] = datumCopy(key, set->by_value, set->length);
	*slot = set->count;
	if (set->count == set->nslots / 2)
		grow(set);
	MemoryContextSwitchTo(caller);
}

static void
publish_keys(Collector *collector)
{
	MemoryContext caller = MemoryContextSwitchTo(collector->scan.ss.ps.state->es_query_cxt);
	ListCell *cell;

	foreach (cell, collector->sets)
	{
		KeySet *set = lfirst(cell);

		set->parameter->isnull = set->weight > set->limit;
		if (!set->parameter->isnull)
			set->parameter->value = PointerGetDatum(
			    construct_array(set->values, set->count, key_sent_type(set->probe_type),
			                    set->length, set->by_value, set->alignment));
	}
	collector->has_ended = true;
	MemoryContextSwitchTo(caller);
}

static TupleTableSlot *
next_row(CustomScanState *node)
{
	ExprContext *context = node->ss.ps.ps_ExprContext;
	TupleTableSlot *row = ExecProcNode(outerPlanState(node));
	ListCell *cell;

	if (TupIsNull(row))
	{
		publish_keys((Collector *) node);
		return NULL;
	}
	ResetExprContext(context);
	context->ecxt_outertuple = row;

	MemoryContext caller = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);

	foreach (cell, ((Collector *) node)->sets)
		if (((KeySet *) lfirst(cell))->weight <= ((KeySet *) lfirst(cell))->limit)
			add_key(lfirst(cell), context);
	MemoryContextSwitchTo(caller);
	return row;
}

static KeySet *
create_set(PlanState *node, Expr *key, const List *facts)
{
	KeySet *set = palloc0(sizeof(KeySet));

	set->key = ExecInitExpr(key, node);
	set->probe_type = (Oid) list_nth_int(facts, FACT_PROBE_TYPE);
	set->build_type = (Oid) list_nth_int(facts, FACT_BUILD_TYPE);
	set->limit = list_nth_int(facts, FACT_LIMIT);
	set->parameter = &node->state->es_param_exec_vals[list_nth_int(facts, FACT_PARAMETER)];
	set->parameter->isnull = true;
	get_typlenbyvalalign(key_sent_type(set->probe_type), &set->length, &set->by_value,
	                     &set->alignment);
	set->nslots = FIRST_SLOTS;
	set->slots = palloc0(FIRST_SLOTS * sizeof(int));
	set->values = palloc(FIRST_SLOTS / 2 * sizeof(Datum));
	return set;
}

static void
begin_collector(CustomScanState *node, EState *executor, int flags)
{
	const CustomScan *plan = (const CustomScan *) node->ss.ps.plan;
	Collector *collector = (Collector *) node;
	ListCell *key;
	ListCell *facts;

	outerPlanState(node) = ExecInitNode(outerPlan(plan), executor, flags);

	/* The input's slots are returned as they are. */
	node->ss.ps.resultopsset = true;
	node->ss.ps.resultops = ExecGetResultSlotOps(outerPlanState(node), &node->ss.ps.resultopsfixed);
	forboth (key, plan->custom_exprs, facts, plan->custom_private)
	{
		collector->sets =
		    lappend(collector->sets, create_set(&node->ss.ps, lfirst(key), lfirst(facts)));
	}
}

static void
end_collector(CustomScanState *node)
{
	ExecEndNode(outerPlanState(node));
}

/* The keys so far are kept: too many do no harm. */
static void
rescan_collector(CustomScanState *node)
{
	if (outerPlanState(node)->chgParam == NULL)
		ExecReScan(outerPlanState(node));
}

static void
explain_collector(CustomScanState *node, List *ancestors, ExplainState *es)
{
	int64 sent = 0;
	int withheld = 0;
	ListCell *cell;

	if (!es->analyze || !((Collector *) node)->has_ended)
		return;
	foreach (cell, ((Collector *) node)->sets)
	{
		const KeySet *set = lfirst(cell);

		sent += set->parameter->isnull ? 0 : set->count;
		withheld += set->parameter->isnull;
	}
	ExplainPropertyInteger("Keys Sent", NULL, sent, es);
	if (withheld > 0 || es->format != EXPLAIN_FORMAT_TEXT)
		ExplainPropertyInteger("Columns Over Limit", NULL, withheld, es);
}

static const CustomExecMethods executor_methods = {.CustomName = NODE_NAME,
                                                   .BeginCustomScan = begin_collector,
                                                   .ExecCustomScan = next_row,
                                                   .EndCustomScan = end_collector,
                                                   .ReScanCustomScan = rescan_collector,
                                                   .ExplainCustomScan = explain_collector};

static Node *
create_state(CustomScan *plan)
{
	Collector *collector = palloc0(sizeof(Collector));

	NodeSetTag(collector, T_CustomScanState);
	collector->scan.methods = &executor_methods;
	return (Node *) collector;
}

static const CustomScanMethods plan_methods = {NODE_NAME, create_state};

CustomScan *
key_collector_create(Plan *input, int plan_node_id)
{
	CustomScan *collector = makeNode(CustomScan);
	Plan *plan = &collector->scan.plan;
	ListCell *cell;

	if (GetCustomScanMethods(NODE_NAME, true) == NULL)
		RegisterCustomScanMethods(&plan_methods);
	collector->methods = &plan_methods;
	*plan = (Plan){.type = T_CustomScan,
	               .startup_cost = input->startup_cost,
	               .total_cost = input->total_cost,
	               .plan_rows = input->plan_rows,
	               .plan_width = input->plan_width,
	               .plan_node_id = plan_node_id,
	               .lefttree = input,
	               .extParam = bms_copy(input->extParam),
	               .allParam = bms_copy(input->allParam)};
	foreach (cell, input->targetlist)
	{
		TargetEntry *column = lfirst(cell);
		Expr *read = (Expr *) makeVarFromTargetEntry(OUTER_VAR, column);
		Expr *returned = (Expr *) makeVarFromTargetEntry(INDEX_VAR, column);

		collector->custom_scan_tlist = lappend(collector->custom_scan_tlist,
		                                       makeTargetEntry(read, column->resno, NULL, false));
		plan->targetlist =
		    lappend(plan->targetlist, makeTargetEntry(returned, column->resno, NULL, false));
	}
	return collector;
}

void
key_collector_add(CustomScan *collector, Expr *key, Oid probe_type, Oid build_type, int parameter)
{
	collector->custom_exprs = lappend(collector->custom_exprs, copyObject(key));
	collector->custom_private =
	    lappend(collector->custom_private,
	            list_make4_int((int) probe_type, (int) build_type, parameter, cbo_shard_keys));
}

bool
is_key_collector(const Plan *plan)
{
	return IsA(plan, CustomScan) && ((const CustomScan *) plan)->methods == &plan_methods;
}
