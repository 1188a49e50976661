/* The search for trees with groupings: what it finds on known problems, and what it never does. */
#include "search/grouped_rows.h"
#include "search_reference.h"

#define MOST_RELS 12

static char case_name[100];

#define CHECK_CASE(condition) CHECK_THAT(condition, "%s: %s", case_name, #condition)

typedef struct Case
{
	Problem *problem;
	SearchRequest joins;
	GroupColumn columns[MAX_GROUP_COLUMNS];
	GroupedRequest request;
} Case;

/* Each key gives each of its relations a column. The query is a count(*). */
static void
describe_keys(Case *test)
{
	const Problem *problem = test->problem;

	for (int i = 0; i < problem->nkeys; i++)
	{
		int first = test->request.ncolumns;

		relset_foreach (rel, problem->keys[i].rels)
			test->columns[test->request.ncolumns++] =
			    (GroupColumn){.rel = rel,
			                  .equals = first,
			                  .needed_by = problem->keys[i].rels,
			                  .can_group = true,
			                  .is_join_key = true,
			                  .ndv = fmin(problem->keys[i].values, problem->rels[rel].rows),
			                  .width = 4};
	}
}

/* The case lives until the next one is started. */
static Case *
start_case(Problem *problem)
{
	static Case storage;
	Case *test = &storage;

	test->problem = problem;
	test->joins = make_request(problem, DEFAULT_MAX_STEPS);

	SearchResult plain = run_search(&test->joins);

	CHECK_CASE(plain.outcome == SEARCH_FOUND);
	test->request = (GroupedRequest){.joins = &test->joins,
	                                 .plain = plain.tree,
	                                 .bound = plain.tree->cost + plain.tree->rows * 10,
	                                 .effort = 1,
	                                 .columns = test->columns,
	                                 .costs = {.row = 10, .weighted_row = 15, .state_width = 8}};
	describe_keys(test);
	return test;
}

/* Tables of one size without indexes, each joined to the next by a key of its own. */
static Case *
start_chain(const char *name, int nrels, double rows, double values)
{
	Problem *problem = make_problem(SHAPE_CHAIN, nrels, 1);

	snprintf(case_name, sizeof(case_name), "%s", name);
	for (int rel = 0; rel < nrels; rel++)
	{
		problem->rels[rel].rows = rows;
		problem->rels[rel].scan_cost = rows * 50;
		problem->rels[rel].pass_rate = 1;
		problem->rels[rel].nprobes = 0;
	}
	for (int i = 0; i < problem->nkeys; i++)
		problem->keys[i].values = values;
	return start_case(problem);
}

static void
check_grouping(const Case *test, const GroupedTree *tree)
{
	const GroupedRequest *request = &test->request;
	RelSet set = tree->tree.set;

	CHECK_CASE(relset_equal(set, tree->input->tree.set));
	CHECK_CASE(relset_count(set) < test->problem->graph.nrels);
	CHECK_CASE(relset_is_subset(request->must_cover, set));
	CHECK_CASE(tree->tree.rows <= tree->input->tree.rows);
	CHECK_CASE(tree->tree.cost >= tree->input->tree.cost);
	for (int i = 0; i < request->ncolumns; i++)
	{
		const GroupColumn *column = &request->columns[i];

		if (!column->can_group && relset_has(set, column->rel))
			CHECK_CASE(!column->is_needed_at_top && relset_is_subset(column->needed_by, set));
	}
}

/* Returns the number of groupings. */
static int
check_tree(const Case *test, const GroupedTree *tree)
{
	const JoinTree *join = &tree->tree;
	int ngroupings = 0;

	CHECK_CASE(join->rows > 0 && isfinite(join->cost));
	if (tree->input != NULL)
	{
		check_grouping(test, tree);
		ngroupings = 1 + check_tree(test, tree->input);
	}
	else if (join->rel < 0)
	{
		JoinTree again = unjoined_set(test->problem, join->set);

		CHECK_CASE(!relset_overlaps(join->outer->set, join->inner->set));
		CHECK_CASE(relset_equal(join->set, relset_union(join->outer->set, join->inner->set)));
		CHECK_CASE(join->method != METHOD_PROBE || join->inner->rel >= 0);
		reference_join(test->problem, join->outer, join->inner, &again);
		reference_join(test->problem, join->inner, join->outer, &again);
		CHECK_CASE(isfinite(again.cost));
		ngroupings = check_tree(test, grouped_tree_of(join->outer)) +
		             check_tree(test, grouped_tree_of(join->inner));
	}
	CHECK_CASE(tree->ngroupings == ngroupings);
	return ngroupings;
}

static GroupedResult
checked_search(const Case *test)
{
	GroupedResult result = search_groupings(&test->request);

	if (result.tree != NULL)
	{
		int ngroupings = check_tree(test, result.tree);

		CHECK_CASE(relset_equal(result.tree->tree.set, range_of(0, test->problem->graph.nrels)));
		CHECK_CASE(result.cost < test->request.bound);
		CHECK_CASE(ngroupings == 1 ||
		           (ngroupings > 1 && relset_is_empty(test->request.must_cover)));
	}
	return result;
}

