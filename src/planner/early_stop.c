/*
 * Looks for a plan that a LIMIT, or a cursor, can stop long before it has made all its rows.
 *
 * Such a plan is a pipeline: a first input, and nested loops that keep its order. If the query has
 * an ORDER BY, the first input supplies the leading keys, from an index or by being sorted, and an
 * incremental sort on top does the rest.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/tlist.h"
#include "utils/selfuncs.h"

#include "compat.h"
#include "estimate/observed_rows.h"
#include "estimate/units.h"
#include "planner/access_cost.h"
#include "planner/early_stop.h"
#include "planner/ordered_scan.h"
#include "planner/problem_builder.h"
#include "search/pipeline.h"
#include "settings.h"

/* Rows are not spread evenly over a pipeline's work: it is charged this many times its share. */
#define CAUTION 3.0

/*
 * If the rows that lead to no result all come first, a pipeline works through them. That may cost
 * this many times the best plan, or more where very few results are needed.
 */
#define WORST_CASE_FACTOR 3.0

/* Of two plans that should both stop at once, this picks the one with less to lose. */
#define CHANCE_OF_LATE_RESULTS 1e-3

/* Estimates of fewer joins than this rest on samples. */
#define TRUSTED_JOINS 10

/* Nanoseconds for a bounded sort to turn one row away. */
#define TOP_N_ROW_COST 40.0

/* No pipeline is completed that a top-N filter would have to cut to less than this share. */
#define TOP_N_BEST_CASE 0.05

/* Up to this many relations, each is tried as the first input of an unordered pipeline. */
#define MAX_RELS_TRIED_FIRST 8

/* Nanoseconds. A quicker plan does not repay further estimates. */
#define LEAST_TIME_FOR_DETAIL 2e6

/* With more doubt, many of a result's sample rows were picked at random and show no order. */
#define MOST_DOUBT_IN_RESULTS 1.5

/* By chance alone, the first of a few dozen results may lie this far along. */
#define LEAST_LATE_SHARE 0.1

typedef struct PipelineSearch
{
	const JoinProblem *problem;
	JoinEstimator *estimator;
	const SearchRequest *request;
	const JoinTree *best;
	double wanted_share; /* of the join's rows */
	double time_to_beat; /* with the risk of a late result */
	double expected_time;
	RelSet top_n_rels; /* that supply the sort keys, if a top-N filter will use them */
	Proposal *winner;
} PipelineSearch;

/* A join to a relation that supplies none of the columns adds no group. */
static double
count_groups(const JoinProblem *problem, const JoinTree *tree, List *columns)
{
	bool is_partial;
	RelSet needed =
	    problem_rels_of(problem, pull_varnos(problem->root, (Node *) columns), &is_partial);
	double rows = tree->rows;

	while (tree->rel < 0 && !relset_is_empty(needed))
	{
		tree = relset_is_subset(needed, tree->outer->set) ? tree->outer : tree->inner;
		if (!relset_is_subset(needed, tree->set))
			break;
		rows = Min(rows, tree->rows);
	}
	return estimate_num_groups(problem->root, columns, rows, NULL, NULL);
}

/* "wasted" is what the plan spends on rows that lead to no result. */
static bool
takes_lead(PipelineSearch *search, double time, double wasted)
{
	if (current_observations != NULL && current_observations->limit_came_late)
		time += wasted;
	if (time + wasted * CHANCE_OF_LATE_RESULTS >= search->time_to_beat)
		return false;
	search->time_to_beat = time + wasted * CHANCE_OF_LATE_RESULTS;
	search->expected_time = time;
	return true;
}

/* The share of the join's rows that the query is expected to fetch. */
static double
wanted_share(const JoinProblem *problem, const JoinTree *best)
{
	const PlannerInfo *root = problem->root;
	double rows = best->rows;
	Query *query = root->parse;
	double wanted = root->tuple_fraction;
	List *grouping = query->groupClause != NIL ? query->groupClause : query->distinctClause;

	if (wanted <= 0 || query->groupingSets != NIL || query->hasWindowFuncs ||
	    (query->hasAggs && query->groupClause == NIL) ||
	    !pathkeys_contained_in(root->sort_pathkeys, root->query_pathkeys) ||
	    (grouping != NIL && root->query_pathkeys == NIL))
		return 1;
	if (wanted < 1)
		return wanted;
	if (grouping != NIL)
		rows = count_groups(problem, best, get_sortgrouplist_exprs(grouping, query->targetList));
	return Min(wanted / rows, 1);
}

static bool
is_output_of(const JoinProblem *problem, const Var *var, RelSet set)
{
	int rel = var->varno > 0 ? problem->rel_of_relid[var->varno] : -1;

	if (rel < 0 || !relset_has(set, rel))
		return false;

	const RelOptInfo *table = find_base_rel(problem->root, var->varno);

	return bms_is_member(0, table->attr_needed[var->varattno - table->min_attr]);
}

