/* Frequent keys, by lossy counting with a floor that rises only when the table is full. */
#include "sketch/hotkeys.h"

#include <string.h>

/* A sparse table makes most probes one step, and so predictable. */
#define SLOTS_PER_KEY 4

/*
 * Pruning keeps up to half of the table for the keys that may be the most frequent, which gives the
 * guarantee, and up to an eighth for those seen the most. Without the latter, a table that is
 * sorted by the key would lose its early keys to later and rarer ones.
 */
#define SHARE_BY_BOUND 2
#define SHARE_BY_COUNT 8

/* In a long stream, a few rare keys arrive twice or thrice between two prunings by chance. */
#define MIN_EXACT_COUNT 2
#define MIN_INEXACT_COUNT 4

/* Counts are graded like floating-point numbers with this many bits after the leading one. */
#define GRADE_BITS 3
#define GRADES (64 << GRADE_BITS)

static uint32_t
slot_count(int capacity)
{
	uint32_t count = 1;

	while (count < (uint32_t) capacity * SLOTS_PER_KEY)
		count *= 2;
	return count;
}

size_t
sketch_hotkeys_size(int capacity)
{
	return sizeof(HotKeys) + (size_t) capacity * sizeof(HotKey) +
	       slot_count(capacity) * sizeof(uint16_t);
}

static void
clear_slots(HotKeys *hot)
{
	memset(hot->slots, 0, ((size_t) hot->slot_mask + 1) * sizeof(uint16_t));
}

HotKeys *
sketch_hotkeys_init(void *memory, int capacity)
{
	HotKeys *hot = memory;

	*hot = (HotKeys){.capacity = capacity, .slot_mask = slot_count(capacity) - 1};
	hot->keys = (HotKey *) (hot + 1);
	hot->slots = (uint16_t *) (hot->keys + capacity);
	clear_slots(hot);
	return hot;
}

static inline int
grade(int64_t count)
{
	if (count < 2 << GRADE_BITS)
		return count < 0 ? 0 : (int) count;

	int shift = 63 - __builtin_clzll((uint64_t) count) - GRADE_BITS;

	return (shift << GRADE_BITS) + (int) (count >> shift);
}

/* The lowest grade that has no more than this many keys above it. */
static int
cutoff_grade(const int *histogram, int room)
{
	int cutoff = GRADES - 1;

	for (; cutoff > 0 && histogram[cutoff] <= room; cutoff--)
		room -= histogram[cutoff];
	return cutoff;
}

static void
index_keys(HotKeys *hot)
{
	clear_slots(hot);
	for (int i = 0; i < hot->nkeys; i++)
	{
		uint32_t slot = (uint32_t) hot->keys[i].hash & hot->slot_mask;

		while (hot->slots[slot] != 0)
			slot = (slot + 1) & hot->slot_mask;
		hot->slots[slot] = (uint16_t) (i + 1);
	}
}

/* Returns the floor, raised to cover the key. */
static inline int64_t
forget_key(HotKeys *hot, HotKey *key, int64_t least_floor)
{
	int64_t bound = key->count + key->missed;

	if (key->value != 0 && hot->forget != NULL)
		hot->forget(key, hot->forget_arg);
	return bound > least_floor ? bound : least_floor;
}

void
sketch_hotkeys_prune(HotKeys *hot)
{
	int by_bound[GRADES] = {0};
	int by_count[GRADES] = {0};
	int64_t old_floor = hot->floor;
	int64_t new_floor = old_floor;
	int kept = 0;

	for (int i = 0; i < hot->nkeys; i++)
	{
		by_bound[grade(hot->keys[i].count + hot->keys[i].missed - old_floor)]++;
		by_count[grade(hot->keys[i].count)]++;
	}

	int bound_cutoff = cutoff_grade(by_bound, hot->capacity / SHARE_BY_BOUND);
	int count_cutoff = cutoff_grade(by_count, hot->capacity / SHARE_BY_COUNT);

	for (int i = 0; i < hot->nkeys; i++)
	{
		HotKey *key = &hot->keys[i];
		int64_t bound = key->count + key->missed;

		if (grade(bound - old_floor) > bound_cutoff || grade(key->count) > count_cutoff)
		{
			hot->keys[kept++] = *key;
			continue;
		}
		new_floor = forget_key(hot, key, new_floor);
	}
	hot->floor = new_floor;
	hot->nkeys = kept;
	index_keys(hot);
}

