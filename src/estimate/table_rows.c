/*
 * Estimates one plain table, from the best evidence that the budget can buy. In order of
 * preference: the very rows, read through an index; the stored sample; blocks read on the spot.
 */
#include "postgres.h"

#include <math.h>

#include "access/table.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"

#include "estimate/evidence.h"
#include "estimate/filter.h"
#include "estimate/foreign_rows.h"
#include "estimate/live_sample.h"
#include "estimate/predicate.h"
#include "estimate/table.h"
#include "estimate/table_rows.h"
#include "settings.h"
#include "stats/freshness.h"

/* Sizes that differ by more than this factor are not of the same rows. */
#define CLOSE_FACTOR 1.3

/* PostgreSQL takes a table that was never vacuumed to have at least this many pages. */
#define PRESUMED_PAGES 10

#define FEWEST_INDEX_ROWS 64
#define MOST_INDEX_ROWS 4000
#define FEWEST_BLOCK_ROWS 300
#define MOST_BLOCK_ROWS 20000
#define FEWEST_PARTITION_ROWS 16

/* With fewer hits than this, rows added since the sample was taken may well be the majority. */
#define FEW_HITS 10

bool
table_sizes_are_close(double a, double b)
{
	return a <= b * CLOSE_FACTOR + 1 && b <= a * CLOSE_FACTOR + 1;
}

const TableStats *
table_current_stats(PlannerInfo *root, RelOptInfo *rel, double *rows)
{
	const TableStats *stats = table_stats(root, rel);

	if (stats == NULL)
		return NULL;
	if (table_is_foreign(root, rel))
	{
		if (foreign_stats_are_outdated(stats))
			return NULL;
		*rows = stats->rows;
		return stats;
	}

	Relation table = table_open(stats->relid, NoLock);
	bool postgres_knows = table->rd_rel->reltuples >= 0;
	double pages = postgres_knows || rel->pages > PRESUMED_PAGES ? rel->pages
	                                                             : RelationGetNumberOfBlocks(table);
	bool is_outgrown = freshness_is_outgrown(stats, table->rd_rel, pages);

	table_close(table, NoLock);
	if (is_outgrown || (stats->rows == 0 && pages > 0))
		return NULL;
	*rows = stats->pages > 0 ? stats->rows * freshness_comparable_pages(stats, pages) / stats->pages
	                         : 0;
	return stats;
}

static int
affordable_rows(const TableProbe *probe, int fewest, int most)
{
	double rows =
	    Max(Min(probe->budget / LIVE_ROW_COST, most * probe->portion), fewest * probe->portion);

	return (int) Max(rows, FEWEST_PARTITION_ROWS);
}

static double
selectivity_of(const TableProbe *probe, List *restrictions)
{
	return clauselist_selectivity(probe->root, restrictions, 0, JOIN_INNER, NULL);
}

static bool
has_expression(const Filter *filter)
{
	return filter->predicates != NIL && ((const Predicate *) llast(filter->predicates))->can_fail;
}

/* "prior" is what a formula expects to pass the filters that were sampled. */
static double
weigh_sample(const TableProbe *probe, const RelSample *sample, double table_rows, double prior)
{
	int nsampled = list_length(probe->filter->predicates);
	double grain = sample_grain(sample);

	/* A product of selectivities, or a guess at an expression, tends to be far too low. */
	if (prior < grain && (nsampled > 1 || has_expression(probe->filter)))
		prior = sqrt(Max(prior, 1) * grain);

	Verdict verdict = weigh_evidence(sample->npassing / sample->rate, grain, prior);

	return Min(verdict.rows, table_rows) * selectivity_of(probe, probe->filter->unsampled);
}

static double
passing_rows(const TableProbe *probe, const RelSample *sample, double table_rows)
{
	if (sample->passing == NULL && !sample->is_prefiltered)
		return table_rows * selectivity_of(probe, probe->filter->unsampled);

	List *sampled = list_difference_ptr(probe->rel->baserestrictinfo, probe->filter->unsampled);

	return weigh_sample(probe, sample, table_rows, table_rows * selectivity_of(probe, sampled));
}

double
table_probe_rows(const TableProbe *probe, const RelSample *sample, double table_rows,
                 double expected)
{
	double unsampled = Max(selectivity_of(probe, probe->filter->unsampled), 1 / (table_rows + 1));

	return weigh_sample(probe, sample, table_rows, Min(expected / unsampled, table_rows));
}

static void
run_filter(const TableProbe *probe, RelSample *sample, double budget)
{
	int available = sample->nrows;

	filter_run(probe->filter, sample, available, budget);
	if (available > 0)
		sample->rate *= (double) sample->nrows / available;
}

