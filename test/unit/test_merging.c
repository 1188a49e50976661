/* Merged hot keys keep their bounds, and merged samples stay uniform. */
#include "check.h"
#include "sketch/hotkeys.h"
#include "sketch/mix.h"
#include "sketch/reservoir.h"

#define DOMAIN 20000
#define PARTS 4
#define PART_LENGTH 50000

static HotKeys *
create_hot_keys(int capacity)
{
	return sketch_hotkeys_init(malloc(sketch_hotkeys_size(capacity)), capacity);
}

static void
check_bounds(const HotKeys *hot, int64_t *counts)
{
	for (int i = 0; i < hot->nkeys; i++)
	{
		const HotKey *key = &hot->keys[i];

		CHECK(key->count <= counts[key->value] && counts[key->value] <= key->count + key->missed);
		counts[key->value] = 0;
	}
	for (int key = 0; key < DOMAIN; key++)
		CHECK(counts[key] <= hot->floor);
}

/* Every other part has hot keys of its own. */
static void
check_hot_keys(int capacity)
{
	Random random = {capacity};
	int64_t *counts = calloc(DOMAIN, sizeof(int64_t));
	HotKeys *merged = create_hot_keys(capacity);

	for (int part = 0; part < PARTS; part++)
	{
		HotKeys *hot = create_hot_keys(capacity);

		for (int i = 0; i < PART_LENGTH; i++)
		{
			int key = ((int) pow(DOMAIN, random_fraction(&random)) + part % 2 * 100) % DOMAIN;

			counts[key]++;
			sketch_hotkeys_add(hot, sketch_mix(key), 1)->value = key;
		}
		sketch_hotkeys_begin_merge(merged, hot->floor);
		for (int i = 0; i < hot->nkeys; i++)
			sketch_hotkeys_merge_key(merged, &hot->keys[i], hot->floor)->value = hot->keys[i].value;
		free(hot);
	}
	CHECK((merged->floor == 0) == (capacity >= DOMAIN));
	CHECK(merged->floor <= 5 * PARTS * PART_LENGTH / capacity);
	check_bounds(merged, counts);
	free(merged);
	free(counts);
}

static void
check_plan(int size, int seen, int other_size, int other_seen, int limit, int total)
{
	double taken_sum = 0;
	const int trials = 20000;

	for (int seed = 0; seed < trials; seed++)
	{
		Reservoir reservoir;
		int taken;

		sketch_reservoir_init(&reservoir, size, seed);
		reservoir.size = size;
		reservoir.seen = seen;

		int kept = sketch_reservoir_plan_merge(&reservoir, other_size, other_seen, limit, &taken);

		CHECK(kept + taken == total && kept <= size && taken <= other_size);
		taken_sum += taken;
	}
	CHECK_NEAR(taken_sum / trials,
	           total > 0 ? (double) total * other_seen / (seen + other_seen) : 0, 0.05);
}

int
main(void)
{
	check_hot_keys(64);
	check_hot_keys(1024);
	check_hot_keys(DOMAIN);
	check_plan(10, 10, 20, 20, 100, 30);        /* both whole */
	check_plan(100, 1000, 100, 4000, 100, 100); /* down to the limit */
	check_plan(100, 100, 10, 100, 100, 20);     /* down to the lower rate */
	check_plan(100, 10000, 30, 30, 100, 100);   /* less than one row's worth */
	check_plan(0, 0, 50, 500, 100, 50);
	check_plan(0, 0, 0, 0, 100, 0);
	return 0;
}
