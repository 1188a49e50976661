/* Completes a join tree with nested loops only, so that it streams and keeps its first input's
 * order. */
#include <math.h>

#include "search/pipeline.h"

/* A greedy order asks for the rows of about n^2 sets, which no budget accounts for. */
#define MAX_PIPELINE_RELS 64

static const JoinTree *
find_subtree(const JoinTree *tree, RelSet set)
{
	while (!relset_equal(tree->set, set))
	{
		if (tree->rel >= 0)
			return NULL;
		tree = relset_is_subset(set, tree->outer->set) ? tree->outer : tree->inner;
	}
	return tree;
}

/* The outermost constraint, not yet met by "placed", that has the relation on its right side. */
static const JoinConstraint *
pending_constraint(const JoinGraph *graph, RelSet placed, int rel)
{
	for (int i = graph->nconstraints - 1; i >= 0; i--)
	{
		const JoinConstraint *constraint = &graph->constraints[i];

		if (relset_has(constraint->min_right, rel) &&
		    !relset_is_subset(relset_union(constraint->min_left, constraint->min_right), placed))
			return constraint;
	}
	return NULL;
}

static bool
can_start_with(const JoinGraph *graph, const JoinTree *first)
{
	relset_foreach (rel, first->set)
		if (pending_constraint(graph, first->set, rel) != NULL)
			return false;
	return relset_is_empty(first->lateral);
}

/* Prices the join of one more relation, or of the right side that it belongs to. */
static bool
extend(const SearchRequest *request, const JoinTree *outer, const JoinTree *whole, int rel,
       JoinTree *result)
{
	const JoinConstraint *constraint = pending_constraint(request->graph, outer->set, rel);
	JoinPair pair = {.kind = constraint != NULL ? constraint->kind : JOIN_KIND_INNER,
	                 .left = outer};

	if (constraint != NULL &&
	    (constraint->kind == JOIN_KIND_FULL || !relset_is_subset(constraint->min_left, outer->set)))
		return false;
	pair.right = find_subtree(whole, constraint != NULL ? constraint->min_right : relset_of(rel));
	if (pair.right == NULL || !relset_is_subset(pair.right->lateral, outer->set) ||
	    relset_overlaps(pair.right->set, outer->set))
		return false;
	*result = (JoinTree){.set = relset_union(outer->set, pair.right->set),
	                     .hash_neighbors =
	                         relset_union(outer->hash_neighbors, pair.right->hash_neighbors),
	                     .width = outer->width + pair.right->width,
	                     .cost = INFINITY};
	result->rows = request->rows(request->context, result->set);
	return cost_ordered_join(request->model, request->graph, &pair, result);
}

const JoinTree *
pipeline_complete(const SearchRequest *request, const JoinTree *first, const JoinTree *whole,
                  double max_cost)
{
	const JoinGraph *graph = request->graph;
	const JoinTree *tree = first;

	if (graph->nrels > MAX_PIPELINE_RELS || !can_start_with(graph, first))
		return NULL;
	while (tree->cost < max_cost && !relset_equal(tree->set, whole->set))
	{
		RelSet unplaced = relset_minus(whole->set, tree->set);
		RelSet candidates = RELSET_EMPTY;
		JoinTree *next = request->allocate(request->context, sizeof(JoinTree));
		double best_rank = INFINITY;

		relset_foreach (rel, unplaced)
			if (relset_overlaps(relset_union(graph->rels[rel].neighbors, graph->rels[rel].lateral),
			                    tree->set))
				relset_add(&candidates, rel);
		if (relset_is_empty(candidates))
			candidates = unplaced;

		/* The classic rank of a pipeline's stage: the rows that it adds for each unit of its cost.
		 */
		relset_foreach (rel, candidates)
		{
			JoinTree joined;

			if (!extend(request, tree, whole, rel, &joined) || joined.cost >= max_cost)
				continue;

			double rank = (joined.rows - tree->rows) / (joined.cost - tree->cost);

			if (rank < best_rank)
			{
				best_rank = rank;
				*next = joined;
			}
		}
		if (isinf(best_rank) || request->should_stop(request->context))
			return NULL;
		tree = next;
	}
	return tree->cost < max_cost ? tree : NULL;
}