/* A plain column of the class within the set, or NULL. */
static Expr *
column_within(const JoinProblem *problem, const EquivalenceClass *equals, RelSet set)
{
	ListCell *cell;

	foreach (cell, equals->ec_members)
	{
		const EquivalenceMember *member = lfirst(cell);
		Expr *expr = member->em_expr;

		while (IsA(expr, RelabelType))
			expr = ((RelabelType *) expr)->arg;
		if (IsA(expr, Var) && !member->em_is_child && is_output_of(problem, (Var *) expr, set))
			return expr;
	}
	return NULL;
}

/* The query's leading sort keys that the set's rows hold, at most "most" of them. */
static List *
leading_columns(const JoinProblem *problem, RelSet set, int most)
{
	List *columns = NIL;
	ListCell *cell;

	foreach (cell, problem->root->query_pathkeys)
	{
		Expr *column = column_within(problem, lfirst_node(PathKey, cell)->pk_eclass, set);

		if (column == NULL || list_length(columns) == most)
			break;
		columns = lappend(columns, column);
	}
	return columns;
}

/* An incremental sort reads on to the end of the last group of equal leading keys. */
static double
group_share(const PipelineSearch *search, const JoinTree *first, int nkeys)
{
	PlannerInfo *root = search->problem->root;

	if (nkeys == list_length(root->query_pathkeys))
		return 0;

	List *columns = leading_columns(search->problem, first->set, nkeys);

	if (!enable_incremental_sort || columns == NIL)
		return 1;
	return 1 / estimate_num_groups(root, columns, Min(first->rows, search->best->rows), NULL, NULL);
}

static RelSet
rels_of_leading_columns(const JoinProblem *problem, const List *columns)
{
	RelSet rels = RELSET_EMPTY;
	const ListCell *cell;

	foreach (cell, columns)
		relset_add(&rels, problem->rel_of_relid[lfirst_node(Var, cell)->varno]);
	return rels;
}

static RelSet
rels_for_top_n_filter(const JoinProblem *problem, RelSet all)
{
	const PlannerInfo *root = problem->root;
	List *columns = leading_columns(problem, all, -1);

	if (!cbo_top_n_filter || root->limit_tuples < 1 ||
	    list_length(columns) < list_length(root->query_pathkeys))
		return RELSET_EMPTY;
	return rels_of_leading_columns(problem, columns);
}

static Reach
observed_reach(const PipelineSearch *search, const JoinTree *first)
{
	const JoinProblem *problem = search->problem;
	const uint16 *rows = NULL;

	if (first->rel < 0 || problem->root->query_pathkeys == NIL ||
	    search->best->cost < LEAST_TIME_FOR_DETAIL)
		return (Reach){0};

	int nrows = estimate_surviving_rows(search->estimator, search->best->set, first->rel, &rows);

	return reach_of_results(problem->root, problem->rels[first->rel].scan, rows, nrows,
	                        search->wanted_share);
}

static bool
is_worst_case_bearable(const PipelineSearch *search, double wasted, double share, Reach reach)
{
	if (reach.of_table > 0 &&
	    estimate_join_doubt(search->estimator, search->best->set) <= MOST_DOUBT_IN_RESULTS)
		wasted *= Max(reach.of_table, share);
	return wasted <= search->best->cost * Max(WORST_CASE_FACTOR, 1 / sqrt(share));
}

/* "first" is in the order of the query's first "nkeys" sort keys. */
static void
try_pipeline(PipelineSearch *search, const JoinTree *first, double startup, int nkeys,
             List *sort_keys)
{
	Demand demand = {search->wanted_share, group_share(search, first, nkeys), search->top_n_rels,
	                 CAUTION};
	double share = (demand.wanted_share + 1 / first->rows + demand.group_share) * CAUTION;

	if (share >= 1 || startup >= search->time_to_beat)
		return;

	double least_share = demand.group_share == 0             ? demand.wanted_share * CAUTION
	                     : relset_is_empty(demand.sort_keys) ? share
	                                                         : share * TOP_N_BEST_CASE;
	double affordable = startup + (search->time_to_beat - startup) / least_share;
	const JoinTree *tree = pipeline_complete(search->request, first, search->best, affordable);

	if (tree == NULL)
		return;

	double wasted = pipeline_wasted_cost(search->request->graph, tree, first);
	Reach reach = observed_reach(search, first);

	if (nkeys == 1 && demand.group_share > 0)
	{
		demand.group_share = Max(demand.group_share, reach.of_result / CAUTION);
		share = Max(share, reach.of_result);
	}

	double time = pipeline_expected_cost(tree, first, startup, &demand);

	if (reach.of_table > LEAST_LATE_SHARE)
		time = Max(time, reach.of_table * wasted);
	if (!is_worst_case_bearable(search, wasted, share, reach) || !takes_lead(search, time, wasted))
		return;
	search->winner = palloc(sizeof(Proposal));
	*search->winner = (Proposal){tree, sort_keys != NIL ? first : NULL, sort_keys};
}

