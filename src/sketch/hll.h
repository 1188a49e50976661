/* HyperLogLog: counts distinct 64-bit hashes in fixed memory, which the caller provides. */
#ifndef CBO_SKETCH_HLL_H
#define CBO_SKETCH_HLL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define HLL_MIN_PRECISION 4
#define HLL_MAX_PRECISION 20

typedef struct Hll
{
	int precision;       /* a hash's first bits, this many, choose its register */
	uint8_t registers[]; /* the latest position of the first 1 among the other bits; 0 if unused */
} Hll;

/* The least precision at which two standard errors are within this fraction of the count. */
extern int sketch_hll_precision(double relative_error);
extern size_t sketch_hll_size(int precision);
extern Hll *sketch_hll_init(void *memory, int precision);
extern double sketch_hll_count(const Hll *hll);

/* The result has the lower of the two precisions, and equals a sketch built from both inputs. */
extern void sketch_hll_merge(Hll *into, const Hll *from);

/* The encoding is the same on every machine, and equal sketches have equal bytes. */
extern size_t sketch_hll_encoded_size(const Hll *hll);
extern void sketch_hll_encode(const Hll *hll, uint8_t *bytes);

/* Returns NULL for a valid encoding, or else a sentence that says what is wrong with it. */
extern const char *sketch_hll_validate(const uint8_t *bytes, size_t size);

/* These two take valid encodings only. */
extern int sketch_hll_encoded_precision(const uint8_t *bytes);
extern void sketch_hll_merge_encoded(Hll *into, const uint8_t *bytes, size_t size);

static inline void
sketch_hll_prefetch(const Hll *hll, uint64_t hash)
{
	__builtin_prefetch(&hll->registers[hash >> (64 - hll->precision)]);
}

static inline void
sketch_hll_add(Hll *hll, uint64_t hash)
{
	int precision = hll->precision;
	uint8_t *slot = &hll->registers[hash >> (64 - precision)];
	uint64_t rest = (hash << precision) | (UINT64_C(1) << (precision - 1));
	uint8_t rank = (uint8_t) (__builtin_clzll(rest) + 1);

	*slot = rank > *slot ? rank : *slot;
}

#endif
