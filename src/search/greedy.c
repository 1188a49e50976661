/*
 * Greedy operator ordering: join the two trees with the smallest result until one tree is left.
 *
 * Asking for the rows of every candidate after every join would take n^2/2 sets for a star. So a
 * candidate remembers the selectivity last seen between its two sides, and only the few that look
 * best by that are measured again.
 */
#include <math.h>
#include <string.h>

#include "search/legality.h"
#include "search/strategies.h"

/* Measuring more candidates than this for each join does not make the trees better. */
#define MAX_FINALISTS 4

/* A result this many times larger than the next finalist's expected one earns that a measure. */
#define SURPRISE_FACTOR 2

typedef enum CandidateState
{
	CANDIDATE_UNCHECKED,
	CANDIDATE_ALLOWED,
	CANDIDATE_REFUSED /* until one of its sides changes */
} CandidateState;

/* A join of two adjacent trees. */
typedef struct Candidate
{
	double selectivity;
	int16_t a;
	int16_t b;
	int16_t new_spine; /* see spine_begun_by() */
	uint8_t state;
	bool is_measured; /* the selectivity is more than a guess */
} Candidate;

typedef struct Greedy
{
	Search *search;
	bool keep_nesting;
	int nfinalists;    /* measured for each join, and more after a surprise */
	bool is_frugal;    /* the budget leaves no room for surprises */
	MemoEntry **trees; /* each at the number of one of its relations; NULL at the others */
	Candidate *candidates;
	int ncandidates;
	int *scratch;    /* one for each relation */
	bool *has_spine; /* for each block, and then for the whole join */
} Greedy;

static bool
is_leaf(const Search *search, const MemoEntry *tree)
{
	return tree->size == 1 || legality_is_block(search, tree);
}

/*
 * A left-deep tree has one spine, and one more inside each block; a second one could never be
 * joined to it. Returns the place in has_spine of the spine that a join would begin, or -1.
 */
static int
spine_begun_by(const Search *search, const MemoEntry *a, const MemoEntry *b)
{
	RelSet both = relset_union(a->tree.set, b->tree.set);
	RelSet scope = search->all;
	int spine = search->nblocks;

	if (!search->left_deep || !is_leaf(search, a) || !is_leaf(search, b))
		return -1;
	for (int i = 0; i < search->nblocks; i++)
		if (relset_is_subset(both, search->blocks[i]) && relset_is_subset(search->blocks[i], scope))
		{
			scope = search->blocks[i];
			spine = i;
		}
	return spine;
}

static void
check_candidate(Greedy *greedy, Candidate *candidate)
{
	Search *search = greedy->search;
	const MemoEntry *a = greedy->trees[candidate->a];
	const MemoEntry *b = greedy->trees[candidate->b];
	JoinPair pair;

	candidate->state = CANDIDATE_REFUSED;
	if (!memo_pair(search, a, b, &pair))
		return;
	if (greedy->keep_nesting &&
	    !(memo_charge(search, search->graph->nconstraints) && legality_keeps_nesting(search, a, b)))
		return;
	if (search->left_deep && !memo_charge(search, search->nblocks))
		return;
	candidate->state = CANDIDATE_ALLOWED;
	candidate->new_spine = (int16_t) spine_begun_by(search, a, b);
}

static bool
is_allowed(Greedy *greedy, Candidate *candidate)
{
	if (candidate->state == CANDIDATE_UNCHECKED)
		check_candidate(greedy, candidate);
	return candidate->state == CANDIDATE_ALLOWED &&
	       (candidate->new_spine < 0 || !greedy->has_spine[candidate->new_spine]);
}

static double
cross_rows(const Greedy *greedy, const Candidate *candidate)
{
	return greedy->trees[candidate->a]->tree.rows * greedy->trees[candidate->b]->tree.rows;
}

static MemoEntry *
measure(Greedy *greedy, Candidate *candidate)
{
	MemoEntry *join = memo_join(greedy->search, greedy->trees[candidate->a],
	                            greedy->trees[candidate->b], INFINITY);

	if (join == NULL)
		candidate->state = CANDIDATE_REFUSED;
	else
	{
		candidate->selectivity = join->tree.rows / fmax(cross_rows(greedy, candidate), 1);
		candidate->is_measured = true;
	}
	return join;
}