/* Until it turns out to be in the other table, every key may have been missed there. */
void
sketch_hotkeys_begin_merge(HotKeys *hot, int64_t other_floor)
{
	for (int i = 0; i < hot->nkeys; i++)
		hot->keys[i].missed += other_floor;
	hot->floor += other_floor;
}

HotKey *
sketch_hotkeys_merge_key(HotKeys *hot, const HotKey *other, int64_t other_floor)
{
	HotKey *key = sketch_hotkeys_add(hot, other->hash, other->count);

	key->missed += other->missed - other_floor;
	return key;
}

void
sketch_hotkeys_scale(HotKeys *hot, double factor, int64_t least_count)
{
	int64_t new_floor = hot->floor > 0 ? hot->floor : 1;
	int kept = 0;

	for (int i = 0; i < hot->nkeys; i++)
	{
		HotKey key = hot->keys[i];

		if (key.count < least_count)
		{
			new_floor = forget_key(hot, &key, new_floor);
			continue;
		}
		key.count = (int64_t) ((double) key.count * factor);
		key.missed = (int64_t) ((double) key.missed * factor);
		hot->keys[kept++] = key;
	}
	hot->floor = (int64_t) ((double) new_floor * factor);
	hot->nkeys = kept;
	index_keys(hot);
}

static bool
is_reliable(const HotKeys *hot, const HotKey *key)
{
	return key->count >= (hot->floor == 0 ? MIN_EXACT_COUNT : MIN_INEXACT_COUNT) &&
	       key->count >= key->missed;
}

static inline bool
ranks_before(const HotKey *a, const HotKey *b)
{
	return a->count != b->count ? a->count > b->count : a->hash < b->hash;
}

static inline void
swap_keys(HotKey *a, HotKey *b)
{
	HotKey saved = *a;

	*a = *b;
	*b = saved;
}

/* The heap has the key that ranks last at its root. */
static void
sift_down(HotKey *heap, int size, int parent)
{
	for (int child = 2 * parent + 1; child < size; parent = child, child = 2 * child + 1)
	{
		if (child + 1 < size && ranks_before(&heap[child], &heap[child + 1]))
			child++;
		if (!ranks_before(&heap[parent], &heap[child]))
			break;
		swap_keys(&heap[parent], &heap[child]);
	}
}

int
sketch_hotkeys_rank(HotKeys *hot, int limit)
{
	HotKey *keys = hot->keys;
	int nreliable = 0;

	for (int i = 0; i < hot->nkeys; i++)
		if (is_reliable(hot, &keys[i]))
			swap_keys(&keys[nreliable++], &keys[i]);

	int size = nreliable < limit ? nreliable : limit;

	for (int i = size / 2 - 1; i >= 0; i--)
		sift_down(keys, size, i);
	for (int i = size; size > 0 && i < nreliable; i++)
	{
		if (!ranks_before(&keys[i], &keys[0]))
			continue;
		swap_keys(&keys[i], &keys[0]);
		sift_down(keys, size, 0);
	}
	for (int last = size - 1; last > 0; last--)
	{
		swap_keys(&keys[0], &keys[last]);
		sift_down(keys, last, 0);
	}
	return size;
}

double
sketch_hotkeys_self_join(const HotKeys *hot, double length, double distinct)
{
	double sum = 0;

	for (int i = 0; i < hot->nkeys; i++)
	{
		double count = (double) hot->keys[i].count;

		if (!is_reliable(hot, &hot->keys[i]))
			continue;
		sum += count * count;
		length -= count;
		distinct--;
	}

	/* The other keys are taken to be equally frequent. */
	if (length > 0)
		sum += length * (distinct >= length ? 1 : length / (distinct > 1 ? distinct : 1));
	return sum;
}
