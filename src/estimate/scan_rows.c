/* Estimates the rows of one relation of the query, after its filters. */
#include "postgres.h"

#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "utils/selfuncs.h"

#include "estimate/hive.h"
#include "estimate/key_filters.h"
#include "estimate/rollup_rows.h"
#include "estimate/scan_rows.h"
#include "estimate/table.h"
#include "estimate/table_rows.h"
#include "settings.h"

/*
 * So many partitions are sampled, or as many as the budget allows at these nanoseconds each. Of
 * more, an even spread is sampled, and the rest follow them.
 */
#define FEWEST_SAMPLED_LEAVES 128
#define MOST_SAMPLED_LEAVES 1000
#define SAMPLED_LEAF_COST 15e3

/* Partitions whose stored samples hold more rows than this are read from their blocks instead. */
#define MOST_STORED_ROWS (4.0 * SAMPLE_MAX_ROWS)

/* Nanoseconds to copy one key of one row into a merged sample and to index it there. */
#define MERGED_KEY_COST 20.0
#define FEWEST_MERGED_ROWS 500

/*
 * PostgreSQL takes an equality on a computed column to keep 0.5%, and multiplies such guesses down
 * to one row. Too high a guess costs little; too low a one invites a nested loop.
 */
#define LEAST_GUESSED_SELECTIVITY 0.2

static ScanEstimate *
postgres_estimate(RelOptInfo *rel)
{
	ScanEstimate *estimate = palloc0(sizeof(ScanEstimate));

	estimate->rel = rel;
	estimate->rows = rel->rows;
	estimate->table_rows = Max(rel->tuples, rel->rows);
	estimate->source = "postgres";
	estimate->is_final = true;
	return estimate;
}

static bool
has_postgres_statistics(PlannerInfo *root, RestrictInfo *restriction)
{
	ListCell *cell;

	foreach (cell, pull_var_clause((Node *) restriction->clause, PVC_RECURSE_PLACEHOLDERS))
	{
		VariableStatData column;

		examine_variable(root, lfirst(cell), 0, &column);

		bool is_known = HeapTupleIsValid(column.statsTuple) || column.isunique;

		ReleaseVariableStats(column);
		if (!is_known)
			return false;
	}
	return true;
}

/* A subquery, CTE or function: PostgreSQL's figure, with its blind guesses made cautious. */
static ScanEstimate *
estimate_computed(PlannerInfo *root, RelOptInfo *rel)
{
	ScanEstimate *estimate = postgres_estimate(rel);
	List *informed = NIL;
	double guessed = 1;
	ListCell *cell;

	if (!IS_SIMPLE_REL(rel) || rel->rtekind == RTE_RELATION || rel->baserestrictinfo == NIL)
		return estimate;
	foreach (cell, rel->baserestrictinfo)
	{
		if (has_postgres_statistics(root, lfirst(cell)))
			informed = lappend(informed, lfirst(cell));
		else
		{
			Selectivity share = clause_selectivity(root, lfirst(cell), 0, JOIN_INNER, NULL);

			guessed *= Max(share, LEAST_GUESSED_SELECTIVITY);
		}
	}

	double applied = cte_filter_share(root, rel, informed);

	if (guessed < 1 || applied < 1)
	{
		double known = clauselist_selectivity(root, informed, 0, JOIN_INNER, NULL) / applied;

		estimate->rows = rel->tuples * guessed * Min(known, 1);
		estimate->source = "guess";
	}
	return estimate;
}

static ScanEstimate *
estimate_leaf(PlannerInfo *root, RelOptInfo *rel, const Bitmapset *wanted, double budget,
              double portion)
{
	if (!table_is_plain(root, rel) && table_stats(root, rel) == NULL)
		return estimate_computed(root, rel);

	ScanEstimate *estimate = postgres_estimate(rel);

	estimate_table_rows(root, wanted, budget, portion, estimate);
	return estimate;
}

static Bitmapset *
leaf_columns(PlannerInfo *root, RelOptInfo *rel, RelOptInfo *leaf, const Bitmapset *attnums)
{
	Bitmapset *translated = NULL;

	for (int attnum = -1; (attnum = bms_next_member(attnums, attnum)) >= 0;)
	{
		AttrNumber column = table_leaf_column(root, rel, leaf, (AttrNumber) attnum);

		if (column != 0)
			translated = bms_add_member(translated, column);
	}
	return translated;
}

