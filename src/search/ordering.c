/*
 * The IKKBZ algorithm, of Ibaraki and Kameda and of Krishnamurthy, Boral and Zaniolo: for a graph
 * that is a tree, the left-deep order from a given root that produces the fewest rows. Any other
 * graph is first cut down to its spanning tree of the most selective edges.
 */
#include "search/ordering.h"

#include <math.h>

#define NONE (-1)

/* Keeps the product of a run's fan-outs finite. */
#define MAX_FANOUT 1e100

#define TICKS_PER_EDGE 3
#define TICKS_PER_REL 10

/* Relations that must follow each other. A run goes by the number of its first relation. */
typedef struct Run
{
	double fanout; /* rows out for each row in */
	double work;   /* rows produced along the way, for each row in */
	double rank;   /* runs are best joined in the order of this */
	int last;
	int next_rel; /* after this one, within its run */
	int next_run;
} Run;

struct Ordering
{
	Search *search;
	RelSet *tree;        /* the spanning tree's edges */
	int *parent;         /* in the spanning tree, seen from relation 0 */
	double *selectivity; /* of the edge to the parent */
	double *fanout;      /* of each relation, seen from the present root */
	Run *runs;
	int64_t ticks; /* not yet charged */
};

/* Adds 1 to a guess, which ranks it after every edge that was measured. */
static double
edge_weight(const Search *search, int a, int b, double *selectivity)
{
	const MemoEntry *join = memo_find(search, relset_union(relset_of(a), relset_of(b)));
	double a_rows = fmax(search->scans[a].tree.rows, 1);
	double b_rows = fmax(search->scans[b].tree.rows, 1);

	*selectivity = join != NULL ? join->tree.rows / (a_rows * b_rows) : 1 / fmin(a_rows, b_rows);
	return *selectivity + (join == NULL);
}

/* Prim's algorithm. */
static bool
find_spanning_tree(Ordering *ordering)
{
	Search *search = ordering->search;
	double *weight = memo_allocate(search, search->nrels * sizeof(double));
	RelSet rest = relset_minus(search->all, relset_of(0));
	int newest = 0;

	for (int rel = 0; rel < search->nrels; rel++)
	{
		weight[rel] = INFINITY;
		ordering->tree[rel] = RELSET_EMPTY;
		ordering->parent[rel] = NONE;
	}
	while (!relset_is_empty(rest))
	{
		RelSet fringe = relset_intersect(search->adjacent[newest], rest);

		if (!memo_charge(search,
		                 relset_count(rest) + (int64_t) relset_count(fringe) * TICKS_PER_EDGE))
			return false;
		relset_foreach (rel, fringe)
		{
			double selectivity;
			double offer = edge_weight(search, newest, rel, &selectivity);

			if (offer < weight[rel])
			{
				weight[rel] = offer;
				ordering->parent[rel] = newest;
				ordering->selectivity[rel] = selectivity;
			}
		}
		newest = relset_next(rest, -1);
		relset_foreach (rel, rest)
			if (weight[rel] < weight[newest])
				newest = rel;
		if (ordering->parent[newest] == NONE)
			return false;
		relset_add(&ordering->tree[newest], ordering->parent[newest]);
		relset_add(&ordering->tree[ordering->parent[newest]], newest);
		rest = relset_minus(rest, relset_of(newest));
	}
	return true;
}

Ordering *
ordering_create(Search *search)
{
	Ordering *ordering = memo_allocate(search, sizeof(Ordering));

	*ordering = (Ordering){.search = search};
	ordering->tree = memo_allocate(search, search->nrels * sizeof(RelSet));
	ordering->parent = memo_allocate(search, search->nrels * sizeof(int));
	ordering->selectivity = memo_allocate(search, search->nrels * sizeof(double));
	ordering->fanout = memo_allocate(search, search->nrels * sizeof(double));
	ordering->runs = memo_allocate(search, search->nrels * sizeof(Run));
	return find_spanning_tree(ordering) ? ordering : NULL;
}