static JoinTree *
scan_of(const PipelineSearch *search, int rel)
{
	JoinTree *scan = palloc(sizeof(JoinTree));

	cost_scan(search->request->model, search->request->graph, rel, scan);
	return scan;
}

static void
try_paths_of(PipelineSearch *search, int rel)
{
	PlannerInfo *root = search->problem->root;
	const ScanEstimate *scan = search->problem->rels[rel].scan;
	ListCell *cell;

	foreach (cell, scan->rel->pathlist)
	{
		Path *path = lfirst(cell);
		int nkeys;

		pathkeys_count_contained_in(root->query_pathkeys, path->pathkeys, &nkeys);
		if (path->param_info != NULL || (nkeys == 0 && root->query_pathkeys != NIL))
			continue;

		JoinTree *first = scan_of(search, rel);
		double startup_share = path->total_cost > 0 ? path->startup_cost / path->total_cost : 0;

		first->cost = scan_path_cost(root, scan, path);
		if (nkeys > 0)
			startup_share += late_match_share(root, scan, path);
		try_pipeline(search, first, first->cost * Min(startup_share, 1), nkeys, NIL);
	}
}

/*
 * Among the many subsets of a wide join some are underestimated by far, and a search for the
 * smallest finds just those. So a subset is taken to have its share of the whole join's growth.
 */
static double
rows_to_sort(const PipelineSearch *search, const JoinTree *input)
{
	int nrels = search->problem->graph.nrels;
	int joins = relset_count(input->set) - 1;

	if (joins < TRUSTED_JOINS)
		return input->rows;
	return Max(input->rows, pow(search->best->rows, (double) joins / (nrels - 1)));
}

static void
try_sorting(PipelineSearch *search, const JoinTree *input)
{
	int nkeys = list_length(leading_columns(search->problem, input->set, -1));

	if (nkeys == 0 || !enable_sort)
		return;

	JoinTree *first = memcpy(palloc(sizeof(JoinTree)), input, sizeof(JoinTree));

	double rows = rows_to_sort(search, input);

	first->cost += cost_of_sort(rows) + (rows - input->rows) * JOINED_ROW_COST;
	try_pipeline(search, first, first->cost, nkeys,
	             list_truncate(list_copy(search->problem->root->query_pathkeys), nkeys));
}

static void
try_sorting_subtrees(PipelineSearch *search, const JoinTree *tree)
{
	if (tree->rel >= 0)
		return;
	check_stack_depth();
	try_sorting(search, tree->outer);
	try_sorting(search, tree->inner);
	try_sorting_subtrees(search, tree->outer);
	try_sorting_subtrees(search, tree->inner);
}

/* The best tree may multiply its rows early, by relations that supply no sort key. */
static void
try_sorting_less(PipelineSearch *search, const JoinTree *tree)
{
	RelSet needed =
	    rels_of_leading_columns(search->problem, leading_columns(search->problem, tree->set, -1));

	if (relset_is_empty(needed) || search->time_to_beat < LEAST_TIME_FOR_DETAIL)
		return;
	while ((tree = pipeline_shed(search->request, tree, needed)) != NULL)
		try_sorting(search, tree);
}

Proposal *
propose_early_stop(const JoinProblem *problem, JoinEstimator *estimator,
                   const SearchRequest *request, const JoinTree *best, double *expected_time)
{
	PlannerInfo *root = problem->root;
	PipelineSearch search = {.problem = problem,
	                         .estimator = estimator,
	                         .request = request,
	                         .best = best,
	                         .time_to_beat = best->cost,
	                         .expected_time = INFINITY};
	const JoinTree *driver = best;
	bool is_partial;

	problem_rels_of(problem, root->all_baserels, &is_partial);
	if (is_partial || !request->model->extended)
		return NULL;
	search.wanted_share = wanted_share(problem, best) * estimate_join_doubt(estimator, best->set);
	if (search.wanted_share * CAUTION >= 1)
		return NULL;
	while (driver->rel < 0)
		driver = driver->outer;
	if (root->query_pathkeys != NIL)
	{
		search.time_to_beat += best->rows * TOP_N_ROW_COST;
		search.top_n_rels = rels_for_top_n_filter(problem, best->set);
	}
	else if (best->cost < AVOIDED_METHOD)
	{
		/* With no order to keep, the best tree stops early too. */
		Demand demand = {.wanted_share = search.wanted_share, .caution = CAUTION};
		double time = tree_startup_cost(best) + pipeline_expected_cost(best, driver, 0, &demand);

		takes_lead(&search, time, pipeline_wasted_cost(&problem->graph, best, driver));
	}
	for (int rel = 0; rel < problem->graph.nrels; rel++)
		if (root->query_pathkeys != NIL || problem->graph.nrels <= MAX_RELS_TRIED_FIRST ||
		    rel == driver->rel)
			try_paths_of(&search, rel);
	try_sorting_subtrees(&search, best);
	try_sorting_less(&search, best);
	*expected_time = Min(*expected_time, search.expected_time);
	return search.winner;
}