/* Numbers the trees from the smallest up, in "scratch", and returns how many there are. */
static int
sort_trees(Greedy *greedy)
{
	int *sorted = greedy->scratch;
	int count = 0;

	for (int i = 0; i < greedy->search->nrels; i++)
	{
		if (greedy->trees[i] == NULL)
			continue;

		int at = count++;

		for (; at > 0 && greedy->trees[sorted[at - 1]]->tree.rows > greedy->trees[i]->tree.rows;
		     at--)
			sorted[at] = sorted[at - 1];
		sorted[at] = i;
	}
	memo_charge(greedy->search, (int64_t) count * count / 8);
	return count;
}

/* Lists the edges, and measures those from each relation to its "quota" smallest neighbours. */
static void
list_candidates(Greedy *greedy, int quota)
{
	Search *search = greedy->search;
	int count = sort_trees(greedy);

	greedy->ncandidates = 0;
	for (int i = 1; i < count && memo_charge(search, i); i++)
	{
		int larger = greedy->scratch[i];
		int measured = 0;

		for (int j = 0; j < i; j++)
		{
			int smaller = greedy->scratch[j];

			if (!relset_has(search->adjacent[larger], smaller))
				continue;

			/* The guess is that each row of the larger side finds one match. */
			Candidate *candidate = &greedy->candidates[greedy->ncandidates++];

			*candidate = (Candidate){.a = (int16_t) smaller,
			                         .b = (int16_t) larger,
			                         .selectivity = 1 / fmax(search->scans[smaller].tree.rows, 1)};
			if (measured < quota && is_allowed(greedy, candidate))
				measured += measure(greedy, candidate) != NULL;
		}
	}
}

/* Finds the allowed candidates that look smallest, and returns how many. */
static int
pick_finalists(Greedy *greedy, Candidate **finalists, double *rows)
{
	int count = 0;

	for (int i = 0; i < greedy->ncandidates; i++)
	{
		Candidate *candidate = &greedy->candidates[i];
		double expected = cross_rows(greedy, candidate) * candidate->selectivity;
		bool is_full = count == MAX_FINALISTS;

		if ((is_full && expected >= rows[count - 1]) || !is_allowed(greedy, candidate))
			continue;

		int at = is_full ? count - 1 : count++;

		for (; at > 0 && rows[at - 1] > expected; at--)
		{
			rows[at] = rows[at - 1];
			finalists[at] = finalists[at - 1];
		}
		rows[at] = expected;
		finalists[at] = candidate;
	}
	return count;
}

static MemoEntry *
choose_adjacent_join(Greedy *greedy, Candidate *choice)
{
	MemoEntry *best = NULL;

	while (best == NULL && memo_charge(greedy->search, greedy->ncandidates))
	{
		Candidate *finalists[MAX_FINALISTS];
		double expected[MAX_FINALISTS];
		int count = pick_finalists(greedy, finalists, expected);

		if (count == 0)
			break;
		for (int i = 0; i < count; i++)
		{
			if (best != NULL && i >= greedy->nfinalists &&
			    (greedy->is_frugal || best->tree.rows <= SURPRISE_FACTOR * expected[i]))
				break;

			MemoEntry *join = measure(greedy, finalists[i]);

			if (join != NULL && (best == NULL || join->tree.rows < best->tree.rows))
			{
				best = join;
				*choice = *finalists[i];
			}
		}
	}
	return best;
}

/* For when constraints allow no join of adjacent trees. */
static MemoEntry *
choose_cross_join(Greedy *greedy, Candidate *choice)
{
	int count = sort_trees(greedy);

	for (int i = 1; i < count && !greedy->search->halted; i++)
		for (int j = 0; j < i; j++)
		{
			MemoEntry *join;

			*choice =
			    (Candidate){.a = (int16_t) greedy->scratch[j], .b = (int16_t) greedy->scratch[i]};
			if (is_allowed(greedy, choice) && (join = measure(greedy, choice)) != NULL)
				return join;
		}
	return NULL;
}

