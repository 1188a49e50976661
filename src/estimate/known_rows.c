/* Row counts that a hint gives, in the place of estimates. */
#include "postgres.h"

#include "optimizer/optimizer.h"

#include "estimate/known_rows.h"

typedef struct KnownRows
{
	RelSet set;
	double rows;
} KnownRows;

static const KnownRows *
find_known(const JoinProblem *problem, RelSet set)
{
	ListCell *cell;

	foreach (cell, problem->known_rows)
		if (relset_equal(((KnownRows *) lfirst(cell))->set, set))
			return lfirst(cell);
	return NULL;
}

bool
known_rows_has(const JoinProblem *problem, RelSet set)
{
	return find_known(problem, set) != NULL;
}

bool
known_rows_add(JoinProblem *problem, RelSet set, double rows)
{
	const KnownRows *earlier = find_known(problem, set);
	int place = 0;

	if (earlier != NULL)
		return earlier->rows == clamp_row_est(rows);

	KnownRows *known = palloc(sizeof(KnownRows));

	/* Larger sets come first: their counts already allow for those of their parts. */
	*known = (KnownRows){set, clamp_row_est(rows)};
	while (place < list_length(problem->known_rows) &&
	       relset_count(((KnownRows *) list_nth(problem->known_rows, place))->set) >=
	           relset_count(set))
		place++;
	problem->known_rows = list_insert_nth(problem->known_rows, place, known);
	return true;
}

/* The outer, semi or anti join in "set" that has "part" in its right side, or NULL. */
static const JoinConstraint *
join_above(const JoinGraph *graph, RelSet part, RelSet set)
{
	for (int i = 0; i < graph->nconstraints; i++)
	{
		const JoinConstraint *constraint = &graph->constraints[i];

		if (relset_is_subset(part, constraint->syntactic_right) &&
		    relset_is_subset(constraint->min_left, set))
			return constraint;
	}
	return NULL;
}

double
known_rows_estimate(const JoinProblem *problem, JoinEstimator *estimator, RelSet set,
                    double (*estimate)(JoinEstimator *estimator, RelSet set))
{
	const KnownRows *exact = find_known(problem, set);
	RelSet rest = set;
	ListCell *cell;

	if (exact != NULL)
		return exact->rows;

	double rows = estimate(estimator, set);

	foreach (cell, problem->known_rows)
	{
		const KnownRows *known = lfirst(cell);

		if (!relset_is_subset(known->set, rest))
			continue;

		const JoinConstraint *above = join_above(&problem->graph, known->set, set);
		double factor = known->rows / Max(estimate(estimator, known->set), 1);

		/* A semi or anti join's rows follow its left side, and an outer join keeps them all. */
		if (above == NULL)
			rows *= factor;
		else if (above->kind == JOIN_KIND_LEFT || above->kind == JOIN_KIND_FULL)
			rows *= Max(factor, 1);
		rows = clamp_row_est(rows);
		rest = relset_minus(rest, known->set);
	}
	return rows;
}

ScanEstimate *
scan_with_known_rows(const ScanEstimate *scan, double rows)
{
	ScanEstimate *copy = palloc(sizeof(ScanEstimate));
	ListCell *cell;

	*copy = *scan;
	copy->rows = rows;
	copy->source = KNOWN_ROWS_SOURCE;
	copy->leaves = NIL;
	foreach (cell, scan->leaves)
	{
		ScanEstimate *leaf = palloc(sizeof(ScanEstimate));

		*leaf = *(ScanEstimate *) lfirst(cell);
		leaf->rows =
		    rows * (scan->rows > 0 ? leaf->rows / scan->rows : 1.0 / list_length(scan->leaves));
		leaf->source = KNOWN_ROWS_SOURCE;
		copy->leaves = lappend(copy->leaves, leaf);
	}
	return copy;
}

const ScanEstimate *
known_rows_scan(const JoinProblem *problem, int rel)
{
	return scan_with_known_rows(problem->rels[rel].scan, find_known(problem, relset_of(rel))->rows);
}
