/*
 * Estimates a partitioned table from its roll-up, as if it were one table.
 *
 * The filters run once, on the roll-up's sample, in which each row knows its partition. Partitions
 * that the roll-up does not have as they are now are estimated one by one.
 */
#include "postgres.h"

#include <math.h>

#include "lib/ilist.h"
#include "optimizer/optimizer.h"
#include "utils/memutils.h"

#include "estimate/rollup_rows.h"
#include "estimate/table.h"
#include "estimate/table_rows.h"

/* A query must read this share of the roll-up's rows, or this many partitions, to use it. */
#define LEAST_READ_SHARE 0.5
#define MANY_PARTITIONS 32

/* Its sample stands for the other partitions too, as long as it has this share of the rows. */
#define LEAST_COVERED_SHARE 0.8

/* PostgreSQL's idea of how the passing rows spread over partitions counts for this many hits. */
#define SPREAD_PRIOR_HITS 3.0

/* Finding a cover visits every partition, so it is kept for as long as its relation exists. */
typedef struct KnownCover
{
	dlist_node link;
	MemoryContextCallback forget;
	const RelOptInfo *rel;
	bool is_usable;
	RollupCover cover;
} KnownCover;

static dlist_head known_covers = DLIST_STATIC_INIT(known_covers);

static void
forget_cover(void *arg)
{
	dlist_delete(&((KnownCover *) arg)->link);
}

static int
current_member(const Members *members, const TableStats *stats)
{
	int member = stats != NULL ? members_find(members, stats->relid) : -1;

	if (member < 0 || members->members[member].gathered_at != stats->gathered_at ||
	    !table_sizes_are_close(members->members[member].rows, stats->rows))
		return -1;
	return member;
}

/* Fills in the leaves, and says whether the roll-up should be used. */
static bool
find_cover(PlannerInfo *root, List *leaves, RollupCover *cover)
{
	double other_rows = 0;
	ListCell *cell;

	foreach (cell, leaves)
	{
		CoveredLeaf *leaf = &cover->leaves[cover->nleaves++];

		leaf->rel = lfirst(cell);
		leaf->rows = leaf->rel->tuples;
		leaf->stats = table_current_stats(root, leaf->rel, &leaf->rows);
		cover->gathered_rows += leaf->stats != NULL ? leaf->stats->rows : 0;
	}

	/* A query of a few partitions does not even load the members. */
	if ((cover->nleaves < MANY_PARTITIONS &&
	     cover->gathered_rows < LEAST_READ_SHARE * cover->rollup->rows) ||
	    (cover->members = members_of(cover->rollup)) == NULL)
		return false;
	for (CoveredLeaf *leaf = cover->leaves; leaf < cover->leaves + cover->nleaves; leaf++)
	{
		leaf->member = current_member(cover->members, leaf->stats);
		cover->ncovered += leaf->member >= 0;
		if (leaf->member >= 0)
			cover->covered_rows += leaf->rows;
		else if (leaf->stats != NULL || leaf->rel->pages > 0 || !table_is_plain(root, leaf->rel))
			other_rows += leaf->rows;
	}
	cover->is_exact = cover->ncovered == cover->members->count && other_rows == 0;
	return cover->covered_rows > LEAST_COVERED_SHARE * (cover->covered_rows + other_rows) &&
	       (cover->ncovered == cover->members->count || members_are_attached(cover->rollup));
}

const RollupCover *
rollup_cover(PlannerInfo *root, RelOptInfo *rel)
{
	dlist_iter iter;

	if (!IS_SIMPLE_REL(rel) || rel->part_scheme == NULL)
		return NULL;
	dlist_foreach (iter, &known_covers)
	{
		KnownCover *known = dlist_container(KnownCover, link, iter.cur);

		if (known->rel == rel)
			return known->is_usable ? &known->cover : NULL;
	}

	const TableStats *rollup = stats_table(planner_rt_fetch(rel->relid, root)->relid);
	List *leaves = rollup != NULL ? table_leaves(root, rel) : NIL;

	if (list_length(leaves) < 2)
		return NULL;

	MemoryContext context = GetMemoryChunkContext(rel);
	KnownCover *known = MemoryContextAllocZero(context, sizeof(KnownCover));

	known->rel = rel;
	known->cover.rollup = rollup;
	known->cover.leaves = MemoryContextAlloc(context, list_length(leaves) * sizeof(CoveredLeaf));
	known->is_usable = find_cover(root, leaves, &known->cover);
	known->forget = (MemoryContextCallback){.func = forget_cover, .arg = known};
	MemoryContextRegisterResetCallback(context, &known->forget);
	dlist_push_head(&known_covers, &known->link);
	return known->is_usable ? &known->cover : NULL;
}