/* Merges two lists of runs that are sorted by rank. */
static int
merge_runs(Ordering *ordering, int a, int b)
{
	Run *runs = ordering->runs;
	int head = NONE;
	int *link = &head;

	while (a != NONE && b != NONE)
	{
		int *from = runs[b].rank < runs[a].rank ? &b : &a;

		*link = *from;
		link = &runs[*from].next_run;
		*from = *link;
		ordering->ticks++;
	}
	*link = a != NONE ? a : b;
	return head;
}

static void
absorb_next_run(Run *runs, Run *run)
{
	const Run *next = &runs[run->next_run];

	runs[run->last].next_rel = run->next_run;
	run->last = next->last;
	run->work += run->fanout * next->work;
	run->fanout = fmin(run->fanout * next->fanout, MAX_FANOUT);
	run->rank = (run->fanout - 1) / run->work;
	run->next_run = next->next_run;
}

/* Makes the subtree at "rel" a sorted list of runs, headed by its own. Recurses once a level. */
static void
order_subtree(Ordering *ordering, int rel, int parent)
{
	Run *runs = ordering->runs;
	Run *run = &runs[rel];
	double fanout = fmax(ordering->search->scans[rel].tree.rows, 1);

	if (parent != NONE)
		fanout *= ordering->selectivity[ordering->parent[rel] == parent ? rel : parent];
	ordering->fanout[rel] = fanout;
	*run = (Run){fanout, fanout, (fanout - 1) / fanout, rel, NONE, NONE};
	relset_foreach (child, ordering->tree[rel])
		if (child != parent)
		{
			order_subtree(ordering, child, rel);
			run->next_run = merge_runs(ordering, run->next_run, child);
		}
	while (run->next_run != NONE && (parent == NONE || runs[run->next_run].rank < run->rank))
		absorb_next_run(runs, run);
}

/* The relations that may come next: those of the innermost block begun and not finished. */
static RelSet
open_scope(const Search *search, RelSet rest)
{
	RelSet scope = rest;

	for (int i = 0; i < search->nblocks; i++)
		if (relset_overlaps(search->blocks[i], scope) && !relset_is_subset(search->blocks[i], rest))
			scope = relset_intersect(scope, search->blocks[i]);
	return scope;
}

/* The position of the first relation that can be joined next, or failing that, the least bad. */
static int
first_ready(Ordering *ordering, const int *order, int from, RelSet rest)
{
	const Search *search = ordering->search;
	RelSet scope = open_scope(search, rest);
	int unattached = NONE;

	ordering->ticks += search->nblocks;
	for (int i = from; i < search->nrels; i++)
	{
		int rel = order[i];
		RelSet needs = search->graph->rels[rel].lateral;

		ordering->ticks++;
		if (search->preserved != NULL)
			needs = relset_union(needs, search->preserved[rel]);
		if (!relset_has(scope, rel) || relset_overlaps(needs, rest))
			continue;
		if (from == 0 || !relset_is_subset(search->adjacent[rel], rest))
			return i;
		if (unattached == NONE)
			unattached = i;
	}
	return unattached != NONE ? unattached : from;
}

/* Delays each relation until those that it needs are in, and keeps blocks together. */
static void
obey_constraints(Ordering *ordering, int *order)
{
	RelSet rest = ordering->search->all;

	for (int done = 0; done < ordering->search->nrels; done++)
	{
		int at = first_ready(ordering, order, done, rest);
		int rel = order[at];

		for (; at > done; at--)
			order[at] = order[at - 1];
		order[done] = rel;
		rest = relset_minus(rest, relset_of(rel));
	}
}

double
ordering_from_root(Ordering *ordering, int root, int *order)
{
	int count = 0;
	double rows = 1;
	double work = 0;

	ordering->ticks = (int64_t) ordering->search->nrels * TICKS_PER_REL;
	order_subtree(ordering, root, NONE);
	for (int rel = root; rel != NONE; rel = ordering->runs[rel].next_rel)
		order[count++] = rel;
	obey_constraints(ordering, order);
	for (int i = 0; i < count; i++)
	{
		rows = fmin(rows * ordering->fanout[order[i]], MAX_FANOUT);
		work += rows;
	}
	memo_charge(ordering->search, ordering->ticks);
	return work;
}