static int
rows_at_rate(const RelSample *sample, double rate)
{
	return (int) Min(sample->npassing * rate / sample->rate + 0.5, sample->npassing);
}

/* Interleaves the leaves' rows, by "places", so that a prefix of the result is still uniform. */
static const SampleColumn *
merge_column(PlannerInfo *root, const ScanEstimate *whole, AttrNumber attnum, const uint16 *places)
{
	int nrows = whole->sample->nrows;
	uint16 *codes = palloc(sizeof(uint16) * nrows);
	uint32 *hashes = palloc0(sizeof(uint32) * (nrows + SAMPLE_FIRST_CODE));
	Datum *values = palloc0(sizeof(Datum) * (nrows + SAMPLE_FIRST_CODE));
	int merged = 0;
	ListCell *cell;

	foreach (cell, whole->leaves)
	{
		const ScanEstimate *leaf = lfirst(cell);
		const SampleColumn *part =
		    leaf->sample->columns[table_leaf_column(root, whole->rel, leaf->rel, attnum)];
		int count = rows_at_rate(leaf->sample, whole->sample->rate);

		if (count > 0 && (part == NULL || part->hashes == NULL))
			return NULL;
		for (int i = 0; i < count; i++)
		{
			uint16 code = part->codes[sample_passing_row(leaf->sample, i)];
			int row = places[merged++];

			codes[row] = code < SAMPLE_FIRST_CODE ? code : row + SAMPLE_FIRST_CODE;
			hashes[row + SAMPLE_FIRST_CODE] = part->hashes[code];
			values[row + SAMPLE_FIRST_CODE] = part->values[code];
		}
	}

	SampleColumn *column = palloc(sizeof(SampleColumn));

	*column = (SampleColumn){.nrows = nrows,
	                         .ncodes = nrows + SAMPLE_FIRST_CODE,
	                         .codes = codes,
	                         .values = values,
	                         .hashes = hashes};
	return column;
}

/* A permutation that sends neighbours far apart: steps of a prime larger than any sample. */
static uint16 *
scattered_places(int count)
{
	const uint64 stride = 2654435761U;
	uint16 *places = palloc(sizeof(uint16) * count);

	for (int i = 0; i < count; i++)
		places[i] = (uint16) (i * stride % count);
	return places;
}

/* The passing rows of all leaves as one sample, thinned to one rate. */
static void
merge_samples(PlannerInfo *root, ScanEstimate *whole, const Bitmapset *wanted, double budget)
{
	double affordable = Max(budget / MERGED_KEY_COST / bms_num_members(wanted), FEWEST_MERGED_ROWS);
	RelSample *sample = palloc0(sizeof(RelSample));
	double passing = 0;
	ListCell *cell;

	sample->rate = 1;
	sample->is_prefiltered = true;
	foreach (cell, whole->leaves)
	{
		const RelSample *part = ((ScanEstimate *) lfirst(cell))->sample;

		if (part == NULL)
			return;
		sample->rate = Min(sample->rate, part->rate);
		sample->stored_tables = list_concat(sample->stored_tables, part->stored_tables);
		passing += part->npassing / part->rate;
	}
	if (affordable < Min(passing * sample->rate, SAMPLE_MAX_ROWS))
		whole->is_final = false;
	affordable = Min(affordable, SAMPLE_MAX_ROWS - MOST_SAMPLED_LEAVES);
	sample->rate = Min(sample->rate, affordable / Max(passing, 1));
	foreach (cell, whole->leaves)
		sample->nrows += rows_at_rate(((ScanEstimate *) lfirst(cell))->sample, sample->rate);
	sample->npassing = sample->nrows;
	sample->columns = palloc0(sizeof(SampleColumn *) * (whole->rel->max_attr + 1));
	whole->sample = sample;

	uint16 *places = scattered_places(sample->nrows);

	for (int attnum = -1; (attnum = bms_next_member(wanted, attnum)) >= 0;)
		sample->columns[attnum] = merge_column(root, whole, (AttrNumber) attnum, places);
}

