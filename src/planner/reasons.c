/* Works out, for EXPLAIN alone, why a join was planned as it was. */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"

#include "estimate/arithmetic.h"
#include "planner/problem_builder.h"
#include "planner/reasons.h"

/* The runner-up is sought by this many further searches at most. */
#define MOST_SEARCHES 8

/* So many rows keep a set out of any tree that can do without it. */
#define FORBIDDEN_ROWS 1e30

typedef struct Detour
{
	const SearchRequest *request;
	RelSet forbidden;
} Detour;

static bool
is_preserved(const JoinGraph *graph, const JoinTree *join, const JoinTree *input)
{
	const JoinTree *other = input == join->outer ? join->inner : join->outer;

	for (int i = 0; i < graph->nconstraints; i++)
		if (relset_is_subset(graph->constraints[i].min_right, other->set) &&
		    relset_overlaps(graph->constraints[i].min_left, input->set))
			return true;
	return false;
}

static void
record_arithmetic_of(const JoinProblem *problem, JoinEstimator *estimator, const JoinTree *tree)
{
	bool is_swapped =
	    tree->kind != JOIN_KIND_INNER && !is_preserved(&problem->graph, tree, tree->outer);
	const JoinTree *left = is_swapped ? tree->inner : tree->outer;
	const JoinTree *right = is_swapped ? tree->outer : tree->inner;
	ListCell *cell;

	foreach (cell, problem->root->join_rel_list)
	{
		const RelOptInfo *join = lfirst(cell);
		bool is_partial;

		if (join->reloptkind == RELOPT_JOINREL &&
		    relset_equal(problem_rels_of(problem, join->relids, &is_partial), tree->set) &&
		    !is_partial)
			record_arithmetic(
			    problem->root, join,
			    join_arithmetic(problem, estimator, tree->kind, left->set, right->set, join->rows));
	}
}

void
record_join_arithmetic(const JoinProblem *problem, JoinEstimator *estimator, const JoinTree *tree)
{
	if (tree->rel >= 0)
		return;
	check_stack_depth();
	record_join_arithmetic(problem, estimator, tree->outer);
	record_join_arithmetic(problem, estimator, tree->inner);
	record_arithmetic_of(problem, estimator, tree);
}

char *
tree_in_words(const JoinProblem *problem, const JoinTree *tree)
{
	static const char *const methods[] = {[METHOD_ANY] = "join",
	                                      [METHOD_HASH] = "hash",
	                                      [METHOD_MERGE] = "merge",
	                                      [METHOD_PROBE] = "probe",
	                                      [METHOD_LOOP] = "loop"};

	check_stack_depth();
	if (tree->rel < 0)
		return psprintf("(%s %s %s)", tree_in_words(problem, tree->outer), methods[tree->method],
		                tree_in_words(problem, tree->inner));

	const RelOptInfo *rel = problem->rels[tree->rel].info;
	const Alias *first = planner_rt_fetch(bms_next_member(rel->relids, -1), problem->root)->eref;

	return psprintf(IS_SIMPLE_REL(rel) ? "%s" : "[%s ...]", quote_identifier(first->aliasname));
}

static double
rows_on_detour(void *context, RelSet set)
{
	const Detour *detour = context;

	return relset_equal(set, detour->forbidden)
	           ? FORBIDDEN_ROWS
	           : detour->request->rows(detour->request->context, set);
}

static void *
allocate_on_detour(void *context, size_t size)
{
	const SearchRequest *request = ((const Detour *) context)->request;

	return request->allocate(request->context, size);
}

static bool
check_for_cancel(void *context)
{
	CHECK_FOR_INTERRUPTS();
	return false;
}

/* The cheapest tree under this model that does not join just this set, or NULL. */
static const JoinTree *
search_without(const SearchRequest *request, const CostModel *model, RelSet forbidden)
{
	Detour detour = {request, forbidden};
	SearchRequest other = *request;

	other.model = model;
	other.context = &detour;
	other.rows = rows_on_detour;
	other.allocate = allocate_on_detour;
	other.should_stop = check_for_cancel;

	SearchResult result = search_join_order(&other);

	return result.outcome == SEARCH_FOUND && result.tree->cost < AVOIDED_METHOD ? result.tree
	                                                                            : NULL;
}

/* Any other order lacks one of the tree's joins, so each is forbidden in turn, from the top. */
static const JoinTree *
next_best_order(const SearchRequest *request, const JoinTree *best)
{
	List *queue =
	    list_make2(unconstify(JoinTree *, best->outer), unconstify(JoinTree *, best->inner));
	const JoinTree *cheapest = NULL;
	int searches = 0;

	for (int i = 0; i < list_length(queue) && searches < MOST_SEARCHES; i++)
	{
		const JoinTree *join = list_nth(queue, i);

		if (join->rel >= 0)
			continue;
		queue = lappend(lappend(queue, unconstify(JoinTree *, join->outer)),
		                unconstify(JoinTree *, join->inner));
		searches++;

		const JoinTree *rival = search_without(request, request->model, join->set);

		if (rival != NULL && (cheapest == NULL || rival->cost < cheapest->cost))
			cheapest = rival;
	}
	return cheapest;
}

static const JoinTree *
next_best_algorithm(const SearchRequest *request, const JoinTree *best)
{
	CostModel model = *request->model;

	model.avoid_hash |= best->method == METHOD_HASH;
	model.avoid_merge |= best->method == METHOD_MERGE;
	model.avoid_loop |= best->method == METHOD_PROBE || best->method == METHOD_LOOP;
	return best->method != METHOD_ANY ? search_without(request, &model, RELSET_EMPTY) : NULL;
}

void
find_runner_up(const JoinProblem *problem, const SearchRequest *request, const SearchResult *best,
               bool is_grouped_early, SearchNote *note)
{
	if (is_grouped_early)
	{
		note->runner_up = psprintf("%s with no early grouping", tree_in_words(problem, best->tree));
		return;
	}

	const JoinTree *rival = next_best_order(request, best->tree);

	if (rival == NULL)
		rival = next_best_algorithm(request, best->tree);
	if (rival == NULL)
		return;
	note->runner_up = tree_in_words(problem, rival);
	note->runner_up_ratio = rival->cost / Max(fmod(best->tree->cost, AVOIDED_METHOD), 1);
}
