/* Chooses the strategies that a join's size and budget allow. */
#include "search/search.h"

#include "search/adjacency.h"
#include "search/legality.h"
#include "search/strategies.h"

/* Up to this many relations, a greedy tree would prune less than it costs. */
#define MAX_TINY_RELS 4

/* The most that a pair takes in the exact search, with its lookups and constraints. */
#define STEPS_PER_PAIR 2

#define FIRST_REFINED_INPUTS 4
#define MAX_REFINED_INPUTS 12

static bool
may_be_exact(const Search *search)
{
	return search->nrels <= search->request->exhaustive_limit && search->nrels <= EXACT_MAX_INPUTS;
}

static bool
exact_fits(Search *search)
{
	int64_t steps = memo_steps_left(search);
	int64_t per_set = memo_steps_per_set(search) + 1;
	ExactWork most = {.sets = steps / per_set + search->nsets, .pairs = steps / STEPS_PER_PAIR};
	ExactWork work;

	return may_be_exact(search) && exact_count(search, most, &work) &&
	       (work.sets - search->nsets) * per_set + work.pairs * STEPS_PER_PAIR <=
	           memo_steps_left(search);
}

static SearchStrategy
run_strategies(Search *search)
{
	const SearchRequest *request = search->request;
	int64_t wanted =
	    request->wanted_steps < request->max_steps ? request->wanted_steps : request->max_steps;
	SearchStrategy strategy = SEARCH_GREEDY;

	memo_set_limit(search, wanted);
	if (search->nrels <= MAX_TINY_RELS && exact_fits(search) && exact_search(search) &&
	    search->best != NULL)
		return SEARCH_EXACT;

	memo_set_limit(search, request->max_steps);
	greedy_search(search, wanted / 4);
	if (search->best == NULL)
		return SEARCH_GREEDY;
	memo_recost(search, search->best);

	memo_set_limit(search, wanted);
	if (exact_fits(search) && exact_search(search))
		return SEARCH_EXACT;
	memo_set_limit(search, wanted / 2);
	if (linearized_search(search))
		strategy = SEARCH_LINEARIZED;
	memo_set_limit(search, wanted);
	for (int inputs = FIRST_REFINED_INPUTS; inputs <= MAX_REFINED_INPUTS; inputs += 2)
		refine_best_tree(search, inputs);
	return strategy;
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
