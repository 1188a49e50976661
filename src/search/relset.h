/* Sets of the relations in one join problem, numbered from 0. Passed by value. */
#ifndef CBO_SEARCH_RELSET_H
#define CBO_SEARCH_RELSET_H

#include <stdbool.h>
#include <stdint.h>

#define RELSET_WORDS 4
#define RELSET_CAPACITY (RELSET_WORDS * 64)

typedef struct RelSet
{
	uint64_t words[RELSET_WORDS];
} RelSet;

#define RELSET_EMPTY ((RelSet){{0}})

/* NOLINTBEGIN(bugprone-macro-parentheses): "rel" is declared here. */
#define relset_foreach(rel, set)                                                                   \
	for (int rel = relset_next(set, -1); (rel) >= 0; (rel) = relset_next(set, rel))
/* NOLINTEND(bugprone-macro-parentheses) */

static inline void
relset_add(RelSet *set, int rel)
{
	set->words[rel / 64] |= UINT64_C(1) << (rel % 64);
}

static inline RelSet
relset_of(int rel)
{
	RelSet set;

	for (int i = 0; i < RELSET_WORDS; i++)
		set.words[i] = (uint64_t) (i == rel / 64) << (rel % 64);
	return set;
}

static inline bool
relset_has(RelSet set, int rel)
{
	return (set.words[rel / 64] >> (rel % 64)) & 1;
}

static inline RelSet
relset_union(RelSet a, RelSet b)
{
	for (int i = 0; i < RELSET_WORDS; i++)
		a.words[i] |= b.words[i];
	return a;
}

static inline RelSet
relset_intersect(RelSet a, RelSet b)
{
	for (int i = 0; i < RELSET_WORDS; i++)
		a.words[i] &= b.words[i];
	return a;
}

static inline RelSet
relset_minus(RelSet a, RelSet b)
{
	for (int i = 0; i < RELSET_WORDS; i++)
		a.words[i] &= ~b.words[i];
	return a;
}

static inline bool
relset_is_empty(RelSet set)
{
	uint64_t any = 0;

	for (int i = 0; i < RELSET_WORDS; i++)
		any |= set.words[i];
	return any == 0;
}

static inline bool
relset_overlaps(RelSet a, RelSet b)
{
	return !relset_is_empty(relset_intersect(a, b));
}

static inline bool
relset_is_subset(RelSet part, RelSet whole)
{
	return relset_is_empty(relset_minus(part, whole));
}

static inline bool
relset_equal(RelSet a, RelSet b)
{
	for (int i = 0; i < RELSET_WORDS; i++)
		a.words[i] ^= b.words[i];
	return relset_is_empty(a);
}

static inline int
relset_count(RelSet set)
{
	int count = 0;

	for (int i = 0; i < RELSET_WORDS; i++)
		if (set.words[i] != 0)
			count += __builtin_popcountll(set.words[i]);
	return count;
}

/* The lowest member above "after", or -1. */
static inline int
relset_next(RelSet set, int after)
{
	int from = after + 1;
	uint64_t mask = ~UINT64_C(0) << (from % 64);

	for (int i = from / 64; i < RELSET_WORDS; i++, mask = ~UINT64_C(0))
		if (set.words[i] & mask)
			return i * 64 + __builtin_ctzll(set.words[i] & mask);
	return -1;
}

static inline uint32_t
relset_hash(RelSet set)
{
	uint64_t hash = 0;

	for (int i = 0; i < RELSET_WORDS; i++)
		hash = (hash ^ set.words[i] ^ (hash >> 29)) * UINT64_C(0x9E3779B97F4A7C15);
	return (uint32_t) (hash >> 32);
}

#endif
