/* The join search against brute force, and its promises about budgets, shapes and repeatability. */
#include "search/adjacency.h"
#include "search/legality.h"
#include "search_reference.h"

#define ROUNDING 1e-9

static char case_name[100];

#define CHECK_CASE(condition) CHECK_THAT(condition, "%s: %s", case_name, #condition)

static Problem *
start_case(Shape shape, int nrels, int seed)
{
	snprintf(case_name, sizeof(case_name), "shape %d, %d relations, seed %d", shape, nrels, seed);
	return make_problem(shape, nrels, seed);
}

/* Runs a search and checks what must hold of any result. */
static SearchResult
checked_search(const SearchRequest *request)
{
	const Problem *problem = request->context;
	int nrels = problem->graph.nrels;
	SearchResult result = run_search(request);

	CHECK_CASE(result.steps <= request->max_steps);
	CHECK_CASE(result.sets == problem->rows_calls);
	CHECK_CASE(result.sets * request->steps_per_set <= result.steps);
	CHECK_CASE(problem->allocated <=
	           (size_t) (20000 + 20 * nrels * (nrels + 50) + 600 * result.sets));
	CHECK_CASE((result.outcome == SEARCH_FOUND) == (result.tree != NULL));
	if (result.tree != NULL)
	{
		CHECK_CASE(relset_equal(result.tree->set, range_of(0, nrels)));
		CHECK_CASE(is_valid_tree(problem, result.tree));
	}
	return result;
}

static SearchResult
successful_search(const SearchRequest *request)
{
	SearchResult result = checked_search(request);

	CHECK_CASE(result.outcome == SEARCH_FOUND);
	return result;
}

/* The join conditions, and where they do not suffice, the cross joins that the search adds. */
static void
find_adjacency(const SearchRequest *request, Shape shape, RelSet *adjacent)
{
	bool adds_edges = shape == SHAPE_SCATTERED || shape == SHAPE_OPERATORS;
	Search search;

	memo_init(&search, request);
	legality_init(&search);
	adjacency_init(&search);
	for (int rel = 0; rel < search.nrels; rel++)
	{
		adjacent[rel] = adds_edges ? search.adjacent[rel] : request->graph->rels[rel].neighbors;
		CHECK_CASE(relset_is_subset(request->graph->rels[rel].neighbors, adjacent[rel]));
	}
}

static void
check_exact(Shape shape, int nrels, int seed)
{
	Problem *problem = start_case(shape, nrels, seed);
	SearchRequest request = make_request(problem, DEFAULT_MAX_STEPS);
	RelSet adjacent[MAX_BRUTE_FORCE_RELS];

	problem->model.extended = seed % 4 != 0;
	request.left_deep = seed % 3 == 0;
	find_adjacency(&request, shape, adjacent);

	TreeSpace space = {request.left_deep, adjacent};
	double least = brute_force(problem, space);
	SearchResult result = successful_search(&request);

	CHECK_CASE(result.strategy == SEARCH_EXACT);
	CHECK_CASE(result.tree->cost <= least * (1 + ROUNDING));

	/* Only to get out of a dead end may it leave the space. */
	if (is_in_space(&problem->graph, space, result.tree))
		CHECK_CASE(result.tree->cost >= least * (1 - ROUNDING));
	else
		CHECK_CASE(shape == SHAPE_OPERATORS);
}

static void
test_exact_matches_brute_force(void)
{
	for (int seed = 0; seed < 48; seed++)
		for (Shape shape = 0; shape < SHAPE_COUNT; shape++)
			for (int nrels = 1; nrels <= (seed < 12 ? MAX_BRUTE_FORCE_RELS : 7); nrels++)
				check_exact(shape, nrels, seed);
	for (int seed = 48; seed < 2500; seed++)
		check_exact(SHAPE_OPERATORS, 3 + seed % 5, seed);
}

