/* Quantiles, picked from points and merged, against true ranks. */
#include "check.h"
#include "sketch/quantiles.h"

#define QUANTILES 101
#define MAX_PARTS 8
#define MAX_PART_ROWS 3000

static int
compare_points(const void *a, const void *b)
{
	uintptr_t left = ((const WeightedPoint *) a)->value;
	uintptr_t right = ((const WeightedPoint *) b)->value;

	return (left > right) - (left < right);
}

static void
sort_and_pick(WeightedPoint *points, int npoints, uintptr_t *quantiles)
{
	qsort(points, npoints, sizeof(WeightedPoint), compare_points);
	sketch_quantiles_pick(points, npoints, quantiles, QUANTILES);
}

static void
check_ranks(const WeightedPoint *rows, int nrows, const uintptr_t *quantiles, double tolerance)
{
	for (int i = 0; i < QUANTILES; i++)
	{
		double wanted = (double) i / (QUANTILES - 1);
		double below = 0;
		double up_to = 0;

		for (int row = 0; row < nrows; row++)
		{
			below += rows[row].value < quantiles[i];
			up_to += rows[row].value <= quantiles[i];
		}
		CHECK_THAT(below / nrows <= wanted + tolerance && up_to / nrows >= wanted - tolerance,
		           "quantile %d spans ranks %g to %g", i, below / nrows, up_to / nrows);
		CHECK(i != 0 || below == 0);
		CHECK(i != QUANTILES - 1 || up_to == nrows);
	}
}

/* Parts differ in size and range, may overlap, and may have few distinct values. */
static void
test_merged_quantiles(Random *random)
{
	static WeightedPoint rows[MAX_PARTS * MAX_PART_ROWS];
	WeightedPoint points[MAX_PARTS * QUANTILES];
	uintptr_t quantiles[QUANTILES];
	int nparts = 1 + random_below(random, MAX_PARTS);
	int nrows = 0;

	for (int part = 0; part < nparts; part++)
	{
		int size = 1 + random_below(random, MAX_PART_ROWS);
		int low = random_below(random, 10000);
		int span = 1 << random_below(random, 15);

		for (int i = 0; i < size; i++)
			rows[nrows + i] = (WeightedPoint){low + random_below(random, span), 1};
		sort_and_pick(rows + nrows, size, quantiles);
		check_ranks(rows + nrows, size, quantiles, 1e-9);
		for (int i = 0; i < QUANTILES; i++)
			points[part * QUANTILES + i] =
			    (WeightedPoint){quantiles[i], sketch_quantile_weight(i, QUANTILES, size)};
		nrows += size;
	}
	sort_and_pick(points, nparts * QUANTILES, quantiles);
	check_ranks(rows, nrows, quantiles, 0.0051);
}

int
main(void)
{
	Random random = {1};

	for (int trial = 0; trial < 40; trial++)
		test_merged_quantiles(&random);
	return EXIT_SUCCESS;
}
