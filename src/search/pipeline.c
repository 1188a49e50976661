/* Completes a join tree with nested loops only, so that it streams and keeps its first input's
 * order. */
#include <math.h>

#include "search/pipeline.h"

/* A greedy order asks for the rows of about n^2 sets, which no budget accounts for. */
#define MAX_PIPELINE_RELS 64

/* A relation is worth joining after the sort if it multiplies the rows by this. */
#define WORTHWHILE_SHRINKAGE 1.5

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

/* A runtime filter can make a join cost less than its outer input would alone. */
static double
cost_of_stage(const JoinTree *stage)
{
	return fmax(stage->cost - stage->outer->cost, 0);
}

/* A filter that keeps the best of rows in random order lets a logarithmic number of them pass. */
static double
share_past_top_n(double needed, double group_share)
{
	return needed * (1 + log1p(group_share / needed));
}

/*
 * A stage runs until the narrowest stage from there on has yielded a row. The leading keys have no
 * more values in the result than the narrowest stage of all has rows.
 */
double
pipeline_expected_cost(const JoinTree *tree, const JoinTree *first, double startup,
                       const Demand *demand)
{
	double narrowest = first->rows;
	double cost = startup;

	for (const JoinTree *stage = tree; stage != first; stage = stage->outer)
		narrowest = fmin(narrowest, stage->rows);

	double group_share = demand->group_share > 0 ? fmax(demand->group_share, 1 / narrowest) : 0;

	narrowest = tree->rows;
	for (const JoinTree *stage = tree;; stage = stage->outer)
	{
		narrowest = fmin(narrowest, stage->rows);

		double share = demand->wanted_share + 1 / narrowest + group_share;

		if (stage == first)
			return cost + (first->cost - startup) * fmin(share * demand->caution, 1);
		if (!relset_is_empty(demand->sort_keys) &&
		    relset_is_subset(demand->sort_keys, stage->outer->set))
		{
			double needed = demand->wanted_share + 1 / fmin(narrowest, stage->outer->rows);

			share = fmin(share, share_past_top_n(needed, group_share));
		}
		cost += cost_of_stage(stage) * fmin(share * demand->caution, 1);
	}
}

double
tree_startup_cost(const JoinTree *tree)
{
	/* Building a hash table costs about as much again as its input's rows did. */
	const double storing_factor = 2;
	double startup = 0;
	double whole = tree->cost;

	for (; tree->rel < 0; tree = tree->outer)
	{
		if (tree->method == METHOD_HASH || tree->method == METHOD_LOOP)
			startup += fmax(fmin(tree->inner->cost * storing_factor, cost_of_stage(tree)),
			                tree->inner->cost);
		else if (tree->method != METHOD_PROBE || tree->deduplicates)
			return fmin(startup + tree->cost, whole);
	}
	return fmin(startup, whole);
}

double
pipeline_wasted_cost(const JoinGraph *graph, const JoinTree *tree, const JoinTree *first)
{
	double surviving = 1;
	double wasted = first->cost;

	for (; tree != first; tree = tree->outer)
	{
		double kept = fmin(tree->rows / tree->outer->rows, 1);

		/* A filter may drop all matches of some rows, however many the average row keeps. */
		if (tree->kind != JOIN_KIND_LEFT)
			relset_foreach (rel, tree->inner->set)
				kept = fmin(kept, graph->rels[rel].pass_rate);
		surviving *= kept;
		wasted += cost_of_stage(tree) * (1 - surviving);
	}
	return wasted;
}

/* Joining the relation last must be legal, and must leave the others connected. */
static bool
can_shed(const JoinGraph *graph, RelSet set, int rel)
{
	RelSet rest = relset_minus(set, relset_of(rel));
	RelSet reached = relset_of(relset_next(rest, -1));
	RelSet before = RELSET_EMPTY;

	for (int i = 0; i < graph->nconstraints; i++)
	{
		const JoinConstraint *constraint = &graph->constraints[i];

		if (relset_overlaps(constraint->min_right, rest) &&
		    (relset_has(constraint->min_left, rel) || relset_has(constraint->min_right, rel)))
			return false;
	}
	while (!relset_equal(reached, before))
	{
		RelSet frontier = relset_minus(reached, before);

		before = reached;
		relset_foreach (member, frontier)
		{
			if (relset_has(graph->rels[member].lateral, rel))
				return false;
			reached = relset_union(reached, relset_intersect(graph->rels[member].neighbors, rest));
		}
	}
	return relset_equal(reached, rest);
}

static bool
is_preserved_side(const JoinGraph *graph, RelSet side, RelSet other)
{
	for (int i = 0; i < graph->nconstraints; i++)
		if (relset_is_subset(graph->constraints[i].min_left, side) &&
		    relset_is_subset(graph->constraints[i].min_right, other))
			return true;
	return false;
}

static const JoinTree *
without_relation(const SearchRequest *request, const JoinTree *tree, int rel)
{
	if (!relset_has(tree->set, rel))
		return tree;
	if (tree->outer->rel == rel || tree->inner->rel == rel)
		return tree->outer->rel == rel ? tree->inner : tree->outer;

	const JoinTree *outer = without_relation(request, tree->outer, rel);
	const JoinTree *inner = without_relation(request, tree->inner, rel);

	if (outer == NULL || inner == NULL || tree->deduplicates)
		return NULL;

	/* A hash join may have its preserved side as the inner one. */
	bool is_swapped = is_preserved_side(request->graph, inner->set, outer->set);
	JoinPair pair = {.kind = tree->kind,
	                 .left = is_swapped ? inner : outer,
	                 .right = is_swapped ? outer : inner};
	JoinTree *join = request->allocate(request->context, sizeof(JoinTree));

	*join = (JoinTree){.set = relset_union(outer->set, inner->set),
	                   .hash_neighbors = relset_union(outer->hash_neighbors, inner->hash_neighbors),
	                   .lateral = tree->lateral,
	                   .width = outer->width + inner->width,
	                   .cost = INFINITY};
	join->rows = request->rows(request->context, join->set);
	return cost_join(request->model, request->graph, &pair, join) ? join : NULL;
}

const JoinTree *
pipeline_shed(const SearchRequest *request, const JoinTree *tree, RelSet needed)
{
	double fewest = tree->rows / WORTHWHILE_SHRINKAGE;
	int shed = -1;

	if (tree->rel >= 0 || request->graph->nrels > MAX_PIPELINE_RELS)
		return NULL;
	relset_foreach (rel, relset_minus(tree->set, needed))
	{
		if (!can_shed(request->graph, tree->set, rel))
			continue;

		double rows = request->rows(request->context, relset_minus(tree->set, relset_of(rel)));

		if (rows < fewest)
		{
			fewest = rows;
			shed = rel;
		}
	}
	return shed >= 0 ? without_relation(request, tree, shed) : NULL;
}