static bool
conditions_are_sampled(const TableProbe *probe, const IndexPath *path)
{
	ListCell *cell;

	foreach (cell, path->indexclauses)
		if (!list_member_ptr(probe->rel->baserestrictinfo, lfirst_node(IndexClause, cell)->rinfo) ||
		    list_member_ptr(probe->filter->unsampled, lfirst_node(IndexClause, cell)->rinfo))
			return false;
	return path->indexclauses != NIL;
}

static IndexPath *
most_selective_index(const TableProbe *probe)
{
	IndexPath *best = NULL;
	ListCell *cell;

	foreach (cell, probe->rel->pathlist)
	{
		Path *path = lfirst(cell);

		if (path->param_info != NULL)
			continue;
		if (IsA(path, BitmapHeapPath))
			path = ((BitmapHeapPath *) path)->bitmapqual;
		if (IsA(path, IndexPath) && conditions_are_sampled(probe, (IndexPath *) path) &&
		    (best == NULL || ((IndexPath *) path)->indexselectivity < best->indexselectivity))
			best = (IndexPath *) path;
	}
	return best;
}

/* The columns that planning may read from the table itself. */
static Bitmapset *
live_columns(const TableProbe *probe)
{
	Oid relid = planner_rt_fetch(probe->rel->relid, probe->root)->relid;
	Bitmapset *attnums = NULL;

	for (int attnum = -1; (attnum = bms_next_member(probe->attnums, attnum)) >= 0;)
		if (!stats_column_excluded(relid, (AttrNumber) attnum))
			attnums = bms_add_member(attnums, attnum);
	return attnums;
}

static bool
use_index(const TableProbe *probe, ScanEstimate *estimate)
{
	IndexPath *path = cbo_dynamic_sampling ? most_selective_index(probe) : NULL;
	int max_rows = affordable_rows(probe, FEWEST_INDEX_ROWS, MOST_INDEX_ROWS);

	if (path == NULL || path->indexselectivity * estimate->table_rows > max_rows / 2.0 ||
	    !bms_is_subset(probe->filter->attnums, live_columns(probe)))
		return false;

	RelSample *sample = live_sample_index(probe->root, path, live_columns(probe), max_rows);

	if (sample == NULL)
		return false;
	run_filter(probe, sample, INFINITY);
	estimate->table_rows = Max(estimate->table_rows, sample->nrows);
	estimate->rows = passing_rows(probe, sample, estimate->table_rows);
	estimate->sample = sample;
	estimate->source = "index probe";
	estimate->is_final = true;
	return true;
}

static RelSample *
sample_blocks(const TableProbe *probe, BlockNumber first_block, double *rows)
{
	Bitmapset *attnums = cbo_dynamic_sampling ? live_columns(probe) : NULL;
	RelSample *sample = NULL;

	if (attnums != NULL)
		sample =
		    live_sample_blocks(probe->root, probe->rel, attnums, first_block,
		                       affordable_rows(probe, FEWEST_BLOCK_ROWS, MOST_BLOCK_ROWS), rows);
	if (sample == NULL || sample->rate <= 0)
		return NULL;
	run_filter(probe, sample, probe->budget);
	return sample;
}

static bool
use_blocks(const TableProbe *probe, bool knows_rows, ScanEstimate *estimate)
{
	double rows;
	RelSample *sample = sample_blocks(probe, 0, &rows);

	/* A table found empty may be about to be filled, under a plan that is kept. */
	if (sample == NULL || rows == 0)
		return false;
	if (knows_rows && sample->rate < 1)
	{
		sample->rate = Min(sample->rate * rows / estimate->table_rows, 1);
		rows = estimate->table_rows;
	}
	estimate->table_rows = rows;
	estimate->rows = passing_rows(probe, sample, rows);
	estimate->sample = sample;
	estimate->source = "block sample";
	estimate->is_final =
	    sample->rate >= 1 || probe->budget >= MOST_BLOCK_ROWS * probe->portion * LIVE_ROW_COST;
	return true;
}

/* A new tenant, or today's date, is only in the blocks added since the statistics were taken. */
static void
add_new_blocks(const TableProbe *probe, const TableStats *stats, ScanEstimate *estimate)
{
	double rows;
	RelSample *sample = sample_blocks(probe, stats->pages, &rows);

	if (sample == NULL || sample->npassing / sample->rate <= estimate->rows)
		return;
	estimate->rows += passing_rows(probe, sample, rows);
	estimate->sample = sample;
	estimate->sample->is_prefiltered = true;
	estimate->source = "block sample";
}

static bool
rejects_all_but_sparse_rows(const TableProbe *probe, const TableStats *stats)
{
	ListCell *cell;

	foreach (cell, probe->filter->predicates)
	{
		const Predicate *predicate = lfirst(cell);

		if (list_length(predicate->vars) == 1 &&
		    bms_is_member(linitial_node(Var, predicate->vars)->varattno, stats->sparse_columns) &&
		    find_nonnullable_rels((Node *) predicate->source->clause) != NULL)
			return true;
	}
	return false;
}

