/*
 * A blocked Bloom filter of 64-bit hashes, in memory that the caller provides.
 *
 * All the bits of a hash lie in one word, so a test is one load, one cache line and no branch.
 */
#ifndef CBO_SKETCH_BLOOM_H
#define CBO_SKETCH_BLOOM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct Bloom
{
	uint64_t *words;
	uint64_t word_mask;
} Bloom;

/*
 * The bytes for this many hashes: enough to pass under 1% of the others, if max_size allows.
 * Returns 0 if a filter within max_size would pass most of them.
 */
extern size_t sketch_bloom_size(double hashes, size_t max_size);

/* The size is one that sketch_bloom_size() returned, and the memory is aligned for words. */
extern Bloom sketch_bloom_init(void *memory, size_t size);

/* The low 24 bits of a hash choose four bits of a word, and the rest choose the word. */
static inline uint64_t
sketch_bloom_bits(uint64_t hash)
{
	return (UINT64_C(1) << (hash & 63)) | (UINT64_C(1) << ((hash >> 6) & 63)) |
	       (UINT64_C(1) << ((hash >> 12) & 63)) | (UINT64_C(1) << ((hash >> 18) & 63));
}

static inline uint64_t *
sketch_bloom_word(const Bloom *bloom, uint64_t hash)
{
	return &bloom->words[(hash >> 24) & bloom->word_mask];
}

static inline void
sketch_bloom_add(Bloom *bloom, uint64_t hash)
{
	*sketch_bloom_word(bloom, hash) |= sketch_bloom_bits(hash);
}

static inline bool
sketch_bloom_may_hold(const Bloom *bloom, uint64_t hash)
{
	return (sketch_bloom_bits(hash) & ~*sketch_bloom_word(bloom, hash)) == 0;
}

#endif
