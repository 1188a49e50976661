/*
 * Measures join conditions other than equalities on pairs of sampled rows. Where an equality joins
 * the two relations as well, the pairs are ones that it matches: the condition sees no others.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"

#include "estimate/condition_rows.h"
#include "estimate/evidence.h"
#include "estimate/predicate.h"

typedef struct PairTest
{
	const JoinProblem *problem;
	Predicate *predicate;
	Particles *pairs;
	double tested; /* weights */
	double passed;
} PairTest;

static const SampleColumn *
column_of(const JoinProblem *problem, const Var *var)
{
	return problem->rels[problem->rel_of_relid[var->varno]].scan->sample->columns[var->varattno];
}

static bool
load_pair(const PairTest *test, int pair)
{
	ListCell *cell;

	foreach (cell, test->predicate->vars)
	{
		const Var *var = lfirst(cell);
		const SampleColumn *column = column_of(test->problem, var);
		uint16 code =
		    column
		        ->codes[particles_rows(test->pairs, test->problem->rel_of_relid[var->varno])[pair]];

		if (code == SAMPLE_CODE_TOO_WIDE)
			return false;
		test->predicate->nulls[foreach_current_index(cell)] = code == SAMPLE_CODE_NULL;
		test->predicate->values[foreach_current_index(cell)] = column->values[code];
	}
	return true;
}

static void
test_pairs(void *arg)
{
	PairTest *test = arg;

	predicate_start(test->predicate);
	for (int pair = 0; pair < test->pairs->count; pair++)
	{
		if (!load_pair(test, pair))
			continue;
		test->tested += test->pairs->weights[pair];
		if (predicate_holds(test->predicate))
			test->passed += test->pairs->weights[pair];
	}
}

/* The two sampled relations that the predicate reads, or the empty set. */
static RelSet
sampled_pair(const JoinProblem *problem, const Predicate *predicate)
{
	RelSet rels = RELSET_EMPTY;
	ListCell *cell;

	foreach (cell, predicate->vars)
	{
		const Var *var = lfirst(cell);
		int rel = problem->rel_of_relid[var->varno];
		const RelSample *sample = rel >= 0 ? problem->rels[rel].scan->sample : NULL;

		if (sample == NULL || sample->npassing == 0 || column_of(problem, var) == NULL)
			return RELSET_EMPTY;
		relset_add(&rels, rel);
	}
	return relset_count(rels) == 2 ? rels : RELSET_EMPTY;
}

static Particles *
draw_pairs(const JoinProblem *problem, SampleJoiner *joiner, RelSet rels)
{
	int first = relset_next(rels, -1);
	int second = relset_next(rels, first);
	const ScanEstimate *scan = problem->rels[first].scan;
	JoinStep step = {relset_of(second), second, JOIN_KIND_INNER};
	Forecast forecast =
	    forecast_step(problem, relset_of(first), &step, problem->rels[second].scan->rows);
	Particles *pairs = NULL;

	sample_join(joiner, particles_of_sample(scan->sample, first), relset_of(first),
	            Max(scan->rows, 1), &step, &forecast, &pairs);

	/* Where nothing matched, the particles may hold rows of one relation only. */
	return pairs != NULL && relset_is_subset(rels, pairs->traced) ? pairs : NULL;
}

void
sample_conditions(JoinProblem *problem, SampleJoiner *joiner)
{
	for (int i = 0; i < problem->graph.nconditions; i++)
	{
		const ConditionSource *source = &problem->condition_sources[i];
		Condition *condition = &problem->graph.conditions[i];
		PairTest test = {.problem = problem};

		if (source->restriction == NULL || source->sees_null_rows)
			continue;
		test.predicate = predicate_create(problem->root, source->restriction);
		if (test.predicate == NULL)
			continue;

		RelSet rels = sampled_pair(problem, test.predicate);

		if (!relset_is_empty(rels))
			test.pairs = draw_pairs(problem, joiner, rels);
		if (test.pairs == NULL)
			continue;
		if (!test.predicate->can_fail)
			test_pairs(&test);
		else if (!run_trapping_errors(test_pairs, &test))
			continue;
		if (test.tested > 0)
		{
			double npairs = test.pairs->count;
			Verdict verdict = weigh_evidence(test.passed / test.tested * npairs, 1,
			                                 source->guessed_selectivity * npairs);

			condition->selectivity = Min(verdict.rows / npairs, 1);
		}
	}
}
