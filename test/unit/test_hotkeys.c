/* Hot keys against true counts, on streams of several shapes and orders. */
#include "check.h"
#include "sketch/hotkeys.h"
#include "sketch/mix.h"

#define DOMAIN 200000

typedef enum Order
{
	ORDER_RANDOM,
	ORDER_HOT_FIRST,
	ORDER_HOT_LAST
} Order;

typedef struct Stream
{
	int length;
	int *keys;
	int *counts; /* [DOMAIN] */
} Stream;

/* Key k has a probability near 1 / (k + 1); with no skew all of the domain are alike. */
static Stream
make_stream(Random *random, int length, int domain, bool skewed, Order order)
{
	Stream stream = {length, malloc(length * sizeof(int)), calloc(DOMAIN, sizeof(int))};
	int at = 0;

	for (int i = 0; i < length; i++)
	{
		stream.keys[i] =
		    skewed ? (int) pow(domain, random_fraction(random)) - 1 : random_below(random, domain);
		stream.counts[stream.keys[i]]++;
	}
	for (int rank = 0; order != ORDER_RANDOM && rank < domain; rank++)
	{
		int key = order == ORDER_HOT_FIRST ? rank : domain - 1 - rank;

		for (int i = 0; i < stream.counts[key]; i++)
			stream.keys[at++] = key;
	}
	return stream;
}

static void
count_forgotten(HotKey *key, void *forgotten)
{
	++*(int *) forgotten;
}

/* Each key's value is its number plus one. */
static HotKeys *
count_stream(const Stream *stream, int capacity)
{
	HotKeys *hot = sketch_hotkeys_init(malloc(sketch_hotkeys_size(capacity)), capacity);
	int entered = 0;
	int forgotten = 0;

	hot->forget = count_forgotten;
	hot->forget_arg = &forgotten;
	for (int i = 0; i < stream->length; i++)
	{
		HotKey *key = sketch_hotkeys_add(hot, sketch_mix(stream->keys[i]), 1);

		entered += key->value == 0;
		key->value = stream->keys[i] + 1;
	}
	CHECK(entered == forgotten + hot->nkeys);
	hot->forget_arg = NULL;
	return hot;
}

static void
release(Stream *stream, HotKeys *hot)
{
	free(stream->keys);
	free(stream->counts);
	free(hot);
}

static void
test_bounds_hold(void)
{
	Random random = {1};

	for (int trial = 0; trial < 120; trial++)
	{
		int capacity = HOTKEYS_MIN_CAPACITY + random_below(&random, 1000);
		int domain = 2 + random_below(&random, 20000);
		Stream stream = make_stream(&random, 1 + random_below(&random, 40000), domain, trial % 2,
		                            (Order) (trial % 3));
		HotKeys *hot = count_stream(&stream, capacity);

		CHECK(hot->floor <= 2.5 * stream.length / capacity);
		for (int i = 0; i < hot->nkeys; i++)
		{
			const HotKey *key = &hot->keys[i];
			int *truth = &stream.counts[key->value - 1];

			CHECK(key->count <= *truth && *truth <= key->count + key->missed);
			*truth = 0;
		}
		for (int key = 0; key < domain; key++)
			CHECK(stream.counts[key] <= hot->floor);
		release(&stream, hot);
	}
}

static double
true_self_join(const Stream *stream, double *distinct)
{
	double sum = 0;

	*distinct = 0;
	for (int key = 0; key < DOMAIN; key++)
	{
		sum += (double) stream->counts[key] * stream->counts[key];
		*distinct += stream->counts[key] > 0;
	}
	return sum;
}

static void
test_exact_while_keys_fit(void)
{
	Random random = {2};
	Stream stream = make_stream(&random, 20000, 4000, true, ORDER_RANDOM);
	HotKeys *hot = count_stream(&stream, 4096);
	int nranked = sketch_hotkeys_rank(hot, 100);
	double distinct;
	double self_join = true_self_join(&stream, &distinct);

	CHECK(hot->floor == 0 && nranked == 100 && hot->nkeys == distinct);
	for (int i = 0; i < hot->nkeys; i++)
	{
		CHECK(hot->keys[i].count == stream.counts[hot->keys[i].value - 1]);
		CHECK(i == 0 || hot->keys[i].count <= hot->keys[(i < nranked ? i : nranked) - 1].count);
	}
	CHECK(sketch_hotkeys_self_join(hot, stream.length, distinct) == self_join);
	release(&stream, hot);
}

static void
test_skewed_counts_are_near_exact(Order order)
{
	Random random = {3};
	Stream stream = make_stream(&random, 1000000, DOMAIN, true, order);
	HotKeys *hot = count_stream(&stream, 16384);
	int nranked = sketch_hotkeys_rank(hot, 1024);
	int among_hottest = 0;
	double error = 0;
	double distinct;
	double self_join = true_self_join(&stream, &distinct);

	CHECK(hot->floor > 0 && nranked == 1024);
	for (int i = 0; i < nranked; i++)
	{
		int key = (int) hot->keys[i].value - 1;

		error += (1 - (double) hot->keys[i].count / stream.counts[key]) / nranked;
		among_hottest += key < nranked;
	}
	CHECK_THAT(error < 0.02, "order %d: mean error %g", order, error);
	CHECK_THAT(among_hottest > 950, "order %d: found %d", order, among_hottest);
	CHECK_NEAR(sketch_hotkeys_self_join(hot, stream.length, distinct), self_join, 0.01);
	release(&stream, hot);
}

/* Every key occurs about five times, too seldom to be counted in this room. */
static void
test_uniform_stream_has_few_hot_keys(void)
{
	Random random = {4};
	Stream stream = make_stream(&random, 1000000, DOMAIN, false, ORDER_RANDOM);
	HotKeys *hot = count_stream(&stream, 1024);

	CHECK(sketch_hotkeys_rank(hot, 1024) < 10);
	release(&stream, hot);
}

int
main(void)
{
	test_bounds_hold();
	test_exact_while_keys_fit();
	test_skewed_counts_are_near_exact(ORDER_RANDOM);
	test_skewed_counts_are_near_exact(ORDER_HOT_FIRST);
	test_skewed_counts_are_near_exact(ORDER_HOT_LAST);
	test_uniform_stream_has_few_hot_keys();
	return EXIT_SUCCESS;
}