/* The sample of the rows that have a value in a mostly-null column, if only they can pass. */
static RelSample *
sample_sparse_rows(const TableProbe *probe, const RelSample *unfiltered, double table_rows)
{
	const TableStats *stats = unfiltered->stored;

	if (!rejects_all_but_sparse_rows(probe, stats))
		return NULL;

	RelSample *sample = palloc(sizeof(RelSample));

	*sample = (RelSample){
	    .stored_tables = unfiltered->stored_tables,
	    .columns = palloc0(sizeof(SampleColumn *) * (probe->rel->max_attr + 1)),
	    .nrows = stats->sparse_sample_rows,
	    .rate = Min(stats->sparse_sample_rows / stats->sparse_rows * stats->rows / table_rows, 1),
	    .is_prefiltered = true,
	    .unfiltered = unfiltered};
	for (int attnum = -1; (attnum = bms_next_member(probe->attnums, attnum)) >= 0;)
		if ((sample->columns[attnum] = stats_sparse_sample(stats, (AttrNumber) attnum)) == NULL)
			return NULL;
	run_filter(probe, sample, probe->budget);

	/* Without the filter that failed on a value, the rows of this sample are not the only ones. */
	return rejects_all_but_sparse_rows(probe, stats) ? sample : NULL;
}

RelSample *
table_probe_stored_sample(const TableProbe *probe, const TableStats *stats, double table_rows)
{
	RelSample *sample = palloc0(sizeof(RelSample));
	bool has_columns = false;

	sample->columns = palloc0(sizeof(SampleColumn *) * (probe->rel->max_attr + 1));
	for (int attnum = -1; (attnum = bms_next_member(probe->attnums, attnum)) >= 0;)
	{
		sample->columns[attnum] = stats_sample(stats, (AttrNumber) attnum);
		has_columns |= sample->columns[attnum] != NULL;
	}
	if (stats->rows > 0 && (!has_columns || stats->sample_rows == 0))
		return NULL;
	sample->stored = stats;
	sample->stored_tables = list_make1((TableStats *) stats);
	sample->nrows = sample->npassing = stats->sample_rows;
	sample->rate = table_rows > 0 ? Min(stats->sample_rows / table_rows, 1) : 1;

	RelSample *sparse = sample_sparse_rows(probe, sample, table_rows);

	if (sparse != NULL)
		return sparse;
	run_filter(probe, sample, probe->budget);
	return sample;
}

static bool
use_stored_sample(const TableProbe *probe, const TableStats *stats, ScanEstimate *estimate)
{
	RelSample *sample = table_probe_stored_sample(probe, stats, estimate->table_rows);

	if (sample == NULL)
		return false;
	estimate->rows = passing_rows(probe, sample, estimate->table_rows);
	estimate->sample = sample;
	estimate->is_final =
	    sample->nrows == (sample->stored != NULL ? stats->sample_rows : stats->sparse_sample_rows);
	if (sample->passing != NULL)
		estimate->source = "sample";
	if (sample->passing != NULL && sample->npassing < FEW_HITS && stats->rows > 0 &&
	    probe->rel->pages > stats->pages)
		add_new_blocks(probe, stats, estimate);
	return true;
}

TableProbe
table_probe_create(PlannerInfo *root, RelOptInfo *rel, const Bitmapset *wanted, double budget)
{
	TableProbe probe = {root, rel,    filter_create(root, rel, rel->baserestrictinfo),
	                    NULL, budget, 1};

	probe.attnums = bms_copy(probe.filter->attnums);
	for (int attnum = -1; (attnum = bms_next_member(wanted, attnum)) >= 0;)
		if (table_column_is_readable(root, rel, (AttrNumber) attnum))
			probe.attnums = bms_add_member(probe.attnums, attnum);
	return probe;
}

void
estimate_table_rows(PlannerInfo *root, const Bitmapset *wanted, double budget, double portion,
                    ScanEstimate *estimate)
{
	RelOptInfo *rel = estimate->rel;
	double rows;
	const TableStats *stats = table_current_stats(root, rel, &rows);

	if (stats != NULL)
	{
		estimate->rows =
		    rel->baserestrictinfo == NIL ? rows : rows * rel->rows / Max(rel->tuples, 1);
		estimate->table_rows = rows;
		estimate->source = "statistics";
	}
	if (budget <= 0)
	{
		estimate->is_final = false;
		return;
	}

	TableProbe probe = table_probe_create(root, rel, wanted, budget);

	probe.portion = portion;
	if (probe.attnums == NULL || use_index(&probe, estimate))
		return;
	if (portion < 1 && stats != NULL && stats->rows > 0 && use_blocks(&probe, true, estimate))
		return;
	if (stats == NULL || !use_stored_sample(&probe, stats, estimate))
		use_blocks(&probe, false, estimate);
}
