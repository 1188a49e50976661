/*
 * Chooses a uniform sample from a stream of unknown length. The caller keeps the items, in an array
 * that this only directs. The same seed and length always give the same choice.
 */
#ifndef CBO_SKETCH_RESERVOIR_H
#define CBO_SKETCH_RESERVOIR_H

#include <stdbool.h>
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

/*
 * A merge thins two samples of different streams to one rate, the highest that both and the limit
 * allow. This returns how many of the reservoir's own items stay, and how many of the other's come.
 */
extern int sketch_reservoir_plan_merge(Reservoir *reservoir, int other_size, int64_t other_seen,
                                       int limit, int *taken);

/* Whether the next of the "left" items is among the "wanted" that are still to be taken. */
extern bool sketch_reservoir_takes(Reservoir *reservoir, int wanted, int left);

/* Lists the positions of the items, of which there are at most 65,536, in random order. */
extern void sketch_reservoir_shuffle(Reservoir *reservoir, uint16_t *order);

#endif
