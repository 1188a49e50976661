/*
 * Finds the most frequent keys of a stream, in fixed memory that the caller provides.
 *
 * Keys are counted exactly until the table is full; then the least promising are forgotten, many at
 * a time. A key's true frequency is always between count and count + missed, and a key that is not
 * in the table occurred at most "floor" times, which stays below 2.5 * stream length / capacity.
 */
#ifndef CBO_SKETCH_HOTKEYS_H
#define CBO_SKETCH_HOTKEYS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define HOTKEYS_MIN_CAPACITY 16
#define HOTKEYS_MAX_CAPACITY 65535

typedef struct HotKey
{
	uint64_t hash;
	int64_t count;   /* since it entered the table */
	int64_t missed;  /* at most this many came before that */
	uintptr_t value; /* the caller's; 0 at first */
} HotKey;

typedef void (*HotKeyForget)(HotKey *key, void *arg);

typedef struct HotKeys
{
	int capacity;
	int nkeys;
	int64_t floor; /* 0 as long as every key is known and every count exact */
	HotKey *keys;
	uint16_t *slots; /* an open hash table of positions in keys, counted from 1 */
	uint32_t slot_mask;
	HotKeyForget forget; /* if set, is told of each forgotten key that has a value */
	void *forget_arg;
} HotKeys;

extern size_t sketch_hotkeys_size(int capacity);
extern HotKeys *sketch_hotkeys_init(void *memory, int capacity);
extern void sketch_hotkeys_prune(HotKeys *hot);

/* Merges the table of another stream: announce its floor, then give each of its keys. */
extern void sketch_hotkeys_begin_merge(HotKeys *hot, int64_t other_floor);
extern HotKey *sketch_hotkeys_merge_key(HotKeys *hot, const HotKey *other, int64_t other_floor);

/* Scales the counts of a sample up to its population, and forgets keys seen less than the least. */
extern void sketch_hotkeys_scale(HotKeys *hot, double factor, int64_t least_count);

/*
 * Ends the counting. Moves the keys that recur and whose counts can be relied on to the front of
 * keys, the most frequent first, and returns how many there are, up to the limit.
 */
extern int sketch_hotkeys_rank(HotKeys *hot, int limit);

/* The sum of the squared frequencies of all keys, given the stream's length and distinct count. */
extern double sketch_hotkeys_self_join(const HotKeys *hot, double length, double distinct);

static inline void
sketch_hotkeys_prefetch(const HotKeys *hot, uint64_t hash)
{
	__builtin_prefetch(&hot->slots[hash & hot->slot_mask]);
}

/* Counts a well-mixed hash some number of times. The result is valid until the next call. */
static inline HotKey *
sketch_hotkeys_add(HotKeys *hot, uint64_t hash, int64_t times)
{
	uint32_t slot = (uint32_t) hash & hot->slot_mask;
	HotKey *key;

	for (; hot->slots[slot] != 0; slot = (slot + 1) & hot->slot_mask)
	{
		key = &hot->keys[hot->slots[slot] - 1];
		if (key->hash == hash)
		{
			key->count += times;
			return key;
		}
	}
	if (hot->nkeys == hot->capacity)
	{
		sketch_hotkeys_prune(hot);
		for (slot = (uint32_t) hash & hot->slot_mask; hot->slots[slot] != 0;)
			slot = (slot + 1) & hot->slot_mask;
	}
	key = &hot->keys[hot->nkeys++];
	hot->slots[slot] = (uint16_t) hot->nkeys;
	*key = (HotKey){.hash = hash, .count = times, .missed = hot->floor};
	return key;
}

#endif
