/*
 * Executes an answer from statistics. The plan holds no count, value or verdict: all is found for
 * the snapshot of each execution, so a cached plan stays right.
 */
#include "postgres.h"

#include "access/table.h"
#include "executor/executor.h"
#include "optimizer/optimizer.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "certificate/census.h"
#include "compat.h"
#include "runtime/stats_answer_scan.h"
#include "settings.h"
#include "trees/detail.h"

/* PostgreSQL's own scan and aggregate, in nanoseconds, on the low side. */
#define STOCK_PAGE_TIME 400.0
#define STOCK_ROW_TIME 30.0
#define STOCK_VALUE_TIME 8.0
#define STOCK_WORKERS_START_TIME 2e6

typedef enum AnswerSource
{
	SOURCE_UNDECIDED,
	SOURCE_STATISTICS,
	SOURCE_INPUT
} AnswerSource;

typedef struct AnswerState
{
	CustomScanState scan;
	AnswerSource source; /* once decided, the scan slot holds the aggregates */
	bool is_done;
	ZoneCounts zones;
} AnswerState;

static List *
private_list(const AnswerState *state, enum AnswerPrivate item)
{
	return list_nth(((CustomScan *) state->scan.ss.ps.plan)->custom_private, item);
}

double
stats_answer_scan_time(double rows, double pages, int ncolumns)
{
	return pages * STOCK_PAGE_TIME + rows * (STOCK_ROW_TIME + ncolumns * STOCK_VALUE_TIME);
}

/* Reckons that each of the input's workers starts, and has a core to itself. */
static bool
census_beats_input(const AnswerState *state, Census *census)
{
	if (cbo_force_rewrites || census->pages_in_doubt == 0)
		return true;

	List *input = private_list(state, ANSWER_INPUT);
	int processes = 1 + Min(linitial_int(input), max_parallel_workers);
	double pages = lsecond_int(input) ? census->pages : 0;
	double time = stats_answer_scan_time(census_estimate_rows(census), pages, census->ncolumns);

	return census_beats(census, Min(time, time / processes + STOCK_WORKERS_START_TIME), processes);
}

static Bound
bound_of(AnswerKind kind)
{
	return kind == ANSWER_MIN ? BOUND_MIN : BOUND_MAX;
}

static CertifiedColumn *
table_columns(const AnswerState *state, Relation table, const List *attnums)
{
	CertifiedColumn *columns = palloc(list_length(attnums) * sizeof(CertifiedColumn));
	ListCell *cell;

	for (int i = 0; i < list_length(attnums); i++)
	{
		List *order = list_nth(private_list(state, ANSWER_COLUMNS), i);

		certified_column_init(&columns[i], table, (AttrNumber) list_nth_int(attnums, i),
		                      linitial_oid(order), lsecond_oid(order));
	}
	foreach (cell, private_list(state, ANSWER_AGGREGATES))
	{
		List *aggregate = lfirst(cell);
		AnswerKind kind = linitial_int(aggregate);

		if (kind == ANSWER_MIN || kind == ANSWER_MAX)
			certified_column_want(&columns[lsecond_int(aggregate)], bound_of(kind));
	}
	return columns;
}

static Census *
begin_census(const AnswerState *state)
{
	int ncolumns = list_length(private_list(state, ANSWER_COLUMNS));
	Census *census =
	    census_create(state->scan.ss.ps.state->es_snapshot, ncolumns, CENSUS_FOR_QUERY);
	ListCell *relid;
	ListCell *attnums;

	forboth (relid, private_list(state, ANSWER_TABLES), attnums,
	         private_list(state, ANSWER_ATTNUMS))
	{
		Relation table = table_open(lfirst_oid(relid), AccessShareLock);

		CHECK_FOR_INTERRUPTS();
		census_add_table(census, table, table_columns(state, table, lfirst(attnums)));
	}
	return census;
}

static void
store_aggregates(AnswerState *state, const Census *census)
{
	TupleTableSlot *slot = ExecClearTuple(state->scan.ss.ss_ScanTupleSlot);
	List *aggregates = private_list(state, ANSWER_AGGREGATES);

	for (int i = 0; i < list_length(aggregates); i++)
	{
		List *aggregate = list_nth(aggregates, i);
		AnswerKind kind = linitial_int(aggregate);
		const ZoneValues *values = census->values + lsecond_int(aggregate);

		slot->tts_isnull[i] = false;
		if (kind == ANSWER_COUNT_ROWS)
			slot->tts_values[i] = Int64GetDatum(census->rows);
		else if (kind == ANSWER_COUNT_VALUES)
			slot->tts_values[i] = Int64GetDatum(values->count);
		else
		{
			slot->tts_values[i] = values->bounds[bound_of(kind)];
			slot->tts_isnull[i] = values->count == 0;
		}
	}
	ExecMaterializeSlot(ExecStoreVirtualTuple(slot));
}

