/* Which relations are worth joining: those with a join condition, and the cross joins needed. */
#include "search/adjacency.h"
#include "search/directives.h"

/* Up to this many relations, every cross join between components is cheap enough to try. */
#define MAX_RELS_FOR_ALL_CROSS_JOINS 5

static void
link_rels(Search *search, int a, int b)
{
	relset_add(&search->adjacent[a], b);
	relset_add(&search->adjacent[b], a);
}

static RelSet
adjacent_to(const Search *search, RelSet set)
{
	RelSet adjacent = RELSET_EMPTY;

	relset_foreach (rel, set)
		adjacent = relset_union(adjacent, search->adjacent[rel]);
	return adjacent;
}

/* The connected part of a set that holds its lowest member. */
static RelSet
first_component(const Search *search, RelSet set)
{
	RelSet component = relset_of(relset_next(set, -1));
	RelSet frontier = component;

	while (!relset_is_empty(frontier))
	{
		frontier = relset_minus(relset_intersect(adjacent_to(search, frontier), set), component);
		component = relset_union(component, frontier);
	}
	return component;
}

/* The member to cross join: the smallest of those that need no other member joined first. */
static int
anchor_of(const Search *search, RelSet set)
{
	const GraphRel *rels = search->graph->rels;
	int anchor = 0;
	bool is_first = true;
	bool anchor_waits = false;

	relset_foreach (rel, set)
	{
		bool waits = relset_overlaps(rels[rel].lateral, set) ||
		             (search->preserved != NULL && relset_overlaps(search->preserved[rel], set));

		if (is_first || waits < anchor_waits ||
		    (waits == anchor_waits && rels[rel].rows < rels[anchor].rows))
		{
			anchor = rel;
			anchor_waits = waits;
		}
		is_first = false;
	}
	return anchor;
}

static RelSet
largest_component(const Search *search, RelSet set)
{
	RelSet largest = RELSET_EMPTY;

	for (RelSet rest = set; !relset_is_empty(rest);)
	{
		RelSet component = first_component(search, rest);

		if (relset_count(component) > relset_count(largest))
			largest = component;
		rest = relset_minus(rest, component);
	}
	return largest;
}

/*
 * Links each component of a set to the anchor of the largest. One edge lets a component join at
 * any point after that relation, where edges to all would make every subset connected.
 */
static void
connect_set(Search *search, RelSet set)
{
	RelSet largest = largest_component(search, set);

	if (relset_equal(largest, set))
		return;

	int hub = anchor_of(search, relset_count(largest) > 1 ? largest : set);
	RelSet rest = set;

	while (!relset_is_empty(rest))
	{
		RelSet component = first_component(search, rest);

		rest = relset_minus(rest, component);
		if (search->nrels <= MAX_RELS_FOR_ALL_CROSS_JOINS)
		{
			relset_foreach (a, component)
				relset_foreach (b, rest)
					link_rels(search, a, b);
		}
		else if (!relset_has(component, hub))
			link_rels(search, hub, anchor_of(search, component));
	}
}

static void
connect_constraint(Search *search, const JoinConstraint *constraint)
{
	connect_set(search, constraint->min_right);
	connect_set(search, constraint->min_left);
	if (relset_overlaps(adjacent_to(search, constraint->min_right), constraint->min_left))
		return;
	link_rels(search, anchor_of(search, constraint->min_left),
	          anchor_of(search, constraint->min_right));
}

void
adjacency_init(Search *search)
{
	const JoinGraph *graph = search->graph;

	search->adjacent = memo_allocate(search, search->nrels * sizeof(RelSet));
	for (int rel = 0; rel < search->nrels; rel++)
		search->adjacent[rel] = relset_minus(graph->rels[rel].neighbors, relset_of(rel));
	for (int rel = 0; rel < search->nrels; rel++)
	{
		RelSet sources = relset_intersect(graph->rels[rel].direct_lateral, search->all);

		relset_foreach (source, sources)
			link_rels(search, rel, source);
	}
	for (int i = 0; i < graph->nexpressions; i++)
	{
		const LateralExpression *expression = &graph->expressions[i];

		connect_set(search, expression->computed_by);
		relset_foreach (source, expression->reads)
			link_rels(search, anchor_of(search, expression->computed_by), source);
	}
	for (int i = 0; i < graph->nconstraints; i++)
		connect_constraint(search, &graph->constraints[i]);
	for (int rel = 0; rel < search->nrels; rel++)
		connect_set(search, relset_intersect(graph->rels[rel].lateral, search->all));
	for (int i = 0; graph->directives != NULL && i < graph->directives->count; i++)
		if (graph->directives->others[i].kind != DIRECTIVE_STREAM)
			connect_set(search, graph->directives->others[i].set);
	connect_set(search, search->all);
	for (int rel = 0; rel < search->nrels; rel++)
		search->scans[rel].adjacent = search->adjacent[rel];
}
