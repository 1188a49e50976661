/*
 * Chooses a uniform sample from a stream of unknown length. The caller keeps the items, in an array
 * that this only directs. The same seed and length always give the same choice.
 */
#ifndef CBO_SKETCH_RESERVOIR_H
#define CBO_SKETCH_RESERVOIR_H

#include <stdint.h>

#define RESERVOIR_SKIP (-1)

typedef struct Reservoir
{
	int capacity;
	int size;
	int64_t seen;
	uint64_t random;
} Reservoir;

extern void sketch_reservoir_init(Reservoir *reservoir, int capacity, uint64_t seed);

/* The position that the stream's next item takes, in place of any there, or RESERVOIR_SKIP. */
extern int sketch_reservoir_offer(Reservoir *reservoir);

/* Makes the sample one item smaller for good, and returns the item that left. */
extern void *sketch_reservoir_shrink(Reservoir *reservoir, void **items);

extern void sketch_reservoir_shuffle(Reservoir *reservoir, void **items);

#endif
