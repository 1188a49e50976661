/*
 * Chooses the strategies that a join's size and budget allow.
 *
 * They share one memo of the best tree for each set. So a set's rows are asked for once, the best
 * complete tree is at hand whenever the budget ends, and its cost prunes every later strategy.
 * Memory is about 400 bytes a set, plus at most 16 bytes times the square of the relations.
 */
#include "search/search.h"

#include "search/adjacency.h"
#include "search/legality.h"
#include "search/strategies.h"

/* Up to this many relations, a greedy tree would prune less than it costs. */
#define MAX_TINY_RELS 4

/* What a pair takes in the exact search, with its lookups and the check of a few constraints. */
#define STEPS_PER_PAIR 2

/* The first greedy tree, and then the first orders, get one part in this many of the steps. */
#define GREEDY_SHARE 4
#define LINEARIZED_SHARE 3

#define ROTATED_INPUTS 3

/* The sizes of the pieces that the rounds of improvement rejoin. Each takes several times longer.
 */
#define FIRST_REFINED_INPUTS 4
#define MAX_REFINED_INPUTS 12

/*
 * Once a quarter of the steps are spent, improvement ends after this many rounds in a row that gain
 * less than a thousandth.
 */
#define MAX_IDLE_ROUNDS 2
#define NOTICEABLE_GAIN 0.999

static int64_t
lesser(int64_t a, int64_t b)
{
	return a < b ? a : b;
}

/* More than any graph of a few relations takes: each is in the left input, the right, or neither.
 */
static ExactWork
clique_work(int nrels)
{
	ExactWork work = {.sets = 1, .pairs = 1};

	for (int i = 0; i < nrels; i++)
		work = (ExactWork){.sets = work.sets * 2, .pairs = work.pairs * 3};
	return work;
}

static bool
exact_fits(Search *search)
{
	if (search->nrels > search->request->exhaustive_limit || search->nrels > EXACT_MAX_INPUTS)
		return false;

	int64_t steps = memo_steps_left(search);
	int64_t per_set = memo_steps_per_set(search) + 1;
	int64_t per_pair = STEPS_PER_PAIR + search->graph->nconditions / TICKS_PER_STEP;
	ExactWork most = {.sets = steps / per_set + search->nsets, .pairs = steps / per_pair};
	ExactWork work = clique_work((int) lesser(search->nrels, MAX_TINY_RELS));

	if (search->nrels <= MAX_TINY_RELS && work.sets * per_set + work.pairs * per_pair <= steps)
		return true;
	return exact_count(search, most, &work) &&
	       (work.sets - search->nsets) * per_set + work.pairs * per_pair <= memo_steps_left(search);
}

/* Rejoining pieces makes local changes; shuffled orders move relations far. They take turns. */
static void
improve_best_tree(Search *search)
{
	int idle_rounds = 0;

	for (int inputs = FIRST_REFINED_INPUTS; inputs <= MAX_REFINED_INPUTS && !search->halted;
	     inputs += 2)
	{
		double before = search->best->tree.cost;

		refine_best_tree(search, inputs);
		for (int shuffles = inputs - 2; shuffles > 0; shuffles--)
			linearized_shuffle(search);
		idle_rounds = search->best->tree.cost < before * NOTICEABLE_GAIN ? 0 : idle_rounds + 1;
		if (idle_rounds >= MAX_IDLE_ROUNDS && memo_steps(search) * 3 > memo_steps_left(search))
			break;
	}
}

static SearchStrategy
run_strategies(Search *search)
{
	int64_t wanted = lesser(search->request->wanted_steps, search->request->max_steps);

	memo_set_limit(search, wanted);
	if (search->nrels <= MAX_TINY_RELS && exact_fits(search) && exact_search(search) &&
	    search->best != NULL)
		return SEARCH_EXACT;

	/* The greedy tree is the answer if nothing else finishes, and a bound for all that follows. */
	memo_set_limit(search, search->request->max_steps);
	greedy_search(search, wanted / GREEDY_SHARE);

	/* Directives can lead it into a dead end that another order avoids. */
	if (search->best == NULL && search->graph->directives != NULL && !search->halted &&
	    exact_fits(search) && exact_search(search))
		return SEARCH_EXACT;
	if (search->best == NULL)
		return SEARCH_GREEDY;

	memo_set_limit(search, wanted);
	if (exact_fits(search) && exact_search(search))
		return SEARCH_EXACT;

	/* Rotations gain the most for each step, and tighten the bound. */
	refine_best_tree(search, ROTATED_INPUTS);
	memo_set_limit(search, memo_steps(search) + memo_steps_left(search) / LINEARIZED_SHARE);

	bool is_linearized = linearized_search(search);

	memo_set_limit(search, wanted);
	improve_best_tree(search);
	return is_linearized ? SEARCH_LINEARIZED : SEARCH_GREEDY;
}

SearchResult
search_join_order(const SearchRequest *request)
{
	SearchResult result = {.outcome = SEARCH_NO_LEGAL_TREE, .strategy = SEARCH_EXACT};
	Search search;

	if (request->graph->nrels < 1 || request->graph->nrels > RELSET_CAPACITY)
		return result;
	memo_init(&search, request);
	if (search.nrels == 1)
		search.best = &search.scans[0];
	else
	{
		legality_init(&search);
		adjacency_init(&search);
		result.strategy = run_strategies(&search);
	}
	if (search.best != NULL)
	{
		memo_recost(&search, search.best);
		result.outcome = SEARCH_FOUND;
		result.tree = &search.best->tree;
	}
	else if (search.halted)
		result.outcome = SEARCH_OVER_BUDGET;
	result.steps = memo_steps(&search);
	result.sets = search.nsets;
	return result;
}
