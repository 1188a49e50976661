/* HyperLogLog: accuracy, merging, and the encoding. */
#include <string.h>

#include "check.h"
#include "sketch/hll.h"
#include "sketch/mix.h"

static Hll *
sketch_of_range(int precision, uint64_t first, uint64_t count)
{
	Hll *hll = sketch_hll_init(malloc(sketch_hll_size(precision)), precision);

	for (uint64_t i = 0; i < count; i++)
		sketch_hll_add(hll, sketch_mix(first + i));
	return hll;
}

static bool
same_sketch(const Hll *a, const Hll *b)
{
	return a->precision == b->precision &&
	       memcmp(a->registers, b->registers, (size_t) 1 << a->precision) == 0;
}

static uint8_t *
encode(const Hll *hll, size_t *size)
{
	*size = sketch_hll_encoded_size(hll);

	uint8_t *bytes = malloc(*size);

	sketch_hll_encode(hll, bytes);
	return bytes;
}

/* Consecutive integers, as keys mostly are, at sizes on both sides of the number of registers. */
static void
test_error_is_as_promised(double error, int trials)
{
	int precision = sketch_hll_precision(error);
	Random random = {1};
	int within = 0;
	double bias = 0;

	for (int trial = 0; trial < trials; trial++)
	{
		double count = ceil(pow(2, precision - 4 + 8 * random_fraction(&random)));
		Hll *hll = sketch_of_range(precision, random_next(&random), (uint64_t) count);
		double relative = sketch_hll_count(hll) / count - 1;

		CHECK_THAT(fabs(relative) < 2.5 * error, "%g values: off by %g", count, relative);
		within += fabs(relative) <= error;
		bias += relative / trials;
		free(hll);
	}
	CHECK_THAT(within >= 0.95 * trials, "%d of %d within %g", within, trials, error);
	CHECK_THAT(fabs(bias) < error / 5, "bias %g at %g", bias, error);
}

static void
test_small_counts_round_to_exact(void)
{
	for (uint64_t count = 0; count <= 40; count++)
	{
		Hll *hll = sketch_of_range(16, 0, count);

		CHECK(rint(sketch_hll_count(hll)) == (double) count);
		free(hll);
	}
}

static void
test_merge_equals_sketch_of_union(void)
{
	Random random = {2};

	for (int trial = 0; trial < 300; trial++)
	{
		int precision_a = HLL_MIN_PRECISION + random_below(&random, 9);
		int precision_b = HLL_MIN_PRECISION + random_below(&random, 9);
		uint64_t count_a = 1 + random_below(&random, 1 << random_below(&random, 14));
		uint64_t start_b = random_below(&random, (int) count_a);
		uint64_t count_b = count_a - start_b + random_below(&random, 3000);
		Hll *direct = sketch_of_range(precision_a, 0, count_a);
		Hll *through_bytes = sketch_of_range(precision_a, 0, count_a);
		Hll *b = sketch_of_range(precision_b, start_b, count_b);
		Hll *both = sketch_of_range(precision_a < precision_b ? precision_a : precision_b, 0,
		                            start_b + count_b);
		size_t size;
		uint8_t *bytes = encode(b, &size);

		CHECK(sketch_hll_validate(bytes, size) == NULL);
		sketch_hll_merge(direct, b);
		sketch_hll_merge_encoded(through_bytes, bytes, size);
		CHECK_THAT(same_sketch(direct, both), "trial %d", trial);
		CHECK_THAT(same_sketch(through_bytes, both), "trial %d", trial);
		free(direct);
		free(through_bytes);
		free(b);
		free(both);
		free(bytes);
	}
}

/* Whatever passes as valid must be the one encoding of some sketch. */
static bool
check_if_valid(const uint8_t *bytes, size_t size)
{
	if (sketch_hll_validate(bytes, size) != NULL)
		return false;

	Hll *hll = sketch_of_range(sketch_hll_encoded_precision(bytes), 0, 0);
	size_t new_size;

	sketch_hll_merge_encoded(hll, bytes, size);

	uint8_t *again = encode(hll, &new_size);

	CHECK(new_size == size && memcmp(again, bytes, size) == 0);
	CHECK(isfinite(sketch_hll_count(hll)));
	free(again);
	free(hll);
	return true;
}

static void
test_damaged_encodings(void)
{
	Random random = {3};
	int accepted = 0;
	int trials = 5000;

	for (int trial = 0; trial < trials; trial++)
	{
		Hll *hll = sketch_of_range(4 + random_below(&random, 3), trial, random_below(&random, 40));
		size_t size;
		uint8_t *bytes = encode(hll, &size);

		bytes[random_below(&random, (int) size)] ^= (uint8_t) (1 << random_below(&random, 8));
		if (random_below(&random, 4) == 0)
			size = 1 + random_below(&random, (int) size);
		bytes = realloc(bytes, size);
		accepted += check_if_valid(bytes, size);
		free(bytes);
		free(hll);
	}
	CHECK(accepted > 0 && accepted < trials);
}

int
main(void)
{
	test_error_is_as_promised(0.01, 40);
	test_error_is_as_promised(0.05, 400);
	test_error_is_as_promised(0.25, 400);
	test_small_counts_round_to_exact();
	test_merge_equals_sketch_of_union();
	test_damaged_encodings();
	return EXIT_SUCCESS;
}
