/* The one order in which the estimator puts a set of relations together. */
#include "postgres.h"

#include "estimate/steps.h"

/* Relations are renumbered by priority, so that the next one is always a set's lowest member. */
struct StepOrder
{
	const JoinGraph *graph;
	int *rank_of_rel;
	int *rel_of_rank;
	RelSet *neighbors; /* ranks, by rank */
	RelSet *lefts;     /* ranks, by constraint */
	RelSet *rights;
	RelSet followers; /* ranks */
};

typedef struct Walk
{
	const StepOrder *order;
	JoinStep *steps;
	int nsteps;
	RelSet unplaced;
	RelSet frontier;
} Walk;

static int
compare_priority(const void *a, const void *b, void *arg)
{
	const double *priorities = arg;
	int first = *(const int *) a;
	int second = *(const int *) b;

	if (priorities[first] != priorities[second])
		return priorities[first] < priorities[second] ? -1 : 1;
	return first - second;
}

static RelSet
to_ranks(const StepOrder *order, RelSet rels)
{
	RelSet ranks = RELSET_EMPTY;

	relset_foreach (rel, rels)
		relset_add(&ranks, order->rank_of_rel[rel]);
	return ranks;
}

StepOrder *
step_order_create(const JoinGraph *graph, const double *priorities, RelSet followers)
{
	StepOrder *order = palloc(sizeof(StepOrder));

	order->graph = graph;
	order->rank_of_rel = palloc(sizeof(int) * graph->nrels);
	order->rel_of_rank = palloc(sizeof(int) * graph->nrels);
	order->neighbors = palloc(sizeof(RelSet) * graph->nrels);
	order->lefts = palloc(sizeof(RelSet) * graph->nconstraints);
	order->rights = palloc(sizeof(RelSet) * graph->nconstraints);
	for (int rel = 0; rel < graph->nrels; rel++)
		order->rel_of_rank[rel] = rel;
	qsort_arg(order->rel_of_rank, graph->nrels, sizeof(int), compare_priority, (void *) priorities);
	for (int rank = 0; rank < graph->nrels; rank++)
		order->rank_of_rel[order->rel_of_rank[rank]] = rank;
	for (int rel = 0; rel < graph->nrels; rel++)
		order->neighbors[order->rank_of_rel[rel]] = to_ranks(order, graph->rels[rel].neighbors);
	for (int i = 0; i < graph->nconstraints; i++)
	{
		order->lefts[i] = to_ranks(order, graph->constraints[i].min_left);
		order->rights[i] = to_ranks(order, graph->constraints[i].min_right);
	}
	order->followers = to_ranks(order, followers);
	return order;
}

static bool
is_performed_in(const JoinConstraint *constraint, RelSet set)
{
	if (!relset_is_subset(constraint->min_right, set))
		return false;

	/* A semi-join's right side may be made distinct and joined to anything. */
	if (constraint->kind == JOIN_KIND_SEMI)
		return !relset_is_subset(set, constraint->syntactic_right);
	return relset_is_subset(constraint->min_left, set);
}

static void
place_rel(Walk *walk, int rank)
{
	int rel = walk->order->rel_of_rank[rank];

	walk->steps[walk->nsteps++] = (JoinStep){relset_of(rel), rel, JOIN_KIND_INNER};
	walk->unplaced = relset_minus(walk->unplaced, relset_of(rank));
	walk->frontier = relset_union(walk->frontier, walk->order->neighbors[rank]);
}

/* Places every right side whose left side is in place. Says whether there was one. */
static bool
place_right_sides(Walk *walk, const int *constraints, int nconstraints)
{
	const StepOrder *order = walk->order;
	int steps_before = walk->nsteps;

	for (int i = nconstraints - 1; i >= 0 && walk->nsteps > 0; i--)
	{
		const JoinConstraint *constraint = &order->graph->constraints[constraints[i]];
		RelSet right = order->rights[constraints[i]];
		RelSet added = constraint->min_right;

		if (!relset_is_subset(right, walk->unplaced) ||
		    relset_overlaps(order->lefts[constraints[i]], walk->unplaced))
			continue;
		walk->steps[walk->nsteps++] = (JoinStep){
		    added, relset_count(added) == 1 ? relset_next(added, -1) : -1, constraint->kind};
		walk->unplaced = relset_minus(walk->unplaced, right);
		relset_foreach (rank, right)
			walk->frontier = relset_union(walk->frontier, order->neighbors[rank]);
	}
	return walk->nsteps > steps_before;
}

int
steps_for_set(const StepOrder *order, RelSet set, JoinStep *steps)
{
	Walk walk = {order, steps, 0, to_ranks(order, set), RELSET_EMPTY};
	int constraints[RELSET_CAPACITY];
	int nconstraints = 0;
	RelSet right_sides = RELSET_EMPTY;

	/* Constraints are listed bottom up. One inside a right side is left to that side's estimate. */
	for (int i = order->graph->nconstraints - 1; i >= 0; i--)
		if (is_performed_in(&order->graph->constraints[i], set) &&
		    !relset_overlaps(order->rights[i], right_sides))
		{
			constraints[nconstraints++] = i;
			right_sides = relset_union(right_sides, order->rights[i]);
		}
	while (!relset_is_empty(walk.unplaced))
	{
		RelSet free = relset_minus(walk.unplaced, right_sides);
		int next = relset_next(relset_intersect(free, walk.frontier), -1);

		if (walk.nsteps == 0)
			next = relset_next(relset_minus(free, order->followers), -1);
		if (next >= 0)
			place_rel(&walk, next);
		else if (!place_right_sides(&walk, constraints, nconstraints))
			place_rel(&walk, relset_next(relset_is_empty(free) ? walk.unplaced : free, -1));
	}
	return walk.nsteps;
}
