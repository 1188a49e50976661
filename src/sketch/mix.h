/* Bit mixing, and a small random number generator built on it. */
#ifndef CBO_SKETCH_MIX_H
#define CBO_SKETCH_MIX_H

#include <stdint.h>

#define SKETCH_GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

/* SplitMix64's output function: one to one, and every input bit reaches every output bit. */
static inline uint64_t
sketch_mix(uint64_t bits)
{
	bits += SKETCH_GOLDEN_RATIO;
	bits = (bits ^ (bits >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
	bits = (bits ^ (bits >> 27)) * UINT64_C(0x94d049bb133111eb);
	return bits ^ (bits >> 31);
}

/* Uniform in [0, limit), for a limit far below 2^53. Any state is a good seed. */
static inline int64_t
sketch_random_below(uint64_t *state, int64_t limit)
{
	double fraction = (double) (int64_t) (sketch_mix(*state) >> 11) * 0x1p-53;

	*state += SKETCH_GOLDEN_RATIO;
	return (int64_t) (fraction * (double) limit);
}

#endif
