/* Reservoir sampling, with a capacity that can fall as memory runs out. */
#include "sketch/reservoir.h"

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

void
sketch_reservoir_shuffle(Reservoir *reservoir, void **items)
{
	for (int last = reservoir->size - 1; last > 0; last--)
	{
		int64_t position = sketch_random_below(&reservoir->random, last + 1);
		void *item = items[position];

		items[position] = items[last];
		items[last] = item;
	}
}
