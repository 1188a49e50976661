/*
 * Corrects a join problem's estimates by the rows that a run of the same statement produced.
 *
 * A run sees few sets. If only those were corrected, the search would flee to the ones that it
 * knows nothing about, which still look small. So a set inherits the errors of its observed parts,
 * and the error that is typical of the observations is taken to be in every other estimate too.
 * Counts are lower bounds, since a run may stop or filter early: they only ever raise an estimate.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "estimate/known_rows.h"
#include "estimate/observed_rows.h"
#include "estimate/table.h"
#include "settings.h"

/* Keeps products of errors finite. */
#define MOST_ROWS 1e100

typedef struct SetError
{
	RelSet set;
	double factor; /* observed rows over estimated ones */
} SetError;

typedef struct Corrections
{
	double typical_factor;
	int nerrors;
	SetError errors[MAX_OBSERVATIONS]; /* the largest sets first */
} Corrections;

const Observations *current_observations = NULL;

bool
observations_add(Observations *observations, ObservedSet set, double rows)
{
	for (int i = 0; i < observations->count; i++)
	{
		Observation *known = &observations->items[i];

		if (known->set.tables != set.tables || known->set.reshaped != set.reshaped)
			continue;
		if (rows <= known->rows)
			return false;
		known->rows = rows;
		return true;
	}
	if (observations->count == MAX_OBSERVATIONS)
		return false;
	observations->items[observations->count++] = (Observation){set, rows};
	return true;
}

static void
add_tables(PlannerInfo *root, int relid, bool is_reshaped, ObservedSet *set)
{
	RelOptInfo *rel = root->simple_rel_array[relid];
	ListCell *cell;

	check_stack_depth();
	if (rel == NULL || IS_DUMMY_REL(rel))
		return;
	foreach (cell, table_leaves(root, rel))
	{
		const RelOptInfo *leaf = lfirst(cell);
		TableMarks mark = table_mark(planner_rt_fetch(leaf->relid, root));

		set->tables |= mark;
		set->reshaped |= is_reshaped ? mark : 0;
		if (leaf->subroot == NULL)
			continue;
		for (int i = 1; i < leaf->subroot->simple_rel_array_size; i++)
			if (leaf->subroot->simple_rel_array[i] != NULL &&
			    leaf->subroot->simple_rel_array[i]->reloptkind == RELOPT_BASEREL)
				add_tables(leaf->subroot, i, true, set);
	}
}

static ObservedSet *
tables_of_rels(const JoinProblem *problem)
{
	ObservedSet *sets = palloc0(sizeof(ObservedSet) * problem->graph.nrels);

	for (int rel = 0; rel < problem->graph.nrels; rel++)
		for (int relid = -1;
		     (relid = bms_next_member(problem->rels[rel].info->relids, relid)) >= 0;)
			add_tables(problem->root, relid, false, &sets[rel]);
	return sets;
}

/* Empty unless some of the problem's relations are exactly the set. */
static RelSet
rels_of_set(const JoinProblem *problem, const ObservedSet *rel_tables, ObservedSet set)
{
	RelSet rels = RELSET_EMPTY;
	ObservedSet found = {0};

	for (int rel = 0; rel < problem->graph.nrels; rel++)
	{
		if ((rel_tables[rel].tables & set.tables) == 0)
			continue;
		relset_add(&rels, rel);
		found.tables |= rel_tables[rel].tables;
		found.reshaped |= rel_tables[rel].reshaped;
	}
	return found.tables == set.tables && found.reshaped == set.reshaped ? rels : RELSET_EMPTY;
}

/* Its size is known, and says nothing of how good estimates are. */
static bool
is_whole_table(const JoinProblem *problem, RelSet set)
{
	const RelOptInfo *first = problem->rels[relset_next(set, -1)].info;

	return relset_count(set) == 1 && first->rtekind == RTE_RELATION &&
	       first->baserestrictinfo == NIL;
}

static double
distortion_of(const JoinProblem *problem, RelSet set)
{
	return is_whole_table(problem, set) ? 1 : cbo_estimate_factor;
}

static int
compare_factors(const void *a, const void *b)
{
	double difference = ((const SetError *) a)->factor - ((const SetError *) b)->factor;

	return (difference > 0) - (difference < 0);
}

static int
compare_sizes(const void *a, const void *b)
{
	int larger =
	    relset_count(((const SetError *) b)->set) - relset_count(((const SetError *) a)->set);

	return larger != 0 ? larger : compare_factors(b, a);
}

