/*
 * Counts what the filters did, in all the processes of a statement.
 *
 * A worker can tell its leader nothing but the executor's own counters, which the leader sums. So
 * a worker adds its counts to counters that their nodes do not use, and the leader takes them out
 * again before anything is printed.
 */
#include "postgres.h"

#include "access/parallel.h"

#include "runtime/filter.h"
#include "runtime/filter_state.h"
#include "runtime/statement_filters.h"

static List *
sources_of(const EState *estate)
{
	const StatementFilters *filters = statement_filters_find(estate);

	return filters != NULL ? filters->sources : NIL;
}

static double
removed_by(const ScanFilter *filter)
{
	return filter->total_removed + (double) filter->removed;
}

double
runtime_filter_scan_removed(const PlanState *node)
{
	const FilteredScan *scan = filtered_scan_of(node);
	bool tests_rows = false;
	double rows = 0;
	ListCell *cell;

	foreach (cell, scan != NULL ? scan->filters : NIL)
	{
		tests_rows |= ((ScanFilter *) lfirst(cell))->set != NULL;
		rows += removed_by(lfirst(cell));
	}
	return tests_rows ? rows + scan->removed_by_workers : -1;
}

static bool
passes_through(const ScanFilter *filter, const PlanState *node)
{
	return bms_is_member(node->plan->plan_node_id, filter->target.path);
}

double
runtime_filter_rows_removed(const PlanState *node)
{
	double rows = 0;
	ListCell *source;
	ListCell *cell;

	foreach (source, sources_of(node->state))
		foreach (cell, ((FilterSource *) lfirst(source))->filters)
			if (passes_through(lfirst(cell), node))
				rows += removed_by(lfirst(cell)) + ((ScanFilter *) lfirst(cell))->skipped_rows;
	return rows;
}

bool
runtime_filter_has_reduced(const PlanState *node)
{
	ListCell *source;
	ListCell *cell;

	foreach (source, sources_of(node->state))
	{
		const FilterCounts *counts = &((FilterSource *) lfirst(source))->counts;

		foreach (cell, ((FilterSource *) lfirst(source))->filters)
		{
			const ScanFilter *filter = lfirst(cell);

			if (passes_through(filter, node) &&
			    ((filter->partition != NULL && counts->partitions_pruned > 0) ||
			     (counts->rows_removed > 0 &&
			      runtime_filter_scan_removed(&filter->scan->node->ps) > 0)))
				return true;
		}
	}
	return false;
}

static void
exchange(double *count, double *counter)
{
	if (IsParallelWorker())
		*counter += *count;
	else
	{
		*count += *counter;
		*counter = 0;
	}
}

static void
finish_scan(FilteredScan *scan)
{
	PlanState *node = &scan->node->ps;
	Instrumentation *counters = node->instrument;

	if (IsParallelWorker())
		scan->removed_by_workers = Max(runtime_filter_scan_removed(node), 0);
	exchange(&scan->removed_by_workers,
	         IsA(node, IndexOnlyScanState) ? &counters->nfiltered2 : &counters->ntuples2);

	/* A pruned partition shows as never executed, like those that PostgreSQL prunes. */
	if (scan->skipped_loops > 0)
	{
		InstrEndLoop(counters);
		counters->nloops -= scan->skipped_loops;
	}
}

static void
finish_source(FilterSource *source)
{
	Instrumentation *hash = innerPlanState(source->join)->instrument;
	ListCell *cell;

	foreach (cell, source->filters)
	{
		ScanFilter *filter = lfirst(cell);

		scan_filter_settle_counts(filter);
		if (filter == linitial(filter->scan->filters))
			finish_scan(filter->scan);
	}
	exchange(&source->counts.rows_tested, &hash->nfiltered1);
	exchange(&source->counts.rows_removed, &hash->nfiltered2);
	exchange(&source->counts.partitions_pruned, &hash->ntuples2);
	exchange(&source->counts.prunings, &source->join->js.ps.instrument->ntuples2);
}

void
filter_finish_counts(const EState *estate)
{
	ListCell *cell;

	foreach (cell, sources_of(estate))
		finish_source(lfirst(cell));
}

static FilterTargetReport *
report_target(const ScanFilter *filter)
{
	FilterTargetReport *report = palloc0(sizeof(FilterTargetReport));

	report->scan = &filter->target.node->ps;
	report->filters_rows = filter->set != NULL;
	report->prunes = filter->partition != NULL;
	for (int key = 0; key < MAX_FILTER_KEYS; key++)
	{
		const char *name = filter_column_name(&filter->target, key);

		if (filter->target.keys[key] != NULL)
			report->columns = lappend(report->columns, name != NULL ? pstrdup(name) : NULL);
	}
	return report;
}

static FilterReport *
report_source(const FilterSource *source)
{
	FilterReport *report = palloc0(sizeof(FilterReport));
	ListCell *cell;

	report->join = &source->join->js.ps;
	report->rows_tested = source->counts.rows_tested;
	report->rows_removed = source->counts.rows_removed;
	report->partitions_pruned = source->counts.partitions_pruned / Max(source->counts.prunings, 1);
	foreach (cell, source->filters)
	{
		report->targets = lappend(report->targets, report_target(lfirst(cell)));
		report->partitions += ((ScanFilter *) lfirst(cell))->partition != NULL;
	}
	return report;
}

List *
runtime_filter_reports(const EState *estate)
{
	List *reports = NIL;
	ListCell *cell;

	foreach (cell, sources_of(estate))
		reports = lappend(reports, report_source(lfirst(cell)));
	return reports;
}
