/* Sizes and clears a Bloom filter. What runs for each row is in the header. */
#include "sketch/bloom.h"

#include <string.h>

/* With four bits set in one word, these pass about 0.5% and 55% of the hashes never added. */
#define WANTED_BITS_PER_HASH 16
#define FEWEST_BITS_PER_HASH 2

/* A smaller filter is no quicker, and passes more. */
#define ROOMY_SIZE 4096

size_t
sketch_bloom_size(double hashes, size_t max_size)
{
	size_t size = sizeof(uint64_t);

	while (size <= max_size / 2 &&
	       (size < ROOMY_SIZE || (double) size * 8 < hashes * WANTED_BITS_PER_HASH))
		size *= 2;
	return size <= max_size && (double) size * 8 >= hashes * FEWEST_BITS_PER_HASH ? size : 0;
}

Bloom
sketch_bloom_init(void *memory, size_t size)
{
	return (Bloom){.words = memset(memory, 0, size), .word_mask = size / sizeof(uint64_t) - 1};
}