static double
median_factor(const JoinProblem *problem, const Corrections *corrections)
{
	SetError errors[MAX_OBSERVATIONS];
	int count = 0;

	for (int i = 0; i < corrections->nerrors; i++)
		if (!is_whole_table(problem, corrections->errors[i].set))
			errors[count++] = corrections->errors[i];
	qsort(errors, count, sizeof(SetError), compare_factors);
	return count > 0 ? errors[(count - 1) / 2].factor : 1;
}

void
corrections_prepare(JoinProblem *problem, JoinEstimator *estimator,
                    double (*estimate)(JoinEstimator *estimator, RelSet set))
{
	const Observations *observations = current_observations;

	problem->corrections = NULL;
	if ((observations == NULL && cbo_estimate_factor == 1) || cbo_estimator == ESTIMATOR_POSTGRES)
		return;

	Corrections *corrections = palloc0(sizeof(Corrections));
	const ObservedSet *rel_tables = tables_of_rels(problem);

	for (int i = 0; observations != NULL && i < observations->count; i++)
	{
		RelSet set = rels_of_set(problem, rel_tables, observations->items[i].set);

		if (relset_is_empty(set))
			continue;

		double expected = estimate(estimator, set) * distortion_of(problem, set);

		corrections->errors[corrections->nerrors++] =
		    (SetError){set, Max(observations->items[i].rows / expected, 1)};
	}
	corrections->typical_factor = median_factor(problem, corrections);
	qsort(corrections->errors, corrections->nerrors, sizeof(SetError), compare_sizes);
	problem->corrections = corrections;
}

static double
factor_of(const JoinProblem *problem, RelSet set)
{
	const Corrections *corrections = problem->corrections;
	double factor = is_whole_table(problem, set) ? 1 : corrections->typical_factor;
	RelSet rest = set;

	for (int i = 0; i < corrections->nerrors; i++)
	{
		const SetError *part = &corrections->errors[i];

		if (!relset_is_subset(part->set, rest))
			continue;
		factor *= part->factor;
		if (!is_whole_table(problem, part->set))
			factor /= corrections->typical_factor;
		rest = relset_minus(rest, part->set);
	}
	return Max(factor, 1);
}

double
corrected_rows(const JoinProblem *problem, RelSet set, double estimate)
{
	if (problem->corrections == NULL)
		return estimate;

	double rows = Max(estimate, 1) * distortion_of(problem, set) * factor_of(problem, set);

	if (relset_count(set) == 1)
	{
		const ScanEstimate *scan = problem->rels[relset_next(set, -1)].scan;

		/* A filter adds no rows, but a table may have outgrown its statistics. */
		if (scan->rel->rtekind == RTE_RELATION && !is_observed(problem, set))
			rows = Min(rows, scan->table_rows);
	}
	return Min(Max(rows, 1), MOST_ROWS);
}

bool
is_observed(const JoinProblem *problem, RelSet set)
{
	const Corrections *corrections = problem->corrections;

	for (int i = 0; corrections != NULL && i < corrections->nerrors; i++)
		if (relset_equal(corrections->errors[i].set, set) && corrections->errors[i].factor > 1)
			return true;
	return false;
}

static ScanEstimate *
scaled_scan(const ScanEstimate *scan, double factor, const char *source)
{
	ScanEstimate *scaled = memcpy(palloc(sizeof(ScanEstimate)), scan, sizeof(ScanEstimate));

	scaled->rows = Max(scan->rows, scan->leaves == NIL ? 1 : 0) * factor;
	scaled->table_rows = Max(scan->table_rows, scaled->rows);
	scaled->source = source;
	return scaled;
}

const ScanEstimate *
corrected_scan(const JoinProblem *problem, int rel)
{
	const ScanEstimate *scan = problem->rels[rel].scan;

	if (known_rows_has(problem, relset_of(rel)))
		return known_rows_scan(problem, rel);
	if (problem->corrections == NULL || !IS_SIMPLE_REL(scan->rel) || IS_DUMMY_REL(scan->rel))
		return scan;

	double factor = corrected_rows(problem, relset_of(rel), scan->rows) / Max(scan->rows, 1);
	const char *source = is_observed(problem, relset_of(rel)) ? OBSERVED_SOURCE : scan->source;
	ListCell *cell;

	if (factor == 1)
		return scan;

	/* The figure is no longer PostgreSQL's, which would not be applied to its paths. */
	ScanEstimate *corrected =
	    scaled_scan(scan, factor, strcmp(source, "postgres") == 0 ? "guess" : source);

	corrected->leaves = NIL;
	foreach (cell, scan->leaves)
		corrected->leaves =
		    lappend(corrected->leaves, scaled_scan(lfirst(cell), factor, corrected->source));
	return corrected;
}