static void
test_a_chain_costs_about_its_inputs(void)
{
	for (int nrels = 2; nrels <= MOST_RELS; nrels++)
	{
		Case *test = start_chain("multiplying chain", nrels, 1e5, 1e3);
		GroupedResult result = checked_search(test);

		CHECK_CASE(result.tree != NULL);
		CHECK_CASE(result.cost < 8 * nrels * test->problem->rels[0].scan_cost);
	}
}

static void
test_unique_keys_are_grouped_only_by_force(void)
{
	Case *test = start_chain("unique keys", 4, 1e5, 1e5);

	CHECK_CASE(checked_search(test).tree == NULL);
	test->request.is_forced = true;
	test->request.bound = INFINITY;
	CHECK_CASE(checked_search(test).tree->ngroupings == 6);
}

static void
test_unsafe_keys_are_never_grouped(void)
{
	Case *test = start_chain("unsafe keys", 3, 1e5, 1e3);

	for (int i = 0; i < test->request.ncolumns; i++)
		test->columns[i].can_group = false;
	CHECK_CASE(checked_search(test).tree == NULL);
}

static void
test_a_unique_output_column_spoils_its_side(void)
{
	Case *test = start_chain("unique output", 2, 1e5, 1e3);
	int number = test->request.ncolumns++;

	test->columns[number] = (GroupColumn){
	    .equals = number, .is_needed_at_top = true, .can_group = true, .ndv = 1e5, .width = 4};

	const GroupedTree *tree = checked_search(test).tree;

	CHECK_CASE(tree != NULL && tree->ngroupings == 1);
	CHECK_CASE(tree->tree.outer->rel == 0);
	CHECK_NEAR(tree->tree.inner->rows, 1e3, 0.01);
	CHECK_NEAR(tree->tree.rows, 1e5, 0.25);
}

static void
test_rows_of_reduced_joins(void)
{
	SetProfile side = {.rows = 1000};
	JoinProfile join = {JOIN_KIND_INNER, &side, &side, RELSET_EMPTY, {1000, 10}, {1000, 10}};

	CHECK_NEAR(reduced_join_rows(&join, 1e5, 1000, 1000), 1e5, 1e-9);
	CHECK_NEAR(reduced_join_rows(&join, 1e5, 1000, 10), 1000, 1e-9);

	/* Hot keys made the plain join five times as large; a grouped side has each of them once. */
	CHECK_NEAR(reduced_join_rows(&join, 5e5, 1000, 10), 1000, 1e-9);
	CHECK_NEAR(reduced_join_rows(&join, 5e5, 10, 10), 10, 1e-9);
	join.kind = JOIN_KIND_SEMI;
	CHECK_NEAR(reduced_join_rows(&join, 500, 100, 10), 50, 1e-9);
}

static bool
has_lateral_references(const Problem *problem)
{
	for (int rel = 0; rel < problem->graph.nrels; rel++)
		if (!relset_is_empty(problem->rels[rel].lateral))
			return true;
	return false;
}

/* Returns whether a grouping paid. */
static bool
check_random_problem(Shape shape, int nrels, int seed)
{
	Problem *problem = make_problem(shape, nrels, seed);

	snprintf(case_name, sizeof(case_name), "shape %d, %d relations, seed %d", shape, nrels, seed);
	if (has_lateral_references(problem))
		return false;

	Case *test = start_case(problem);

	for (int i = 0; i < test->request.ncolumns; i++)
	{
		test->columns[i].can_group = chance(problem, 0.9);
		test->columns[i].is_needed_at_top = chance(problem, 0.1);
	}
	if (seed % 4 == 0)
		test->request.must_cover = relset_of(seed % nrels);

	GroupedResult result = checked_search(test);

	CHECK_CASE(checked_search(test).cost == result.cost);

	/* Without steps it still tries the plain tree, in work that is linear in its size. */
	test->joins.max_steps = 0;

	GroupedResult hurried = checked_search(test);

	CHECK_CASE(hurried.cost >= result.cost);
	CHECK_CASE(hurried.steps <= (int64_t) nrels * (test->joins.steps_per_set + 50));
	return result.tree != NULL;
}

static void
test_random_problems(void)
{
	int grouped = 0;

	for (Shape shape = 0; shape < SHAPE_COUNT; shape++)
		for (int nrels = 2; nrels <= 8; nrels++)
			for (int seed = 0; seed < 12; seed++)
				grouped += check_random_problem(shape, nrels, seed);
	CHECK_THAT(grouped >= 100, "only %d problems were grouped", grouped);
}

int
main(void)
{
	test_a_chain_costs_about_its_inputs();
	test_unique_keys_are_grouped_only_by_force();
	test_unsafe_keys_are_never_grouped();
	test_a_unique_output_column_spoils_its_side();
	test_rows_of_reduced_joins();
	test_random_problems();
	return 0;
}