static bool
reference_allows(const JoinGraph *graph, const JoinTree *left, const JoinTree *right,
                 JoinPair *pair)
{
	*pair = (JoinPair){.kind = JOIN_KIND_INNER, .left = left, .right = right};
	return reference_constraints(graph, pair) && reference_lateral(graph, pair);
}

/* Returns the join's entry, or NULL if it is illegal. */
static MemoEntry *
check_legality(Search *search, const MemoEntry *a, const MemoEntry *b)
{
	JoinPair expected;
	MemoEntry *join = memo_join(search, a, b, INFINITY);
	JoinPair pair;

	if (!memo_pair(search, a, b, &pair))
	{
		CHECK_CASE(join == NULL && !reference_allows(search->graph, &a->tree, &b->tree, &expected));
		return NULL;
	}
	CHECK_CASE(reference_allows(search->graph, pair.left, pair.right, &expected));
	CHECK_CASE(pair.kind == expected.kind && pair.can_deduplicate == expected.can_deduplicate &&
	           pair.must_deduplicate == expected.must_deduplicate);
	return join;
}

/* Every pair of sets that can be built, also those that no complete tree uses. */
static void
test_legality_of_every_pair(void)
{
	enum
	{
		NRELS = 6
	};

	for (int seed = 0; seed < 1000; seed++)
	{
		SearchRequest request = make_request(start_case(SHAPE_OPERATORS, NRELS, seed), 0);
		MemoEntry *entries[1 << NRELS] = {0};
		Search search;

		memo_init(&search, &request);
		legality_init(&search);
		memo_set_limit(&search, DEFAULT_MAX_STEPS);
		for (int rel = 0; rel < NRELS; rel++)
			entries[1 << rel] = &search.scans[rel];
		for (int set = 1; set < 1 << NRELS; set++)
			for (int part = (set - 1) & set; part != 0; part = (part - 1) & set)
				if (entries[part] != NULL && entries[set - part] != NULL &&
				    check_legality(&search, entries[part], entries[set - part]) != NULL)
					entries[set] = memo_find(&search, (RelSet){{set}});
		CHECK_CASE(search.best != NULL);
	}
}

/* A tree of operators is itself a legal tree, so no strategy may come back without one. */
static void
test_constraints_never_defeat_it(void)
{
	for (int seed = 0; seed < 3000; seed++)
	{
		Problem *problem = start_case(SHAPE_OPERATORS, 3 + seed % (seed % 10 == 0 ? 97 : 23), seed);
		SearchRequest request = make_request(problem, seed % 4 == 0 ? 10000 : 0);

		request.left_deep = seed % 3 == 0;
		successful_search(&request);
	}
}

static void
test_no_legal_tree(void)
{
	for (int nrels = 2; nrels < 8; nrels++)
	{
		Problem *problem = start_case(SHAPE_CHAIN, nrels, 0);
		SearchRequest request = make_request(problem, 10000);

		problem->rels[0].lateral = problem->rels[0].direct_lateral = relset_of(1);
		problem->rels[1].lateral = problem->rels[1].direct_lateral = relset_of(0);
		CHECK_CASE(checked_search(&request).outcome == SEARCH_NO_LEGAL_TREE);
	}
}

static void
test_left_deep_shape(void)
{
	for (int seed = 0; seed < 40; seed++)
		for (Shape shape = 0; shape < SHAPE_OPERATORS; shape++)
		{
			Problem *problem = start_case(shape, 5 + seed, seed);
			SearchRequest request = make_request(problem, seed % 2 == 0 ? 0 : 30000);

			request.left_deep = true;
			CHECK_CASE(is_in_space(&problem->graph, (TreeSpace){.left_deep = true},
			                       successful_search(&request).tree));
		}
}

static uint64_t
fingerprint(const JoinTree *tree)
{
	Random mix = {relset_hash(tree->set) + (uint64_t) tree->method};

	if (tree->rel < 0)
		mix.state += 3 * fingerprint(tree->outer) + fingerprint(tree->inner);
	return random_next(&mix);
}

