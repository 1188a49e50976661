/*
 * Which joins the outer, semi, anti and lateral joins of a query allow. The rules are those of the
 * server's join_is_legal(), which has the last word on each join of the chosen tree.
 * Placeholders are not seen here, for which older servers refuse a few more lateral joins.
 *
 * Only a constraint that an input has begun and not finished can bear on a join, so each entry
 * carries those as a set, and a check takes no longer for the hundreds of others. Member i of the
 * set stands for the constraints numbered i modulo RELSET_CAPACITY.
 */
#include "search/legality.h"

#include <string.h>

typedef enum Verdict
{
	VERDICT_UNAFFECTED,
	VERDICT_PERFORMS,     /* the join is the constraint's own */
	VERDICT_DEDUPLICATES, /* it is an inner join to the distinct right side of a semi-join */
	VERDICT_ASSOCIATES,   /* it moves into the right side, as only a strict left join may */
	VERDICT_FORBIDS
} Verdict;

/* The relations that may not join others freely until the constraint's join is done. */
static RelSet
guarded_rels(const JoinConstraint *constraint)
{
	if (constraint->kind == JOIN_KIND_FULL)
		return relset_union(constraint->min_left, constraint->min_right);
	return constraint->min_right;
}

static inline bool
is_finished(const JoinConstraint *constraint, RelSet set)
{
	if (relset_is_subset(relset_union(constraint->min_left, constraint->min_right), set))
		return true;

	/* Without its left side, a semi-join's right side can only have been joined deduplicated. */
	return constraint->kind == JOIN_KIND_SEMI &&
	       relset_is_subset(constraint->syntactic_right, set) &&
	       !relset_equal(constraint->syntactic_right, set);
}

RelSet
legality_still_open(const JoinGraph *graph, RelSet open, RelSet set)
{
	RelSet result = RELSET_EMPTY;

	relset_foreach (member, open)
		for (int i = member; i < graph->nconstraints; i += RELSET_CAPACITY)
			if (!is_finished(&graph->constraints[i], set))
				relset_add(&result, member);
	return result;
}

static void
add_block(Search *search, RelSet set)
{
	if (relset_count(set) > 1 && !relset_equal(set, search->all))
		search->blocks[search->nblocks++] = set;
}

static void
find_preserved(Search *search)
{
	RelSet *preserved = memo_allocate(search, search->nrels * sizeof(RelSet));

	memset(preserved, 0, search->nrels * sizeof(RelSet));
	for (int i = 0; i < search->graph->nconstraints; i++)
	{
		const JoinConstraint *constraint = &search->graph->constraints[i];

		if (constraint->kind != JOIN_KIND_FULL)
			relset_foreach (rel, constraint->min_right)
				preserved[rel] = relset_union(preserved[rel], constraint->min_left);
	}
	for (int via = 0; via < search->nrels; via++)
		for (int rel = 0; rel < search->nrels && !relset_is_empty(preserved[via]); rel++)
			if (relset_has(preserved[rel], via))
				preserved[rel] = relset_union(preserved[rel], preserved[via]);
	search->preserved = preserved;
}

void
legality_init(Search *search)
{
	const JoinGraph *graph = search->graph;

	if (graph->nconstraints == 0)
		return;
	find_preserved(search);
	search->blocks = memo_allocate(search, sizeof(RelSet) * 3 * graph->nconstraints);
	for (int i = 0; i < graph->nconstraints; i++)
	{
		const JoinConstraint *constraint = &graph->constraints[i];
		RelSet guarded = guarded_rels(constraint);

		relset_foreach (rel, guarded)
			relset_add(&search->scans[rel].open_constraints, i % RELSET_CAPACITY);
		add_block(search, constraint->min_right);
		if (constraint->kind == JOIN_KIND_FULL)
		{
			add_block(search, constraint->min_left);
			add_block(search, guarded);
		}
	}
}

bool
legality_is_block(const Search *search, const MemoEntry *entry)
{
	for (int i = 0; i < search->nblocks; i++)
		if (relset_equal(search->blocks[i], entry->tree.set))
			return true;
	return false;
}

static inline bool
has_sides(const JoinConstraint *constraint, RelSet left, RelSet right)
{
	return relset_is_subset(constraint->min_left, left) &&
	       relset_is_subset(constraint->min_right, right);
}

static inline bool
can_deduplicate(const JoinConstraint *constraint, RelSet right)
{
	return constraint->kind == JOIN_KIND_SEMI && constraint->can_deduplicate &&
	       relset_equal(constraint->syntactic_right, right);
}

/* Sets "reversed" if the join matches the constraint with b on the left. */
static Verdict
judge(const JoinConstraint *constraint, RelSet a, RelSet b, bool *reversed)
{
	RelSet both = relset_union(a, b);

	if (!relset_overlaps(guarded_rels(constraint), both) ||
	    relset_is_subset(both, constraint->min_right) || is_finished(constraint, a) ||
	    is_finished(constraint, b))
		return VERDICT_UNAFFECTED;
	if (has_sides(constraint, a, b) || has_sides(constraint, b, a))
	{
		*reversed = !has_sides(constraint, a, b);
		return VERDICT_PERFORMS;
	}

	/* The server protects both sides of a full join by planning each as a problem of its own. */
	if (constraint->kind == JOIN_KIND_FULL)
		return relset_is_subset(both, constraint->min_left) ? VERDICT_UNAFFECTED : VERDICT_FORBIDS;
	if (can_deduplicate(constraint, b) || can_deduplicate(constraint, a))
	{
		*reversed = !can_deduplicate(constraint, b);
		return VERDICT_DEDUPLICATES;
	}

	/* The right side is still being built, and what else is in the inputs was let in earlier. */
	if (relset_overlaps(a, constraint->min_right) && relset_overlaps(b, constraint->min_right))
		return VERDICT_UNAFFECTED;
	if (constraint->kind == JOIN_KIND_LEFT && !relset_overlaps(both, constraint->min_left))
		return VERDICT_ASSOCIATES;
	return VERDICT_FORBIDS;
}

