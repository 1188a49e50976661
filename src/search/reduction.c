/*
 * Prices runtime filters.
 *
 * A scan gets credit for the filter of the join right above it; higher joins only for the rows that
 * they need not probe or spill. Their filters reach the scan too, but to count that would make a
 * tree's cost depend on its inputs' shapes, and the search inexact. It would change few orders: the
 * join whose filter spares the most comes first, and leaves the others little to spare.
 */
#include "search/reduction.h"

#include <math.h>

#include "search/minmax.h"

/* Nanoseconds, as in cost.c. */
#define READ_KEY 15.0 /* from the hash table into the filter */
#define TEST_KEY 4.0
#define WALK_TO_KEY 20.0
#define ROUTE_KEY 60.0 /* to its partition */

/* As the executor decides: a filter that keeps more rows, or has more keys, may not be made. */
#define MOST_KEPT_SHARE 0.5
#define MOST_KEYS_PER_ROW 2.0
#define MOST_ROUTED_KEYS_PER_ROW 0.5

/* The share of the partitions that hold one of the keys. */
static double
reached_share(const ScanFiltering *scan, double keys, double kept_share)
{
	double if_scattered = 1 - pow(1 - 1 / scan->partitions, keys);
	double if_adjacent = lesser(kept_share + 1 / scan->partitions, if_scattered);

	/* A condition on a calendar mostly picks neighbouring days, but it may pick all Mondays. */
	return greater(scan->has_ranges ? sqrt(if_scattered * if_adjacent) : if_scattered, kept_share);
}

Reduction
reduction_by_keys(const JoinGraph *graph, const JoinTree *probe_side, const JoinTree *build_side,
                  double kept_rows)
{
	static const ScanFiltering of_join = {0};
	Reduction reduction = {.probe_rows = probe_side->rows};

	if (kept_rows >= probe_side->rows * MOST_KEPT_SHARE || probe_side->cost >= AVOIDED_METHOD)
		return reduction;

	bool is_scan = probe_side->rel >= 0;
	const ScanFiltering *scan = is_scan ? &graph->rels[probe_side->rel].filtering : &of_join;
	double kept_share = kept_rows / probe_side->rows;
	double read_share = 1;

	if (relset_overlaps(scan->pruned_by, build_side->set) &&
	    build_side->rows <= probe_side->rows * MOST_ROUTED_KEYS_PER_ROW)
	{
		read_share = reached_share(scan, build_side->rows, kept_share);
		reduction = (Reduction){.probe_rows = probe_side->rows * read_share,
		                        .spared_share = 1 - read_share,
		                        .cost = build_side->rows * ROUTE_KEY};
	}
	if (graph->has_runtime_filters && build_side->rows <= probe_side->rows * MOST_KEYS_PER_ROW &&
	    (!is_scan || relset_overlaps(scan->filtered_by, build_side->set)))
	{
		double test =
		    TEST_KEY + (relset_overlaps(scan->walked_by, build_side->set) ? WALK_TO_KEY : 0);

		reduction.cost += build_side->rows * READ_KEY + reduction.probe_rows * test;
		reduction.spared_share += (read_share - kept_share) * scan->avoidable_share;
		reduction.probe_rows = kept_rows;
	}
	return reduction;
}