static bool
suits_snapshot(const AnswerState *state, Snapshot snapshot)
{
	ListCell *cell;

	if (snapshot->snapshot_type != SNAPSHOT_MVCC)
		return false;
	foreach (cell, private_list(state, ANSWER_CONSTRAINT_WRITERS))
	{
		if (!is_finished_for(snapshot, lfirst_oid(cell)))
			return false;
	}
	return true;
}

static bool
answer_from_statistics(AnswerState *state)
{
	if (!suits_snapshot(state, state->scan.ss.ps.state->es_snapshot))
		return false;

	MemoryContext context =
	    AllocSetContextCreate(CurrentMemoryContext, "pg_cbo census", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Census *census = begin_census(state);
	bool is_quicker = census_beats_input(state, census);
	ListCell *cell;

	if (is_quicker)
	{
		census_complete(census);
		store_aggregates(state, census);
	}
	state->zones = census->zones;
	foreach (cell, census->tables)
		table_close(((CensusTable *) lfirst(cell))->certificate->table, NoLock);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return is_quicker;
}

static void
answer_from_input(AnswerState *state)
{
	TupleTableSlot *row = ExecProcNode(linitial(state->scan.custom_ps));

	if (TupIsNull(row))
		elog(ERROR, "an aggregate without groups returned no row");
	ExecCopySlot(state->scan.ss.ss_ScanTupleSlot, row);
}

static TupleTableSlot *
execute_answer(CustomScanState *scan)
{
	AnswerState *state = (AnswerState *) scan;
	PlanState *node = &scan->ss.ps;

	if (state->is_done)
		return NULL;
	state->is_done = true;
	if (state->source == SOURCE_UNDECIDED)
	{
		state->source = answer_from_statistics(state) ? SOURCE_STATISTICS : SOURCE_INPUT;
		if (state->source == SOURCE_INPUT)
			answer_from_input(state);
	}
	ResetExprContext(node->ps_ExprContext);
	node->ps_ExprContext->ecxt_scantuple = scan->ss.ss_ScanTupleSlot;
	if (!ExecQual(node->qual, node->ps_ExprContext))
	{
		InstrCountFiltered1(node, 1);
		return NULL;
	}
	return node->ps_ProjInfo != NULL ? ExecProject(node->ps_ProjInfo) : scan->ss.ss_ScanTupleSlot;
}

/* Starting the input also makes its checks: may the aggregates be run, is a view populated? */
static void
begin_answer(CustomScanState *scan, EState *estate, int flags)
{
	Plan *input = linitial(((CustomScan *) scan->ss.ps.plan)->custom_plans);

	scan->custom_ps = list_make1(ExecInitNode(input, estate, flags));
}

static void
end_answer(CustomScanState *scan)
{
	ExecEndNode(linitial(scan->custom_ps));
}

/* The aggregates depend on no parameter, so they stand. */
static void
rescan_answer(CustomScanState *scan)
{
	((AnswerState *) scan)->is_done = false;
}

static List *
outcome_details(const AnswerState *state)
{
	const ZoneCounts *zones = &state->zones;
	const char *source = state->source == SOURCE_STATISTICS ? "statistics" : "scan";
	int64 trusted = zones->trusted_by_map + zones->trusted_by_pages;
	List *details = NIL;

	if (state->source == SOURCE_UNDECIDED)
		return NIL;
	detail_add_string(&details, "Answered By", source, DETAIL_ANALYZE);
	detail_add_number(&details, "Zones", (double) zones->total, DETAIL_ANALYZE);
	detail_add_number(&details, "Zones Trusted", (double) trusted, DETAIL_ANALYZE);
	detail_add_number(&details, "Zones Trusted by Map", (double) zones->trusted_by_map,
	                  DETAIL_ANALYZE | DETAIL_VERBOSE);
	detail_add_number(&details, "Zones Scanned", (double) zones->scanned, DETAIL_ANALYZE);
	return details;
}

static void
explain_answer(CustomScanState *scan, List *ancestors, ExplainState *es)
{
	detail_properties(es, outcome_details((AnswerState *) scan));
}

static const CustomExecMethods answer_execution = {.CustomName = "Answer from Statistics",
                                                   .BeginCustomScan = begin_answer,
                                                   .ExecCustomScan = execute_answer,
                                                   .EndCustomScan = end_answer,
                                                   .ReScanCustomScan = rescan_answer,
                                                   .ExplainCustomScan = explain_answer};

bool
is_stats_answer(const PlanState *node)
{
	return IsA(node, CustomScanState) &&
	       ((const CustomScanState *) node)->methods == &answer_execution;
}

List *
stats_answer_details(const PlanState *node)
{
	return outcome_details((const AnswerState *) node);
}

static Node *
create_state(CustomScan *plan)
{
	AnswerState *state = (AnswerState *) newNode(sizeof(AnswerState), T_CustomScanState);

	state->scan.methods = &answer_execution;
	return (Node *) state;
}

const CustomScanMethods stats_answer_methods = {"Answer from Statistics", create_state};
