/*
 * Puts filters into a scan's own loop, ahead of its projection and mostly of its conditions.
 *
 * They take the place of the scan's qual, which every kind of scan calls for each row. A sequential
 * scan gets a loop of its own instead, which tests a page at a time.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/tableam.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "runtime/filter_state.h"
#include "trees/plan_nodes.h"

/* A key that must be hashed is tested before conditions that cost more operators than this. */
#define OPERATORS_PER_HASH 3

static bool
row_may_match(const ScanFilter *filter, ExprContext *context)
{
	const KeySet *set = filter->set;
	int64 values[MAX_FILTER_KEYS];
	int key = 0;

	do
	{
		bool is_null;
		Datum datum = key_datum(&filter->readers[key], context->ecxt_scantuple, context, &is_null);

		if (is_null)
			return false;
		values[key] = key_value(&filter->readers[key], datum);
	} while (++key < set->nkeys);
	return key == 1 ? key_set_may_hold(set, set->kind, values, 1)
	                : key_set_may_hold(set, KEYS_BLOOM, values, key);
}

static bool
passes_filters(ScanFilter **filters, ExprContext *context)
{
	MemoryContext caller = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);

	for (; *filters != NULL; filters++)
	{
		(*filters)->tested++;
		if (!row_may_match(*filters, context))
		{
			(*filters)->removed++;
			break;
		}
	}
	MemoryContextSwitchTo(caller);
	return *filters == NULL;
}

static inline bool
passes_stage(const FilteredScan *scan, FilterStage stage, ExprContext *context)
{
	return scan->active[stage][0] == NULL || passes_filters(scan->active[stage], context);
}

static inline void
count_rows(FilteredScan *scan, int rows)
{
	if (unlikely(scan->rows_seen >= scan->next_review))
		filtered_scan_review(scan);
	scan->rows_seen += rows;
}

static Datum
evaluate_as_qual(ExprState *state, ExprContext *context, bool *is_null)
{
	FilteredScan *scan = (FilteredScan *) state;

	*is_null = false;
	count_rows(scan, 1);
	if (passes_stage(scan, STAGE_BEFORE_QUALS, context))
	{
		if (scan->qual != NULL && !DatumGetBool(ExecEvalExpr(scan->qual, context, is_null)))
			return BoolGetDatum(false);
		if (passes_stage(scan, STAGE_AFTER_QUALS, context))
			return BoolGetDatum(true);
	}

	/* The scan is about to count the row as removed by its own conditions. */
	InstrCountFiltered1(scan->node, -1);
	return BoolGetDatum(false);
}

/* Asked before each row, until every join that could prune the scan has kept it. */
static bool
is_pruned(FilteredScan *scan)
{
	const Instrumentation *counts = scan->node->ps.instrument;
	ListCell *cell;

	scan->may_be_pruned = false;
	foreach (cell, scan->filters)
	{
		ScanFilter *filter = lfirst(cell);

		if (filter->partition == NULL)
			continue;
		if (!filter_source_is_ready(filter->source))
			scan->may_be_pruned = true;
		else if (partition_is_pruned(filter->source, filter->partition))
		{
			scan->may_be_pruned = true;
			scan->skipped_loops += counts != NULL && !counts->running;
			filter->skipped_rows += scan->node->ps.plan->plan_rows;
			return true;
		}
	}
	return false;
}

static TupleTableSlot *
run_unless_pruned(PlanState *node)
{
	FilteredScan *scan = (FilteredScan *) node->qual;

	return unlikely(scan->may_be_pruned) && is_pruned(scan) ? NULL : scan->next(node);
}

/* Tests the page of the row that has just been fetched, if it is the first there. */
static inline bool
passes_with_page(FilteredScan *scan, TableScanDesc table)
{
	const HeapScanDescData *heap = (const HeapScanDescData *) table;

	if (!scan->reads_pages)
		count_rows(scan, 1);
	else if (unlikely(heap->rs_cindex == 0))
	{
		count_rows(scan, (int) heap->rs_ntuples);
		return (scan->active[STAGE_PAGE][0] == NULL && scan->bound == NULL) || filter_page(scan);
	}
	return true;
}

