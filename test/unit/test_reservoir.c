/* Reservoirs: every item is as likely as any other to be kept, and to come first. */
#include <stdbool.h>

#include "check.h"
#include "sketch/reservoir.h"

#define LENGTH 50
#define CAPACITY 10
#define TRIALS 40000

/* Items point into the array of counts. Returns the size of the sample. */
static int
draw(uint64_t seed, int length, bool shrinks, int *counts, void **items)
{
	Reservoir reservoir;

	sketch_reservoir_init(&reservoir, CAPACITY, seed);
	for (int i = 0; i < length; i++)
	{
		int position = sketch_reservoir_offer(&reservoir);

		if (position != RESERVOIR_SKIP)
			items[position] = &counts[i];
		if (shrinks && (i == 6 || i == 30))
			sketch_reservoir_shrink(&reservoir, items);
	}

	uint16_t order[CAPACITY];
	void *stored[CAPACITY];

	sketch_reservoir_shuffle(&reservoir, order);
	for (int i = 0; i < reservoir.size; i++)
		stored[i] = items[i];
	for (int i = 0; i < reservoir.size; i++)
		items[i] = stored[order[i]];
	return reservoir.size;
}

static void
test_prefix_is_uniform(int length, bool shrinks, int expected_size, int prefix)
{
	int counts[LENGTH] = {0};
	void *items[CAPACITY];

	for (int trial = 0; trial < TRIALS; trial++)
	{
		CHECK(draw(trial, length, shrinks, counts, items) == expected_size);
		for (int i = 0; i < prefix; i++)
		{
			++*(int *) items[i];
			for (int j = 0; j < i; j++)
				CHECK(items[i] != items[j]);
		}
	}

	double expected = (double) TRIALS * prefix / length;

	for (int i = 0; i < length; i++)
		CHECK_NEAR(counts[i], expected, 4.5 / sqrt(expected));
}

static void
test_same_seed_same_sample(void)
{
	int counts[LENGTH];
	void *first[CAPACITY];
	void *second[CAPACITY];

	draw(7, LENGTH, false, counts, first);
	draw(7, LENGTH, false, counts, second);
	for (int i = 0; i < CAPACITY; i++)
		CHECK(first[i] == second[i]);
}

int
main(void)
{
	test_prefix_is_uniform(LENGTH, false, CAPACITY, CAPACITY);
	test_prefix_is_uniform(LENGTH, false, CAPACITY, 1);
	test_prefix_is_uniform(LENGTH, true, 5, 5);
	test_prefix_is_uniform(4, false, 4, 1);
	test_same_seed_same_sample();
	return EXIT_SUCCESS;
}
