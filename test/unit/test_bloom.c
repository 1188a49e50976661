/* The Bloom filter: it never loses a hash, and passes few others. */
#include "sketch/bloom.h"
#include "sketch/mix.h"

#include "check.h"

#define STRANGERS 200000

/* Adds the multiples of "step", and returns the share of other numbers that pass. */
static double
false_positive_rate(int count, uint64_t step, size_t max_size)
{
	size_t size = sketch_bloom_size(count, max_size);

	CHECK(size > 0 && size <= max_size);

	void *memory = malloc(size);
	Bloom bloom = sketch_bloom_init(memory, size);
	int passed = 0;

	for (int i = 0; i < count; i++)
		sketch_bloom_add(&bloom, sketch_mix(i * step));
	for (int i = 0; i < count; i++)
		CHECK_THAT(sketch_bloom_may_hold(&bloom, sketch_mix(i * step)), "lost %d of %d", i, count);
	for (int i = 0; i < STRANGERS; i++)
		passed += sketch_bloom_may_hold(&bloom, sketch_mix((count + i) * step));
	free(memory);
	return (double) passed / STRANGERS;
}

static void
test_accuracy(void)
{
	CHECK(false_positive_rate(0, 1, SIZE_MAX) == 0);
	for (int count = 1; count <= 1 << 18; count *= 8)
	{
		CHECK_THAT(false_positive_rate(count, 1, SIZE_MAX) < 0.01, "%d neighbours", count);
		CHECK_THAT(false_positive_rate(count, UINT64_C(1) << 32, SIZE_MAX) < 0.01, "%d far apart",
		           count);
	}
}

static void
test_limited_memory(void)
{
	double crowded = false_positive_rate(1 << 16, 1, 1 << 15);

	CHECK(crowded > 0.05 && crowded < 0.25);
	CHECK(false_positive_rate(1, 1, sizeof(uint64_t)) < 0.01);
	CHECK(sketch_bloom_size(1e6, 100000) == 0);
	CHECK(sketch_bloom_size(1, 7) == 0);
	CHECK(sketch_bloom_size(1e30, SIZE_MAX) == 0);
	CHECK(sketch_bloom_size(1e5, 100000) == 1 << 16);
	CHECK(sketch_bloom_size(1 << 20, SIZE_MAX) == 2 << 20);
}

int
main(void)
{
	test_accuracy();
	test_limited_memory();
	return 0;
}
