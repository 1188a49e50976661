/*
 * Dynamic programming over the pairs of a connected set and a connected complement, in the order of
 * Moerkotte and Neumann's DPccp: a set's tree is final before any pair uses it. The inputs are
 * single relations, or subtrees. Each level of recursion adds an input, which bounds the depth.
 */
#include <math.h>

#include "search/strategies.h"

typedef uint64_t InputSet;

#define VISIT_TICKS 5 /* to reach a set and look it up */
#define COUNT_TICKS 2

typedef struct Enumeration
{
	Search *search;
	int ninputs;
	InputSet adjacent[EXACT_MAX_INPUTS];
	MemoEntry *const *inputs; /* NULL: the scans */
	InputSet subtrees;        /* the inputs that every tree pays for */
	const MemoEntry *target;  /* the tree to beat, if any */
	bool done;

	ExactWork *work; /* if not NULL, the pairs are only counted */
	ExactWork most;

	InputSet first; /* the connected set whose complements are being visited */
	const MemoEntry *first_entry;
} Enumeration;

static inline int
lowest(InputSet set)
{
	return __builtin_ctzll(set);
}

static inline InputSet
only(int input)
{
	return UINT64_C(1) << input;
}

static inline InputSet
up_to(int input)
{
	return only(input) | (only(input) - 1);
}

static inline bool
is_single(InputSet set)
{
	return (set & (set - 1)) == 0;
}

/* Subsets come in numeric order, so each after its own subsets, and 0 after the last. */
static inline InputSet
next_subset(InputSet subset, InputSet set)
{
	return (subset - set) & set;
}

static inline InputSet
adjacent_to(const Enumeration *walk, InputSet set)
{
	InputSet adjacent = 0;

	for (; set != 0; set &= set - 1)
		adjacent |= walk->adjacent[lowest(set)];
	return adjacent;
}

static inline const MemoEntry *
entry_of(const Enumeration *walk, InputSet set)
{
	RelSet rels = RELSET_EMPTY;

	if (is_single(set))
		return walk->inputs != NULL ? walk->inputs[lowest(set)] : &walk->search->scans[lowest(set)];
	if (walk->inputs == NULL)
		rels.words[0] = set;
	else
		for (; set != 0; set &= set - 1)
			rels = relset_union(rels, walk->inputs[lowest(set)]->tree.set);
	return memo_find(walk->search, rels);
}

/* What a set may cost and still be part of a better tree, which also pays for other subtrees. */
static inline double
bound_of(const Enumeration *walk, InputSet set)
{
	double bound = walk->target != NULL ? walk->target->tree.cost : INFINITY;

	for (InputSet rest = walk->subtrees & ~set; rest != 0; rest &= rest - 1)
		bound -= walk->inputs[lowest(rest)]->tree.cost;
	return bound;
}

static inline void
visit_complement(Enumeration *walk, InputSet second)
{
	if (walk->work != NULL)
	{
		walk->done =
		    ++walk->work->pairs > walk->most.pairs || !memo_charge(walk->search, COUNT_TICKS);
		return;
	}

	const MemoEntry *entry = entry_of(walk, second);

	if (memo_charge(walk->search, VISIT_TICKS) && entry != NULL)
		memo_join(walk->search, walk->first_entry, entry, bound_of(walk, walk->first | second));
	walk->done = walk->search->halted;
}

/* Visits the connected supersets of a complement. "fringe" is adjacent to it and not excluded. */
static void
grow_complement(Enumeration *walk, InputSet set, InputSet fringe, InputSet excluded)
{
	excluded |= fringe;
	for (InputSet more = next_subset(0, fringe); more != 0 && !walk->done;
	     more = next_subset(more, fringe))
	{
		InputSet further = adjacent_to(walk, more) & ~excluded;

		visit_complement(walk, set | more);
		if (further != 0)
			grow_complement(walk, set | more, further, excluded);
	}
}

