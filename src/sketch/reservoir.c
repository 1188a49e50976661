/* Reservoir sampling, with a capacity that can fall as memory runs out. */
#include "sketch/reservoir.h"

#include <math.h>

#include "sketch/mix.h"

void
sketch_reservoir_init(Reservoir *reservoir, int capacity, uint64_t seed)
{
	*reservoir = (Reservoir){.capacity = capacity, .random = sketch_mix(seed)};
}

int
sketch_reservoir_offer(Reservoir *reservoir)
{
	reservoir->seen++;
	if (reservoir->size < reservoir->capacity)
		return reservoir->size++;

	int64_t position = sketch_random_below(&reservoir->random, reservoir->seen);

	return position < reservoir->size ? (int) position : RESERVOIR_SKIP;
}

void *
sketch_reservoir_shrink(Reservoir *reservoir, void **items)
{
	int64_t position = sketch_random_below(&reservoir->random, reservoir->size);
	void *item = items[position];

	reservoir->capacity = --reservoir->size;
	items[position] = items[reservoir->size];
	return item;
}

/* How large a sample of all the items would be, at the rate of this sample of some. */
static double
size_at_rate(int size, int64_t seen, int64_t all)
{
	return size == seen ? (double) all : floor((double) size * (double) all / (double) seen);
}

int
sketch_reservoir_plan_merge(Reservoir *reservoir, int other_size, int64_t other_seen, int limit,
                            int *taken)
{
	int64_t all = reservoir->seen + other_seen;
	int total = (int) fmin(limit, fmin(size_at_rate(reservoir->size, reservoir->seen, all),
	                                   size_at_rate(other_size, other_seen, all)));

	*taken = 0;
	if (total == 0)
		return 0;

	/* Rounding is random, and differs from merge to merge, so that small streams get their due. */
	reservoir->random ^= sketch_mix((uint64_t) all);

	double rounding = (double) sketch_random_below(&reservoir->random, all);
	double share = floor(((double) total * (double) other_seen + rounding) / (double) all);

	*taken = (int) fmax(fmin(share, other_size), total - reservoir->size);
	return total - *taken;
}

bool
sketch_reservoir_takes(Reservoir *reservoir, int wanted, int left)
{
	return sketch_random_below(&reservoir->random, left) < wanted;
}

void
sketch_reservoir_shuffle(Reservoir *reservoir, uint16_t *order)
{
	for (int i = 0; i < reservoir->size; i++)
		order[i] = (uint16_t) i;
	for (int last = reservoir->size - 1; last > 0; last--)
	{
		int64_t position = sketch_random_below(&reservoir->random, last + 1);
		uint16_t item = order[position];

		order[position] = order[last];
		order[last] = item;
	}
}