/* Two edges to one tree usually repeat one equality, so their selectivities do not multiply. */
static void
merge_candidates(Candidate *kept, const Candidate *twin)
{
	if (twin->is_measured > kept->is_measured ||
	    (twin->is_measured == kept->is_measured && twin->selectivity < kept->selectivity))
	{
		kept->selectivity = twin->selectivity;
		kept->is_measured = twin->is_measured;
	}
}

/* Puts the join in the place of its inputs, with one candidate for each tree adjacent to it. */
static void
apply_join(Greedy *greedy, const Candidate *choice, MemoEntry *join)
{
	int *candidate_for = greedy->scratch;
	int count = 0;

	greedy->trees[choice->a] = join;
	greedy->trees[choice->b] = NULL;
	if (choice->new_spine >= 0)
		greedy->has_spine[choice->new_spine] = true;
	memset(candidate_for, -1, greedy->search->nrels * sizeof(int));
	for (int i = 0; i < greedy->ncandidates; i++)
	{
		Candidate candidate = greedy->candidates[i];
		bool has_a = candidate.a == choice->a || candidate.a == choice->b;
		bool has_b = candidate.b == choice->a || candidate.b == choice->b;

		if (has_a && has_b)
			continue;
		if (has_a || has_b)
		{
			if (has_b)
				candidate.b = candidate.a;
			candidate.a = choice->a;
			candidate.state = CANDIDATE_UNCHECKED;
			if (candidate_for[candidate.b] >= 0)
			{
				merge_candidates(&greedy->candidates[candidate_for[candidate.b]], &candidate);
				continue;
			}
			candidate_for[candidate.b] = count;
		}
		greedy->candidates[count++] = candidate;
	}
	greedy->ncandidates = count;
}

/* False at a dead end, or when halted. */
static bool
join_all(Greedy *greedy, int quota)
{
	Search *search = greedy->search;

	for (int rel = 0; rel < search->nrels; rel++)
		greedy->trees[rel] = &search->scans[rel];
	memset(greedy->has_spine, 0, search->nblocks + 1);
	list_candidates(greedy, quota);
	for (int joins = 1; joins < search->nrels; joins++)
	{
		Candidate choice;
		MemoEntry *join = choose_adjacent_join(greedy, &choice);

		if (join == NULL)
			join = choose_cross_join(greedy, &choice);
		if (join == NULL || !memo_charge(search, greedy->ncandidates))
			return false;
		apply_join(greedy, &choice, join);
	}
	return true;
}

static int
clamp(int64_t value, int low, int high)
{
	return value < low ? low : value > high ? high : (int) value;
}

void
greedy_search(Search *search, int64_t steps)
{
	int64_t steps_per_round = (memo_steps_per_set(search) + 2) * search->nrels;
	int64_t rounds = steps / steps_per_round; /* of one set for each relation */
	Greedy greedy = {.search = search, .nfinalists = clamp(rounds / 2, 1, MAX_FINALISTS)};
	int quota = clamp(rounds - greedy.nfinalists, 2, search->nrels);
	size_t nedges = 0;

	/* With hardly more than the steps for one tree, it has to go by its guesses. */
	greedy.is_frugal = memo_steps_left(search) < (quota + MAX_FINALISTS) * steps_per_round;
	if (greedy.is_frugal)
		quota = memo_steps_left(search) < (quota + greedy.nfinalists) * steps_per_round ? 0 : quota;
	for (int rel = 0; rel < search->nrels; rel++)
		nedges += relset_count(search->adjacent[rel]);
	greedy.candidates = memo_allocate(search, nedges / 2 * sizeof(Candidate));
	greedy.trees = memo_allocate(search, search->nrels * sizeof(MemoEntry *));
	greedy.scratch = memo_allocate(search, search->nrels * sizeof(int));
	greedy.has_spine = memo_allocate(search, search->nblocks + 1);

	if (join_all(&greedy, quota) || search->halted)
		return;
	greedy.keep_nesting = true;
	if (join_all(&greedy, quota) || search->halted || !search->left_deep)
		return;

	/* Constraints can force a bushy join that no block foretells. */
	search->left_deep = false;
	join_all(&greedy, quota);
	search->left_deep = true;
}
