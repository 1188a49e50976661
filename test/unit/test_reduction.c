/* The price of runtime filters: what earns a scan credit, and what does not. */
#include "search/cost.h"

#include "check.h"

enum
{
	FACT,
	DIMENSION
};

/* The cheapest join of a million facts to 30 keys. */
static JoinTree
join_with(ScanFiltering filtering, bool has_filters, JoinKind kind, double rows, bool is_parallel)
{
	GraphRel rels[] = {
	    [FACT] = {.rows = 1e6,
	              .scan_cost = 3e7,
	              .shared_scan_cost = 1.5e7,
	              .shared_speedup = 2,
	              .hash_neighbors = relset_of(DIMENSION),
	              .filtering = filtering},
	    [DIMENSION] = {.rows = 30, .scan_cost = 1e4, .hash_neighbors = relset_of(FACT)}};
	JoinGraph graph = {.nrels = 2, .rels = rels, .has_runtime_filters = has_filters};
	CostModel model = {.extended = true, .is_parallel = is_parallel};
	JoinTree fact;
	JoinTree dimension;

	cost_scan(&model, &graph, FACT, &fact);
	cost_scan(&model, &graph, DIMENSION, &dimension);

	JoinPair pair = {.kind = kind, .left = &fact, .right = &dimension};
	JoinTree join = {.set = relset_union(fact.set, dimension.set), .rows = rows, .cost = INFINITY};

	CHECK(cost_join(&model, &graph, &pair, &join) && join.method == METHOD_HASH);
	join.outer = join.inner = NULL;
	return join;
}

static void
test_filter(void)
{
	ScanFiltering by_key = {.filtered_by = relset_of(DIMENSION), .avoidable_share = 0.8};
	JoinTree filtered = join_with(by_key, true, JOIN_KIND_INNER, 1e4, false);

	CHECK_NEAR(filtered.spared_share, 0.99 * 0.8, 1e-9);
	CHECK(filtered.cost * 3 < join_with(by_key, false, JOIN_KIND_INNER, 1e4, false).cost);
	CHECK_NEAR(join_with(by_key, true, JOIN_KIND_INNER, 1e4, true).cost, filtered.cost / 2, 0.01);
	CHECK(join_with(by_key, true, JOIN_KIND_SEMI, 1e4, false).spared_share > 0);
	CHECK(join_with(by_key, true, JOIN_KIND_ANTI, 999e3, false).spared_share == 0);
	CHECK(join_with(by_key, true, JOIN_KIND_INNER, 9e5, false).spared_share == 0);
}

static void
test_pruning(void)
{
	ScanFiltering lists = {.pruned_by = relset_of(DIMENSION), .partitions = 40};
	ScanFiltering ranges = {
	    .pruned_by = relset_of(DIMENSION), .partitions = 40, .has_ranges = true};
	double of_lists = join_with(lists, false, JOIN_KIND_INNER, 25e3, false).spared_share;
	double of_ranges = join_with(ranges, false, JOIN_KIND_INNER, 25e3, false).spared_share;

	CHECK_NEAR(of_lists, pow(39.0 / 40, 30), 1e-9);
	CHECK(of_ranges > of_lists && of_ranges < 39.0 / 40);
}

int
main(void)
{
	test_filter();
	test_pruning();
	return 0;
}