/* Whether a connected set can be part of a better tree. */
static bool
enter_set(Enumeration *walk, InputSet set)
{
	walk->first = set;
	if (walk->work != NULL)
	{
		walk->work->sets += !is_single(set);
		walk->done = walk->work->sets > walk->most.sets || !memo_charge(walk->search, COUNT_TICKS);
		return !walk->done;
	}
	walk->done = !memo_charge(walk->search, VISIT_TICKS);
	walk->first_entry = entry_of(walk, set);
	return !walk->done && walk->first_entry != NULL &&
	       memo_sunk_cost(walk->first_entry) < bound_of(walk, set);
}

/* Pairs a connected set with each of its complements among the inputs above its lowest. */
static void
visit_set(Enumeration *walk, InputSet set)
{
	if (!enter_set(walk, set))
		return;

	InputSet excluded = set | up_to(lowest(set));
	InputSet starts = adjacent_to(walk, set) & ~excluded;
	bool singles_only = walk->search->left_deep && walk->search->nblocks == 0 && !is_single(set);

	for (; starts != 0 && !walk->done; starts &= starts - 1)
	{
		int start = lowest(starts);

		excluded |= only(start);
		visit_complement(walk, only(start));
		if (!singles_only)
			grow_complement(walk, only(start), walk->adjacent[start] & ~excluded, excluded);
	}
}

static void
grow_set(Enumeration *walk, InputSet set, InputSet fringe, InputSet excluded)
{
	excluded |= fringe;
	for (InputSet more = next_subset(0, fringe); more != 0 && !walk->done;
	     more = next_subset(more, fringe))
	{
		InputSet further = adjacent_to(walk, more) & ~excluded;

		visit_set(walk, set | more);
		if (further != 0)
			grow_set(walk, set | more, further, excluded);
	}
}

static bool
enumerate(Enumeration *walk)
{
	for (int input = walk->ninputs; !walk->done && input > 0;)
	{
		input--;
		visit_set(walk, only(input));
		grow_set(walk, only(input), walk->adjacent[input] & ~up_to(input), up_to(input));
	}
	return !walk->done;
}

static void
start_from_scans(Enumeration *walk, Search *search)
{
	*walk = (Enumeration){.search = search, .ninputs = search->nrels, .target = search->best};
	for (int rel = 0; rel < search->nrels; rel++)
		walk->adjacent[rel] = search->adjacent[rel].words[0];
}

/*
 * Returns the number of subtrees that contain "root" in a spanning tree of the inputs not yet seen,
 * and adds those of two or more inputs to "total". Each of them is a connected set.
 */
static double
count_subtrees(const Enumeration *walk, int root, InputSet *seen, double *total)
{
	InputSet children = walk->adjacent[root] & ~*seen;
	double count = 1;

	*seen |= children;
	for (; children != 0; children &= children - 1)
		count *= 1 + count_subtrees(walk, lowest(children), seen, total);
	*total += count - 1;
	return count;
}

bool
exact_count(Search *search, ExactWork most, ExactWork *work)
{
	Enumeration walk;
	InputSet seen = only(0);
	double fewest_sets = 0;

	start_from_scans(&walk, search);
	count_subtrees(&walk, 0, &seen, &fewest_sets);
	if (fewest_sets > (double) most.sets || fewest_sets > (double) most.pairs)
		return false;
	*work = (ExactWork){0};
	walk.work = work;
	walk.most = most;
	return enumerate(&walk);
}

bool
exact_search(Search *search)
{
	Enumeration walk;

	start_from_scans(&walk, search);
	return enumerate(&walk);
}

void
exact_rejoin(Search *search, MemoEntry *const *inputs, int ninputs, const MemoEntry *target)
{
	Enumeration walk = {.search = search, .ninputs = ninputs, .inputs = inputs, .target = target};

	if (!memo_charge(search, TICKS_PER_STEP + (int64_t) ninputs * ninputs / 2))
		return;
	for (int i = 0; i < ninputs; i++)
	{
		if (memo_sunk_cost(inputs[i]) > 0)
			walk.subtrees |= only(i);
		for (int j = 0; j < i; j++)
			if (relset_overlaps(inputs[i]->adjacent, inputs[j]->tree.set))
			{
				walk.adjacent[i] |= only(j);
				walk.adjacent[j] |= only(i);
			}
	}
	enumerate(&walk);
}