/* The rows of all leaves if their stored samples are too much to load, otherwise 0. */
static double
rows_if_too_many(PlannerInfo *root, List *leaves)
{
	double stored = 0;
	double rows = 0;
	ListCell *cell;

	foreach (cell, leaves)
	{
		const TableStats *stats = table_stats(root, lfirst(cell));

		stored += stats != NULL ? stats->sample_rows
		                        : Min(((RelOptInfo *) lfirst(cell))->tuples, cbo_sample_rows);
		rows += ((RelOptInfo *) lfirst(cell))->tuples;
	}
	return stored > MOST_STORED_ROWS ? rows : 0;
}

static ScanEstimate *
estimate_append(PlannerInfo *root, RelOptInfo *rel, const Bitmapset *wanted, double budget)
{
	ScanEstimate *whole = postgres_estimate(rel);

	if (estimate_from_rollup(root, wanted, budget, whole))
		return whole;

	List *leaves = table_leaves(root, rel);
	int affordable =
	    (int) Min(Max(budget / SAMPLED_LEAF_COST, FEWEST_SAMPLED_LEAVES), MOST_SAMPLED_LEAVES);
	int stride = list_length(leaves) / (affordable + 1) + 1;
	double all_rows = rows_if_too_many(root, leaves);
	double correction = 1;
	ListCell *cell;

	whole->rows = 0;
	whole->table_rows = 0;
	foreach (cell, leaves)
	{
		RelOptInfo *leaf = lfirst(cell);
		bool is_sampled = foreach_current_index(cell) % stride == 0;
		double share = all_rows > 0 ? Max(leaf->tuples, 1) / all_rows : 1.0 / list_length(leaves);
		ScanEstimate *part =
		    estimate_leaf(root, leaf, stride == 1 ? leaf_columns(root, rel, leaf, wanted) : NULL,
		                  is_sampled ? budget * stride * share : 0, all_rows > 0 ? share : 1);

		if (is_sampled)
			correction = part->rows / Max(leaf->rows, 1);
		else if (budget > 0 && leaf->baserestrictinfo != NIL)
			part->rows = Min(leaf->rows * correction, part->table_rows);
		whole->leaves = lappend(whole->leaves, part);
		whole->rows += part->rows;
		whole->table_rows += part->table_rows;
		whole->is_final &= part->is_final && stride == 1;
		if (is_sampled && part->table_rows > 0 && strcmp(part->source, "postgres") != 0)
			whole->source = part->source;
	}
	if (budget > 0 && stride == 1 && wanted != NULL)
		merge_samples(root, whole, wanted, budget);
	return whole;
}

/* Hive estimates a partitioned table as a whole; its partitions share the rows pro rata. */
static ScanEstimate *
estimate_like_hive(PlannerInfo *root, RelOptInfo *rel)
{
	ScanEstimate *whole = postgres_estimate(rel);
	ListCell *cell;

	if (!IS_SIMPLE_REL(rel) || rel->rtekind != RTE_RELATION)
		return whole;
	whole->rows = hive_scan_rows(root, rel);
	whole->table_rows = 0;
	whole->source = "hive";
	foreach (cell, table_leaves(root, rel))
	{
		ScanEstimate *part = postgres_estimate(lfirst(cell));
		const TableStats *stats = table_stats(root, part->rel);

		whole->table_rows += stats != NULL ? stats->rows : part->table_rows;
		part->rows *= whole->rows / Max(rel->rows, 1);
		part->source = whole->source;
		if (part->rel != rel)
			whole->leaves = lappend(whole->leaves, part);
	}
	whole->table_rows = Max(whole->table_rows, whole->rows);
	return whole;
}

ScanEstimate *
estimate_scan(PlannerInfo *root, RelOptInfo *rel, const Bitmapset *wanted, double budget)
{
	if (cbo_estimator == ESTIMATOR_POSTGRES || IS_DUMMY_REL(rel))
		return postgres_estimate(rel);
	if (cbo_estimator == ESTIMATOR_HIVE)
		return estimate_like_hive(root, rel);
	if (!cbo_fetch_column_stats)
		budget = 0;
	if (IS_SIMPLE_REL(rel) && planner_rt_fetch(rel->relid, root)->inh)
		return estimate_append(root, rel, wanted, budget);
	return estimate_leaf(root, rel, wanted, budget, 1);
}
