/* Distinct counts from sampled blocks, against the truth. */
#include <stdbool.h>

#include "check.h"
#include "sketch/mix.h"
#include "sketch/recurrence.h"

#define ROWS 1000000
#define ROWS_PER_BLOCK 100
#define SLOTS 16384

typedef int (*Column)(int row);

static int
unique(int row)
{
	return row;
}

static int
clustered(int row)
{
	return row / 5;
}

static int
spread(int row)
{
	return row % (ROWS / 5);
}

static int
few(int row)
{
	return (int) (sketch_mix(row) % 300);
}

static int
half_hot(int row)
{
	return row % 2 == 0 ? 0 : row;
}

static Recurrence *
create(uint32_t nslots)
{
	return sketch_recurrence_init(malloc(sketch_recurrence_size(nslots)), nslots);
}

/* Two sketches take turns with the blocks. Merged, they must agree with one that saw all. */
static void
check_column(Column column, double distinct, double clump, double chance, double tolerance)
{
	Random random = {7};
	Recurrence *whole = create(SLOTS);
	Recurrence *parts[] = {create(SLOTS), create(SLOTS)};
	bool *is_seen = calloc(ROWS, sizeof(bool));
	double seen = 0;

	for (int block = 0; block < ROWS / ROWS_PER_BLOCK; block++)
	{
		if (random_fraction(&random) >= chance)
			continue;
		for (int row = block * ROWS_PER_BLOCK; row < (block + 1) * ROWS_PER_BLOCK; row++)
		{
			seen += !is_seen[column(row)];
			is_seen[column(row)] = true;
			sketch_recurrence_add(whole, sketch_mix(column(row)), block + 1);
			sketch_recurrence_add(parts[block % 2], sketch_mix(column(row)), block + 1);
		}
	}
	CHECK_NEAR(seen * (1 + sketch_recurrence_unseen(whole, chance)), distinct, tolerance);
	CHECK_NEAR(sketch_recurrence_clump(whole), clump, 0.01);
	sketch_recurrence_merge(parts[0], parts[1]);
	CHECK(parts[0]->nvalues == whole->nvalues);
	CHECK(sketch_recurrence_unseen(parts[0], chance) == sketch_recurrence_unseen(whole, chance));
	free(whole);
	free(parts[0]);
	free(parts[1]);
	free(is_seen);
}

static void
check_rows_chosen_singly(void)
{
	Recurrence *tiny = create(4);

	CHECK(sketch_recurrence_unseen(tiny, 0.5) == 0);
	sketch_recurrence_add(tiny, 1, RECURRENCE_NO_CLUSTER);
	CHECK_NEAR(sketch_recurrence_unseen(tiny, 0.25), 3, 1e-9);
	sketch_recurrence_add(tiny, 1, RECURRENCE_NO_CLUSTER);
	CHECK(sketch_recurrence_unseen(tiny, 0.25) == 0);
	for (int i = 0; i < 1000; i++)
		sketch_recurrence_add(tiny, sketch_mix(i), RECURRENCE_NO_CLUSTER);
	CHECK(tiny->nvalues < 4);
	free(tiny);
}

int
main(void)
{
	const double chances[] = {0.1, 0.5};

	for (int i = 0; i < 2; i++)
	{
		check_column(unique, ROWS, 1, chances[i], 0.05);
		check_column(clustered, ROWS / 5.0, 5, chances[i], 0.05);
		check_column(spread, ROWS / 5.0, 1, chances[i], 0.15);
		check_column(few, 300, 1, chances[i], 0);
		check_column(half_hot, ROWS / 2.0, 1, chances[i], 0.05);
	}
	check_rows_chosen_singly();
	return 0;
}