static void *
dirty_allocate(void *context, size_t size)
{
	return memset(counted_allocate(context, size), 0x5A, size);
}

static void
test_same_problem_same_tree(void)
{
	for (int seed = 0; seed < 6; seed++)
		for (Shape shape = 0; shape < SHAPE_COUNT; shape++)
		{
			SearchRequest request = make_request(start_case(shape, 6 + 7 * seed, seed), 40000);
			SearchResult first = successful_search(&request);
			uint64_t expected = fingerprint(first.tree);

			request.allocate = dirty_allocate;

			SearchResult second = successful_search(&request);

			CHECK_CASE(fingerprint(second.tree) == expected);
			CHECK_CASE(second.steps == first.steps && second.strategy == first.strategy);
		}
}

static void
test_budgets(void)
{
	for (Shape shape = 0; shape < SHAPE_COUNT; shape++)
		for (int nrels = 2; nrels < 50; nrels *= 2)
		{
			SearchRequest request = make_request(start_case(shape, nrels, 1), 0);
			int64_t greedy_steps = successful_search(&request).steps;

			for (int64_t steps = 0; steps < 60000; steps = steps * 2 + 7)
			{
				request.wanted_steps = steps;
				request.max_steps = DEFAULT_MAX_STEPS;
				CHECK_CASE(successful_search(&request).steps <= steps + nrels ||
				           steps < 2 * greedy_steps);
				request.max_steps = steps;

				SearchOutcome outcome = checked_search(&request).outcome;

				CHECK_CASE(outcome == SEARCH_FOUND ||
				           (outcome == SEARCH_OVER_BUDGET && steps < 2 * greedy_steps));
			}
		}
}

static void
test_exhaustive_limit(void)
{
	SearchRequest request = make_request(start_case(SHAPE_SCHEMA, 9, 1), DEFAULT_MAX_STEPS);

	request.exhaustive_limit = 9;
	CHECK_CASE(successful_search(&request).strategy == SEARCH_EXACT);
	request.exhaustive_limit = 8;
	CHECK_CASE(successful_search(&request).strategy == SEARCH_LINEARIZED);
	request.wanted_steps = 0;
	CHECK_CASE(successful_search(&request).strategy == SEARCH_GREEDY);
}

static void
test_stopping(void)
{
	Problem *problem = start_case(SHAPE_CLIQUE, 40, 1);
	SearchRequest request = make_request(problem, 100000);
	int found = 0;

	successful_search(&request);
	for (int poll = 1, polls = problem->polls; poll <= polls; poll++)
	{
		problem->stop_at_poll = poll;

		SearchOutcome outcome = checked_search(&request).outcome;

		/* Once there is a first tree, stopping keeps it. */
		CHECK_CASE(outcome == SEARCH_FOUND || (outcome == SEARCH_OVER_BUDGET && found == 0));
		CHECK_CASE(problem->polls == poll);
		found += outcome == SEARCH_FOUND;
	}
	CHECK_CASE(found > 0);
}

static void
test_widest_joins(void)
{
	for (Shape shape = 0; shape < SHAPE_COUNT; shape++)
	{
		SearchRequest request = make_request(start_case(shape, 60, 1), 50000);

		CHECK_CASE(successful_search(&request).steps <= 50000 + 60);
		request = make_request(start_case(shape, 200, 1), 0);
		request.steps_per_set = 200;
		successful_search(&request);
		request = make_request(start_case(shape, RELSET_CAPACITY, 1),
		                       shape == SHAPE_CLIQUE ? DEFAULT_MAX_STEPS : 500000);
		request.steps_per_set = 200;
		successful_search(&request);
	}
}

int
main(void)
{
	test_legality_of_every_pair();
	test_exact_matches_brute_force();
	test_constraints_never_defeat_it();
	test_no_legal_tree();
	test_left_deep_shape();
	test_same_problem_same_tree();
	test_budgets();
	test_exhaustive_limit();
	test_stopping();
	test_widest_joins();
	return 0;
}
