/* What the strategies of one search share: the budget, and the best tree known for each set. */
#ifndef CBO_SEARCH_MEMO_H
#define CBO_SEARCH_MEMO_H

#include "search/search.h"

/* Bookkeeping is charged in ticks: about the time of one operation on a set. */
#define TICKS_PER_STEP 20

typedef struct MemoEntry
{
	JoinTree tree; /* first, so that a tree's address is its entry's */
	RelSet adjacent;
	RelSet open_constraints; /* begun and not finished in this set: see legality.c */
	JoinPair pair;           /* the join at the top of the tree */
	double left_cost;        /* of the pair's inputs when it was costed; they may improve later */
	double right_cost;
	int size;
} MemoEntry;

typedef struct MemoSlot
{
	uint32_t hash;
	MemoEntry *entry;
} MemoSlot;

typedef struct Search
{
	const SearchRequest *request;
	const JoinGraph *graph;
	int nrels;
	RelSet all;
	MemoEntry *scans;
	MemoEntry *best; /* of all relations, once there is a tree for them */

	RelSet *adjacent;  /* for each relation, those that it is worth joining to */
	RelSet *preserved; /* for each relation, the left sides that lead to it; NULL if none can */
	RelSet *blocks;    /* sets of several relations that constraints keep together */
	int nblocks;
	bool left_deep;

	MemoEntry **intervals; /* the linearized search's table, once it has run */

	MemoSlot *slots;
	uint32_t nslots;
	int64_t nsets;
	char *free_space;
	size_t free_size;

	int64_t ticks;
	int64_t tick_limit;
	int64_t next_poll;
	bool halted;  /* the running strategy has reached its limit */
	bool stopped; /* by the caller, for good */
} Search;

extern void memo_init(Search *search, const SearchRequest *request);
extern void *memo_allocate(Search *search, size_t size);

/* Lets the next strategy run until the search has taken this many steps in all. */
extern void memo_set_limit(Search *search, int64_t steps);
extern bool memo_check_budget(Search *search, int64_t ticks);

/* The entry of a set of two or more relations, or NULL if it has no tree. */
extern MemoEntry *memo_find(const Search *search, RelSet set);

/* Whether two disjoint inputs may be joined, in the shape asked for, and if so how. */
extern bool memo_pair(Search *search, const MemoEntry *a, const MemoEntry *b, JoinPair *pair);

/*
 * Offers the join of two disjoint inputs as the tree of their union, and returns the union's entry.
 * Returns NULL if the join is illegal, is sure to cost "bound" or more, or is beyond the budget.
 */
extern MemoEntry *memo_join(Search *search, const MemoEntry *a, const MemoEntry *b, double bound);

/* Brings a tree's costs up to date with subtrees that have improved. This may pass the limit. */
extern void memo_recost(Search *search, MemoEntry *entry);

/* Pays for work about to be done, or halts the strategy. */
static inline bool
memo_charge(Search *search, int64_t ticks)
{
	int64_t total = search->ticks + ticks;

	if (total > search->tick_limit || total > search->next_poll)
		return memo_check_budget(search, ticks);
	search->ticks = total;
	return true;
}

static inline int64_t
memo_steps(const Search *search)
{
	return (search->ticks + TICKS_PER_STEP - 1) / TICKS_PER_STEP;
}

static inline int64_t
memo_steps_left(const Search *search)
{
	return (search->tick_limit - search->ticks) / TICKS_PER_STEP;
}

/* A new set takes a call of rows(), and a step for its entry. */
static inline int64_t
memo_steps_per_set(const Search *search)
{
	return (int64_t) search->request->steps_per_set + 1;
}

static inline MemoEntry *
memo_entry_of(const JoinTree *tree)
{
	return (MemoEntry *) tree;
}

/*
 * What any tree above an input pays for it. Probes may take the place of a scan, or of the whole
 * right side of an outer, semi or anti join.
 */
static inline double
memo_sunk_cost(const MemoEntry *entry)
{
	return entry->size > 1 && relset_is_empty(entry->open_constraints) ? entry->tree.cost : 0;
}

#endif
