/* A slow and plain statement of what the search must do: legal joins, valid trees, least cost. */
#ifndef CBO_TEST_SEARCH_REFERENCE_H
#define CBO_TEST_SEARCH_REFERENCE_H

#include "search_problems.h"

#define MAX_BRUTE_FORCE_RELS 10

static inline bool
holds_both_sides(RelSet set, const JoinConstraint *constraint)
{
	return relset_is_subset(constraint->min_left, set) &&
	       relset_is_subset(constraint->min_right, set);
}

static inline bool
is_proper_subset(RelSet part, RelSet whole)
{
	return relset_is_subset(part, whole) && !relset_equal(part, whole);
}

static inline bool
splits_full_join(const JoinConstraint *constraint, RelSet both)
{
	return constraint->kind == JOIN_KIND_FULL && relset_overlaps(both, constraint->min_left) &&
	       !relset_is_subset(both, constraint->min_left) && !holds_both_sides(both, constraint);
}

/* Looks at every constraint, and only at the direction given. */
static inline bool
reference_constraints(const JoinGraph *graph, JoinPair *pair)
{
	RelSet left = pair->left->set;
	RelSet right = pair->right->set;
	RelSet both = relset_union(left, right);
	int matches = 0;
	bool needs_strict_left_join = false;
	bool is_strict_left_join = false;

	for (int i = 0; i < graph->nconstraints; i++)
	{
		const JoinConstraint *join = &graph->constraints[i];
		bool is_semi = join->kind == JOIN_KIND_SEMI;
		bool performs =
		    relset_is_subset(join->min_left, left) && relset_is_subset(join->min_right, right);
		bool deduplicates =
		    is_semi && join->can_deduplicate && relset_equal(join->syntactic_right, right);

		if (splits_full_join(join, both))
			return false;
		if (!relset_overlaps(join->min_right, both) || relset_is_subset(both, join->min_right) ||
		    holds_both_sides(left, join) || holds_both_sides(right, join) ||
		    (is_semi && (is_proper_subset(join->syntactic_right, left) ||
		                 is_proper_subset(join->syntactic_right, right))))
			continue;
		if (performs || deduplicates)
		{
			matches++;
			pair->kind = join->kind;
			pair->can_deduplicate = deduplicates;
			pair->must_deduplicate = !performs;
			is_strict_left_join = join->kind == JOIN_KIND_LEFT && join->left_strict;
		}
		else if (!relset_overlaps(left, join->min_right) ||
		         !relset_overlaps(right, join->min_right))
		{
			if (join->kind != JOIN_KIND_LEFT || relset_overlaps(both, join->min_left))
				return false;
			needs_strict_left_join = true;
		}
	}
	return matches <= 1 && (is_strict_left_join || !needs_strict_left_join);
}

static inline bool
reference_lateral(const JoinGraph *graph, JoinPair *pair)
{
	RelSet reach = relset_union(pair->left->set, pair->right->set);
	RelSet outside = relset_minus(relset_union(pair->left->lateral, pair->right->lateral), reach);
	RelSet direct = RELSET_EMPTY;

	if (relset_overlaps(pair->left->lateral, pair->right->set))
		return false;
	if (relset_overlaps(pair->right->lateral, pair->left->set))
	{
		relset_foreach (rel, pair->right->set)
			direct = relset_union(direct, graph->rels[rel].direct_lateral);
		if (pair->kind == JOIN_KIND_FULL || pair->must_deduplicate ||
		    !relset_overlaps(direct, pair->left->set))
			return false;
		pair->can_deduplicate = false;
	}
	for (RelSet before = RELSET_EMPTY; !relset_equal(before, reach) && !relset_is_empty(outside);)
	{
		before = reach;
		for (int i = 0; i < graph->nconstraints; i++)
			if (graph->constraints[i].kind != JOIN_KIND_FULL &&
			    relset_overlaps(graph->constraints[i].min_left, reach))
				reach = relset_union(reach, graph->constraints[i].min_right);
	}
	return !relset_overlaps(reach, outside);
}

/* Improves "join" by the join of two inputs with this one on the left, if that is legal. */
static inline void
reference_join(const Problem *problem, const JoinTree *left, const JoinTree *right, JoinTree *join)
{
	JoinPair pair = {.kind = JOIN_KIND_INNER, .left = left, .right = right};

	if (reference_constraints(&problem->graph, &pair) && reference_lateral(&problem->graph, &pair))
		cost_join(&problem->model, &problem->graph, &pair, join);
}