static void
swap_sides(JoinPair *pair)
{
	const JoinTree *left = pair->left;

	pair->left = pair->right;
	pair->right = left;
}

static bool
check_constraints(const JoinGraph *graph, const MemoEntry *a, const MemoEntry *b, JoinPair *pair)
{
	RelSet open = relset_union(a->open_constraints, b->open_constraints);
	const JoinConstraint *match = NULL;
	bool associates = false;

	relset_foreach (member, open)
		for (int i = member; i < graph->nconstraints; i += RELSET_CAPACITY)
		{
			bool reversed = false;
			Verdict verdict = judge(&graph->constraints[i], a->tree.set, b->tree.set, &reversed);

			associates |= verdict == VERDICT_ASSOCIATES;
			if (verdict == VERDICT_UNAFFECTED || verdict == VERDICT_ASSOCIATES)
				continue;
			if (verdict == VERDICT_FORBIDS || match != NULL)
				return false;
			match = &graph->constraints[i];
			if (reversed)
				swap_sides(pair);
			pair->kind = match->kind;
			pair->can_deduplicate = can_deduplicate(match, pair->right->set);
			pair->must_deduplicate = verdict == VERDICT_DEDUPLICATES;
		}
	return !associates || (match != NULL && match->kind == JOIN_KIND_LEFT && match->left_strict);
}

static bool
reads_directly(const JoinGraph *graph, RelSet readers, RelSet sources)
{
	relset_foreach (rel, readers)
		if (relset_overlaps(graph->rels[rel].direct_lateral, sources))
			return true;
	for (int i = 0; i < graph->nexpressions; i++)
		if (relset_is_subset(graph->expressions[i].computed_by, readers) &&
		    relset_overlaps(graph->expressions[i].reads, sources))
			return true;
	return false;
}

/* An input that reads the other must be the inner side of a nested loop. It goes on the right. */
static bool
check_lateral_inputs(const JoinGraph *graph, JoinPair *pair)
{
	if (pair->kind == JOIN_KIND_INNER && relset_overlaps(pair->left->lateral, pair->right->set))
		swap_sides(pair);
	if (relset_overlaps(pair->left->lateral, pair->right->set))
		return false;
	if (!relset_overlaps(pair->right->lateral, pair->left->set))
		return true;
	pair->can_deduplicate = false;
	return pair->kind != JOIN_KIND_FULL && !pair->must_deduplicate &&
	       reads_directly(graph, pair->right->set, pair->left->set);
}

/* A join cannot read a relation that will have to be on the inner side of a join above it. */
static bool
check_lateral_sources(const Search *search, const JoinPair *pair)
{
	RelSet both = relset_union(pair->left->set, pair->right->set);
	RelSet sources = relset_minus(relset_union(pair->left->lateral, pair->right->lateral), both);

	if (search->preserved == NULL)
		return true;
	sources = relset_intersect(sources, search->all);
	relset_foreach (source, sources)
		if (relset_overlaps(search->preserved[source], both))
			return false;
	return true;
}

bool
legality_check(const Search *search, const MemoEntry *a, const MemoEntry *b, JoinPair *pair)
{
	*pair = (JoinPair){.kind = JOIN_KIND_INNER, .left = &a->tree, .right = &b->tree};
	if (!check_constraints(search->graph, a, b, pair))
		return false;
	if (relset_is_empty(relset_union(a->tree.lateral, b->tree.lateral)))
		return true;
	return check_lateral_inputs(search->graph, pair) && check_lateral_sources(search, pair);
}

bool
legality_keeps_nesting(const Search *search, const MemoEntry *a, const MemoEntry *b)
{
	RelSet both = relset_union(a->tree.set, b->tree.set);
	RelSet scope = search->all;

	for (int i = 0; i < search->graph->nconstraints; i++)
	{
		const JoinConstraint *constraint = &search->graph->constraints[i];
		RelSet right = relset_union(constraint->syntactic_right, constraint->min_right);

		if (relset_is_subset(both, right))
			scope = relset_intersect(scope, right);
		else if (relset_overlaps(both, right))
		{
			if (!relset_is_subset(constraint->min_left, both) ||
			    !(relset_is_subset(right, a->tree.set) || relset_is_subset(right, b->tree.set)))
				return false;
		}
		if (constraint->kind != JOIN_KIND_FULL)
			continue;
		if (relset_is_subset(both, constraint->min_left))
			scope = relset_intersect(scope, constraint->min_left);
		else if (relset_is_subset(both, guarded_rels(constraint)))
			scope = relset_intersect(scope, guarded_rels(constraint));
	}

	/* Whatever the join reads at its own level of nesting must be part of it. */
	return !relset_overlaps(relset_union(a->tree.lateral, b->tree.lateral),
	                        relset_minus(scope, both));
}