/* Below a hash join or a sort a scan only goes forward. */
static TupleTableSlot *
run_sequential_scan(PlanState *node)
{
	FilteredScan *scan = (FilteredScan *) node->qual;
	ScanState *state = (ScanState *) node;
	ExprContext *context = node->ps_ExprContext;
	TupleTableSlot *row = state->ss_ScanTupleSlot;

	if (unlikely(scan->may_be_pruned) && is_pruned(scan))
		return NULL;
	if (unlikely(state->ss_currentScanDesc == NULL))
		state->ss_currentScanDesc =
		    table_beginscan(state->ss_currentRelation, node->state->es_snapshot, 0, NULL);
	context->ecxt_scantuple = row;
	for (;;)
	{
		CHECK_FOR_INTERRUPTS();
		ResetExprContext(context);
		if (!table_scan_getnextslot(state->ss_currentScanDesc, ForwardScanDirection, row))
			return NULL;
		if (!passes_with_page(scan, state->ss_currentScanDesc) ||
		    !passes_stage(scan, STAGE_BEFORE_QUALS, context))
			continue;
		if (!ExecQual(scan->qual, context))
			InstrCountFiltered1(node, 1);
		else if (passes_stage(scan, STAGE_AFTER_QUALS, context))
			return node->ps_ProjInfo != NULL ? ExecProject(node->ps_ProjInfo) : row;
	}
}

FilteredScan *
filtered_scan_of(const PlanState *node)
{
	return node->qual != NULL && node->qual->evalfunc == evaluate_as_qual
	           ? (FilteredScan *) node->qual
	           : NULL;
}

static FilteredScan *
take_over(ScanState *node)
{
	FilteredScan *scan = filtered_scan_of(&node->ps);

	if (scan != NULL)
		return scan;
	scan = palloc0(sizeof(FilteredScan));
	scan->as_qual =
	    (ExprState){.type = T_ExprState, .flags = EEO_FLAG_IS_QUAL, .evalfunc = evaluate_as_qual};
	scan->node = node;
	scan->qual = node->ps.qual;
	scan->reads_pages = scan_reads_heap_pages(node);
	for (int stage = 0; stage < FILTER_STAGES; stage++)
		scan->active[stage] = palloc0(sizeof(ScanFilter *));
	node->ps.qual = &scan->as_qual;
	if (IsA(node, SeqScanState))
		ExecSetExecProcNode(&node->ps, run_sequential_scan);
	return scan;
}

static bool
has_costly_quals(const ScanState *node)
{
	QualCost cost;

	cost_qual_eval(&cost, node->ps.plan->qual, NULL);
	return cost.per_tuple > OPERATORS_PER_HASH * cpu_operator_cost;
}

static void
prepare_tests(ScanFilter *filter)
{
	const ScanState *node = filter->scan->node;
	bool are_integer_columns = true;

	for (int i = 0; i < filter->set->nkeys; i++)
	{
		FilterKey *key = &filter->source->keys[filter->set->keys[i]];
		KeyReader *reader = &filter->readers[i];

		key_reader_init(reader, filter->target.keys[filter->set->keys[i]], key->probe_width,
		                &key->probe_hash, key->collation);
		are_integer_columns &= reader->column != 0 && reader->width != 0;
		if (filter->scan->reads_pages && are_integer_columns)
			key_reader_locate(reader, RelationGetDescr(node->ss_currentRelation));
	}
	if (filter->source->hides_rows && node->ps.plan->qual != NIL)
		filter->stage = STAGE_AFTER_QUALS;
	else if (are_integer_columns)
		filter->stage = filter->scan->reads_pages ? STAGE_PAGE : STAGE_BEFORE_QUALS;
	else
		filter->stage = has_costly_quals(node) ? STAGE_BEFORE_QUALS : STAGE_AFTER_QUALS;
}

void
filtered_scan_add(ScanFilter *filter)
{
	ScanState *node = filter->target.node;
	FilteredScan *scan = take_over(node);

	filter->scan = scan;
	scan->filters = lappend(scan->filters, filter);
	for (int stage = 0; stage < FILTER_STAGES; stage++)
		scan->active[stage] = palloc0((list_length(scan->filters) + 1) * sizeof(ScanFilter *));
	if (filter->set != NULL)
		prepare_tests(filter);
	if (filter->partition == NULL)
		return;
	scan->may_be_pruned = true;
	if (!IsA(node, SeqScanState) && scan->next == NULL)
		scan->next = plan_wrap_node(&node->ps, run_unless_pruned);
}

PageBound *
filtered_scan_add_bound(ScanState *node, Expr *column)
{
	FilteredScan *scan = take_over(node);

	scan->bound = palloc0(sizeof(PageBound));
	key_reader_init(&scan->bound->reader, column, get_typlen(exprType((Node *) column)), NULL,
	                InvalidOid);
	key_reader_locate(&scan->bound->reader, RelationGetDescr(node->ss_currentRelation));
	return scan->bound;
}

void
filtered_scan_reset(FilteredScan *scan)
{
	for (int stage = 0; stage < FILTER_STAGES; stage++)
		scan->active[stage][0] = NULL;
	scan->next_review = 0;
	scan->may_be_pruned = true;
}