/* Drops the passing rows of partitions that are not covered, and counts those of the others. */
static int *
count_hits(const RollupCover *cover, RelSample *sample)
{
	int *hits = palloc(cover->members->count * sizeof(int));
	uint16 *passing = palloc((sample->npassing + 1) * sizeof(uint16));
	int npassing = 0;

	memset(hits, -1, cover->members->count * sizeof(int));
	for (int i = 0; i < cover->nleaves; i++)
		if (cover->leaves[i].member >= 0)
			hits[cover->leaves[i].member] = 0;
	for (int i = 0; i < sample->npassing; i++)
	{
		int row = sample_passing_row(sample, i);
		int *count = &hits[cover->members->origins[row]];

		if (*count < 0)
			continue;
		(*count)++;
		passing[npassing++] = (uint16) row;
	}
	sample->passing = passing;
	sample->npassing = npassing;
	return hits;
}

static double
expected_rows(const CoveredLeaf *leaf)
{
	if (leaf->rel->baserestrictinfo == NIL)
		return leaf->rows;
	return leaf->rows * leaf->rel->rows / Max(leaf->rel->tuples, 1);
}

/* The share of the passing rows that each leaf has: by its hits, where there are enough to tell. */
static double *
spread_over_leaves(const RollupCover *cover, const int *hits, int all_hits)
{
	double *shares = palloc0(cover->nleaves * sizeof(double));
	double all_expected = 0;
	double total = 0;

	for (int i = 0; i < cover->nleaves; i++)
		if (cover->leaves[i].member >= 0)
			all_expected += shares[i] = Max(expected_rows(&cover->leaves[i]), 1e-6);
	for (int i = 0; i < cover->nleaves; i++)
	{
		if (hits != NULL && cover->leaves[i].member >= 0)
			shares[i] *= (hits[cover->leaves[i].member] + SPREAD_PRIOR_HITS) /
			             (all_hits * shares[i] / all_expected + SPREAD_PRIOR_HITS);
		total += shares[i];
	}
	for (int i = 0; i < cover->nleaves; i++)
		shares[i] /= total;
	return shares;
}

/* Returns the covered leaves' rows that pass. Sets the hits of each, if a filter was sampled. */
static double
sample_rollup(PlannerInfo *root, const RollupCover *cover, const Bitmapset *wanted, double budget,
              ScanEstimate *whole, int **hits)
{
	double expected = 0;
	double member_rows = 0;

	for (const CoveredLeaf *leaf = cover->leaves; leaf < cover->leaves + cover->nleaves; leaf++)
		if (leaf->member >= 0)
		{
			expected += expected_rows(leaf);
			member_rows += cover->members->members[leaf->member].rows;
		}

	/* PostgreSQL expects at least one row of each partition. */
	if (expected < 2 * cover->ncovered && whole->rel->baserestrictinfo != NIL)
		expected = fmin(expected, cover->rollup->rows *
		                              clauselist_selectivity(root, whole->rel->baserestrictinfo, 0,
		                                                     JOIN_INNER, NULL));
	whole->source = "statistics";
	whole->is_final = budget > 0;
	if (budget <= 0)
		return expected;

	TableProbe probe = table_probe_create(root, whole->rel, wanted, budget);
	RelSample *sample = table_probe_stored_sample(
	    &probe, cover->rollup, cover->rollup->rows * cover->covered_rows / member_rows);

	if (sample == NULL)
		return expected;

	bool is_filtered = sample->passing != NULL;

	whole->sample = sample;
	whole->is_final = sample->nrows == cover->rollup->sample_rows;
	sample->is_prefiltered = cover->ncovered < cover->members->count;
	if (!is_filtered && sample->is_prefiltered)
		count_hits(cover, sample);
	if (!is_filtered)
		return expected;
	*hits = count_hits(cover, sample);
	whole->source = "sample";

	/* The partitions make the better prior, as ANALYZE may not have seen their parent. */
	return table_probe_rows(&probe, sample, cover->covered_rows, expected);
}

bool
estimate_from_rollup(PlannerInfo *root, const Bitmapset *wanted, double budget, ScanEstimate *whole)
{
	const RollupCover *cover = rollup_cover(root, whole->rel);
	int *hits = NULL;

	if (cover == NULL)
		return false;

	double covered = sample_rollup(root, cover, wanted, budget, whole, &hits);
	double *shares = spread_over_leaves(cover, hits, hits != NULL ? whole->sample->npassing : 0);
	ScanEstimate *parts = palloc(cover->nleaves * sizeof(ScanEstimate));

	whole->rows = 0;
	whole->table_rows = 0;
	for (int i = 0; i < cover->nleaves; i++)
	{
		const CoveredLeaf *leaf = &cover->leaves[i];
		ScanEstimate *part = &parts[i];

		if (leaf->member >= 0)
			*part = (ScanEstimate){.rel = leaf->rel,
			                       .rows = Min(covered * shares[i], leaf->rows),
			                       .table_rows = leaf->rows,
			                       .source = whole->source};
		else
			part = estimate_scan(root, leaf->rel, NULL, budget / cover->nleaves);
		whole->leaves = lappend(whole->leaves, part);
		whole->rows += part->rows;
		whole->table_rows += part->table_rows;
	}
	if (whole->sample != NULL && covered < LEAST_COVERED_SHARE * (whole->rows - 1))
		whole->sample = NULL;
	else if (whole->sample != NULL && whole->sample->rate < 1 && whole->rows > covered)
		whole->sample->rate *= Max(covered, 1) / Max(whole->rows, 1);
	return true;
}
