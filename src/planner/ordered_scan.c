/*
 * Finds out how far an ordered scan must go before it meets a row that passes its filters.
 *
 * PostgreSQL takes matching rows to be spread evenly along an index, so that under a LIMIT the scan
 * stops early. If they all lie at the far end, it reads the whole table instead.
 */
#include "postgres.h"

#include <math.h>

#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"

#include "estimate/filter.h"
#include "estimate/sort_order.h"
#include "estimate/table.h"
#include "estimate/table_rows.h"
#include "estimate/units.h"
#include "planner/ordered_scan.h"
#include "statement/effort.h"

/* The budget is for the worst case, which is rare; it is kept small. */
#define RISK_SHARE 0.05
#define MOST_BUDGET 200e3

/* The first of k random rows lies 1/(k+1) along. This many times that is no longer chance. */
#define CHANCE_FACTOR 3.0

/* So many rows are compared to place a join's results in a table's order. */
#define COMPARED_RESULTS 100
#define COMPARED_ROWS 300

typedef struct RowOrder
{
	SortKey *key;
	const SampleColumn *column;
} RowOrder;

static List *
index_conditions(const IndexPath *path)
{
	List *conditions = NIL;
	ListCell *cell;

	foreach (cell, path->indexclauses)
		conditions = list_append_unique_ptr(conditions, lfirst_node(IndexClause, cell)->rinfo);
	return conditions;
}

/* Runs the conditions on the first "nrows" rows of the stored sample; NULL if one cannot run. */
static RelSample *
filtered_sample(PlannerInfo *root, RelOptInfo *rel, const TableStats *stats, List *conditions,
                int nrows, double budget)
{
	Filter *filter = filter_create(root, rel, conditions);
	RelSample *sample = palloc0(sizeof(RelSample));

	sample->columns = palloc0(sizeof(SampleColumn *) * (rel->max_attr + 1));
	for (int attnum = -1; (attnum = bms_next_member(filter->attnums, attnum)) >= 0;)
		sample->columns[attnum] = stats_sample(stats, (AttrNumber) attnum);
	filter_run(filter, sample, nrows, budget);
	return filter->unsampled == NIL ? sample : NULL;
}

/* The share of the rows in "scanned" that come before every row in "matching". */
static double
share_before_matches(SortKey *key, const SampleColumn *column, const RelSample *scanned,
                     const RelSample *matching)
{
	int first = sample_passing_row(matching, 0);
	int before = 0;

	for (int i = 1; i < matching->npassing; i++)
		if (sort_key_compare(key, column, sample_passing_row(matching, i), first) < 0)
			first = sample_passing_row(matching, i);
	for (int i = 0; i < scanned->npassing; i++)
		before += sort_key_compare(key, column, sample_passing_row(scanned, i), first) < 0;
	return (double) before / Max(scanned->npassing, 1);
}

double
late_match_share(PlannerInfo *root, const ScanEstimate *scan, const Path *path)
{
	RelOptInfo *rel = scan->rel;

	if (!IsA(path, IndexPath) || path->pathkeys == NIL || path->param_info != NULL ||
	    !cbo_fetch_column_stats)
		return 0;

	List *applied = index_conditions((const IndexPath *) path);
	double budget = Min(sampling_budget(path->total_cost * NANOSECONDS_PER_COST_UNIT * RISK_SHARE),
	                    MOST_BUDGET);

	if (budget == 0 || list_difference_ptr(rel->baserestrictinfo, applied) == NIL)
		return 0;

	double rows;
	const TableStats *stats = table_current_stats(root, rel, &rows);
	SortKey *key =
	    stats != NULL ? sort_key_create(root, linitial(path->pathkeys), rel->relids) : NULL;
	const SampleColumn *column = key != NULL ? stats_sample(stats, key->var->varattno) : NULL;

	if (column == NULL)
		return 0;

	RelSample *matching =
	    filtered_sample(root, rel, stats, rel->baserestrictinfo, column->nrows, budget);

	if (matching == NULL || matching->npassing == 0)
		return 0;

	RelSample *scanned = filtered_sample(root, rel, stats, applied, matching->nrows, INFINITY);
	double share = scanned != NULL ? share_before_matches(key, column, scanned, matching) : 0;

	return share > Min(CHANCE_FACTOR / (matching->npassing + 1), 0.9) ? share : 0;
}

static int
compare_rows(const void *a, const void *b, void *context)
{
	const RowOrder *order = context;

	return sort_key_compare(order->key, order->column, *(const uint16 *) a, *(const uint16 *) b);
}

Reach
reach_of_results(PlannerInfo *root, const ScanEstimate *scan, const uint16 *results, int nresults,
                 double wanted_share)
{
	const RelSample *sample = scan->sample;
	RowOrder order = {sort_key_create(root, linitial(root->query_pathkeys), scan->rel->relids),
	                  NULL};
	uint16 chosen[COMPARED_RESULTS];
	int nchosen = Min(nresults, COMPARED_RESULTS);

	if (order.key == NULL || nchosen == 0 || sample->stored == NULL ||
	    (order.column = stats_sample(sample->stored, order.key->var->varattno)) == NULL)
		return (Reach){0};
	for (int i = 0; i < nchosen; i++)
		if ((chosen[i] = results[(int64) i * nresults / nchosen]) >= order.column->nrows)
			return (Reach){0};
	qsort_arg(chosen, nchosen, sizeof(uint16), compare_rows, &order);

	uint16 last = chosen[Min((int) (wanted_share * nchosen), nchosen - 1)];
	int nrows = Min(sample->npassing, COMPARED_ROWS);
	int before = 0;
	int ties = -1;

	for (int i = 0; i < nchosen; i++)
		ties += compare_rows(&chosen[i], &last, &order) == 0;
	for (int i = 0; i < nrows; i++)
		before +=
		    sort_key_compare(order.key, order.column, sample_passing_row(sample, i), last) <= 0;
	return (Reach){(before + 1.0) / (nrows + 1), (double) ties / nchosen};
}

void
charge_for_late_matches(PlannerInfo *root, const ScanEstimate *scan)
{
	bool has_charged = false;
	ListCell *cell;

	if (root->tuple_fraction <= 0 || root->query_pathkeys == NIL ||
	    !table_is_plain(root, scan->rel))
		return;
	foreach (cell, scan->rel->pathlist)
	{
		Path *path = lfirst(cell);

		if (path->pathkeys == NIL || linitial(path->pathkeys) != linitial(root->query_pathkeys))
			continue;

		double share = late_match_share(root, scan, path);

		path->startup_cost += share * (path->total_cost - path->startup_cost);
		has_charged |= share > 0;
	}
	if (has_charged)
		set_cheapest(scan->rel);
}