static inline JoinTree
unjoined_set(const Problem *problem, RelSet set)
{
	JoinTree tree = {.set = set, .rows = problem_rows(problem, set), .cost = INFINITY, .rel = -1};

	relset_foreach (rel, set)
	{
		tree.hash_neighbors = relset_union(tree.hash_neighbors, problem->rels[rel].hash_neighbors);
		tree.lateral = relset_union(tree.lateral, relset_minus(problem->rels[rel].lateral, set));
		tree.width += problem->rels[rel].width;
	}
	return tree;
}

/* Whether an input may be joined whole in a left-deep tree. */
static inline bool
is_left_deep_input(const JoinGraph *graph, RelSet set)
{
	for (int i = 0; i < graph->nconstraints; i++)
	{
		const JoinConstraint *join = &graph->constraints[i];

		if (relset_equal(set, join->min_right) ||
		    (join->kind == JOIN_KIND_FULL &&
		     (relset_equal(set, join->min_left) ||
		      relset_equal(set, relset_union(join->min_left, join->min_right)))))
			return true;
	}
	return relset_count(set) == 1;
}

typedef struct TreeSpace
{
	bool left_deep;
	const RelSet *adjacent; /* NULL: any cross join */
} TreeSpace;

static inline bool
space_allows(const JoinGraph *graph, TreeSpace space, RelSet a, RelSet b)
{
	if (space.left_deep && !is_left_deep_input(graph, a) && !is_left_deep_input(graph, b))
		return false;
	relset_foreach (rel, a)
		if (space.adjacent == NULL || relset_overlaps(space.adjacent[rel], b))
			return true;
	return false;
}

static inline bool
is_in_space(const JoinGraph *graph, TreeSpace space, const JoinTree *tree)
{
	return tree->rel >= 0 ||
	       (space_allows(graph, space, tree->outer->set, tree->inner->set) &&
	        is_in_space(graph, space, tree->outer) && is_in_space(graph, space, tree->inner));
}

/* The least cost over every split of every subset, or infinity if there is no legal tree. */
static inline double
brute_force(const Problem *problem, TreeSpace space)
{
	static JoinTree trees[1 << MAX_BRUTE_FORCE_RELS];
	unsigned all = (1U << problem->graph.nrels) - 1;

	CHECK(problem->graph.nrels <= MAX_BRUTE_FORCE_RELS);
	for (unsigned set = 1; set <= all; set++)
	{
		if ((set & (set - 1)) == 0)
			cost_scan(&problem->model, &problem->graph, __builtin_ctz(set), &trees[set]);
		else
			trees[set] = unjoined_set(problem, (RelSet){{set}});
		for (unsigned part = (set - 1) & set; part != 0; part = (part - 1) & set)
		{
			const JoinTree *left = &trees[part];
			const JoinTree *right = &trees[set & ~part];

			if (left->cost < INFINITY && right->cost < INFINITY &&
			    space_allows(&problem->graph, space, left->set, right->set))
				reference_join(problem, left, right, &trees[set]);
		}
	}
	return trees[all].cost;
}

/* Each join is legal, covers its inputs exactly, and has the rows and the cost that it should. */
static inline bool
is_valid_tree(const Problem *problem, const JoinTree *tree)
{
	if (tree->rel >= 0)
		return tree->method == METHOD_SCAN && relset_equal(tree->set, relset_of(tree->rel));

	JoinTree expected = unjoined_set(problem, relset_union(tree->outer->set, tree->inner->set));

	reference_join(problem, tree->outer, tree->inner, &expected);
	reference_join(problem, tree->inner, tree->outer, &expected);
	return !relset_overlaps(tree->outer->set, tree->inner->set) &&
	       relset_equal(tree->set, expected.set) && relset_equal(tree->lateral, expected.lateral) &&
	       tree->kind == expected.kind && tree->rows == expected.rows &&
	       fabs(tree->cost - expected.cost) <= tree->cost * 1e-9 &&
	       is_valid_tree(problem, tree->outer) && is_valid_tree(problem, tree->inner);
}

#endif
