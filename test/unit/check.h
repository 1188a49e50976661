/* Assertions and a seeded random generator for the unit tests. A failed check ends the program. */
#ifndef CBO_TEST_CHECK_H
#define CBO_TEST_CHECK_H

#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

/* Takes a printf format and its arguments, to say which case failed. */
#define CHECK_THAT(condition, ...)                                                                 \
	do                                                                                             \
	{                                                                                              \
		if (!(condition))                                                                          \
		{                                                                                          \
			fprintf(stderr, "%s:%d: check failed: ", __FILE__, __LINE__);                          \
			fprintf(stderr, __VA_ARGS__);                                                          \
			fputc('\n', stderr);                                                                   \
			exit(EXIT_FAILURE);                                                                    \
		}                                                                                          \
	} while (0)

#define CHECK(condition) CHECK_THAT(condition, "%s", #condition)

/* The tolerance is relative to the expected value. */
#define CHECK_NEAR(actual, expected, tolerance)                                                    \
	do                                                                                             \
	{                                                                                              \
		double check_actual = (double) (actual);                                                   \
		double check_expected = (double) (expected);                                               \
                                                                                                   \
		CHECK_THAT(fabs(check_actual - check_expected) <= fabs(check_expected) * (tolerance),      \
		           "%s is %.17g, not %.17g", #actual, check_actual, check_expected);               \
	} while (0)

/* SplitMix64. Any state is a good seed: Random random = {42}. */
typedef struct Random
{
	uint64_t state;
} Random;

static inline uint64_t
random_next(Random *random)
{
	uint64_t bits = random->state += UINT64_C(0x9E3779B97F4A7C15);

	bits = (bits ^ (bits >> 30)) * UINT64_C(0xBF58476D1CE4E5B9);
	bits = (bits ^ (bits >> 27)) * UINT64_C(0x94D049BB133111EB);
	return bits ^ (bits >> 31);
}

/* From 0 to limit - 1. */
static inline int
random_below(Random *random, int limit)
{
	return (int) (random_next(random) % (uint64_t) limit);
}

/* In [0, 1). */
static inline double
random_fraction(Random *random)
{
	return (double) (random_next(random) >> 11) * 0x1p-53;
}

#endif
