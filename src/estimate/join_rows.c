/*
 * Estimates the rows of any set of a join problem's relations, one step at a time. Each step has a
 * forecast by formula, which the samples correct.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "optimizer/optimizer.h"

#include "estimate/condition_rows.h"
#include "estimate/join_rows.h"
#include "estimate/key_stats.h"
#include "estimate/other_models.h"
#include "estimate/sample_join.h"
#include "settings.h"

/* Of the budget, this share goes to the filters and the rest to the joins. */
#define FILTER_SHARE 0.5

/* Fewer particles than this are mostly noise. */
#define FEWEST_PARTICLES 100

/* Beyond this many relations the steps of one set, each kept for reuse, would cost too much. */
#define MAX_SAMPLED_RELS 64

/* Up to this many relations there are few enough sets to sample each by its own steps. */
#define FULLY_SAMPLED_RELS 10

/* Beyond that, steps on samples may take this many times the budget; formulas do the rest. */
#define SAMPLING_ALLOWANCE 2.0

/* Nanoseconds for the formula of one step, and for one step on samples apart from its particles. */
#define FORMULA_KEY_COST 25.0
#define FORMULA_CONDITION_COST 3.0
#define SAMPLE_STEP_COST 600.0

/*
 * A result that turns out empty costs nothing further, so a plan should suit the case that it has
 * a row. The upper bound keeps products of hundreds of estimates finite.
 */
#define FEWEST_ROWS 1.0
#define MOST_ROWS 1e100

/* Each equality or condition that rests on a formula adds this much doubt, up to the limit. */
#define DOUBT_PER_GUESS 0.4
#define MOST_DOUBT 4.0

typedef struct Fetches
{
	int rel;
	KeyMask keys;
	double rows;
} Fetches;

typedef struct SetEstimate
{
	double rows;
	bool is_sampled;
	double guesses; /* how many of its joins rest on formulas */
	RelSet set;

	/* Particles are drawn only when a further step needs them. */
	struct SetEstimate *before;
	JoinStep step;
	bool has_particles;
	Particles *particles;
	List *fetches;
} SetEstimate;

typedef struct MemoEntry
{
	RelSet set;
	SetEstimate *estimate;
	char status;
} MemoEntry;

#define SH_PREFIX set_memo
#define SH_ELEMENT_TYPE MemoEntry
#define SH_KEY_TYPE RelSet
#define SH_KEY set
#define SH_HASH_KEY(table, key) relset_hash(key)
#define SH_EQUAL(table, a, b) relset_equal(a, b)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "estimate/known_rows.h"
#include "estimate/observed_rows.h"
#include "lib/simplehash.h"

/* How the samples have corrected the formula for joining one relation, on average. */
typedef struct Correction
{
	double log_sum;
	int count;
	double factor;
} Correction;

struct JoinEstimator
{
	JoinProblem *problem;
	StepOrder *order;
	OtherModel *other_model; /* NULL under the sketch estimator */
	SampleJoiner *joiner;    /* NULL without samples */
	int nparticles;
	double allowance;        /* nanoseconds left for steps on samples */
	Correction *corrections; /* by relation */
	set_memo_hash *memo;
};

static double estimated_rows(JoinEstimator *estimator, RelSet set);

static bool
has_filters(const ProblemRel *rel)
{
	return rel->info->baserestrictinfo != NIL || rel->scan->leaves != NIL ||
	       strcmp(rel->scan->source, "statistics") != 0;
}

/* Returns whether any relation has a sample. */
static bool
estimate_scans(JoinProblem *problem, double budget)
{
	int nrels = problem->graph.nrels;
	int nsharing = 0;
	bool has_samples = false;

	for (int i = 0; i < nrels; i++)
		nsharing += !problem->rels[i].scan->is_final && has_filters(&problem->rels[i]);
	for (int i = 0; i < nrels; i++)
	{
		ProblemRel *rel = &problem->rels[i];

		CHECK_FOR_INTERRUPTS();
		if (!rel->scan->is_final)
			rel->scan = estimate_scan(problem->root, rel->info,
			                          nrels <= MAX_SAMPLED_RELS ? rel->columns : NULL,
			                          budget / Max(nsharing, 1));
		has_samples |= rel->scan->sample != NULL;
	}
	keys_learn_from_samples(problem);
	return has_samples;
}

/*
 * Particles die in a relation that keeps few of the key's values, so it should come first. So
 * should a skewed one: its rows lead to the hot keys, which rows of the other side would miss.
 */
static double
priority_of(const JoinEstimator *estimator, const ProblemRel *rel)
{
	const RelSample *sample = rel->scan->sample;
	double coverage = 1;
	double skew = 1;

	for (int slot = 0; slot < rel->nkeys; slot++)
	{
		const JoinKey *key = rel->keys[slot];
		double domain = 0;

		for (int i = 0; i < key->equals->nkeys; i++)
			domain = Max(domain, key->equals->keys[i]->ndv);
		if (key->ndv > 0)
			coverage = Min(coverage, key->ndv / domain);
		skew = Max(skew, key->skew);
	}

	double survival = problem_rel_pass_rate(rel) * coverage;

	if (sample == NULL || sample->npassing == 0)
		return 1 + survival;
	if (sample->rate >= 1 && sample->npassing <= estimator->nparticles && survival < 0.5)
		return survival - 1;
	return survival / skew;
}

/*
 * A filtered table that is known whole and joined by a unique key decides for each hot key whether
 * it counts. It should do so before skewed tables have drawn all particles to a few such keys.
 */
static bool
is_gatekeeper(const ProblemRel *rel)
{
	const RelSample *sample = rel->scan->sample;

	return sample != NULL && sample->rate >= 1 && sample->npassing < sample->nrows &&
	       rel->unique_keys != NIL;
}

JoinEstimator *
join_estimator_create(JoinProblem *problem, double budget, double expected_sets)
{
	JoinEstimator *estimator = palloc0(sizeof(JoinEstimator));
	int nrels = problem->graph.nrels;
	double *priorities = palloc0(sizeof(double) * nrels);

	RelSet followers = RELSET_EMPTY;

	estimator->problem = problem;
	if (cbo_estimator != ESTIMATOR_SKETCH)
		estimator->other_model = other_model_create(problem);
	else if (budget > 0 && estimate_scans(problem, budget * FILTER_SHARE) &&
	         nrels <= MAX_SAMPLED_RELS)
	{
		double affordable = budget * (1 - FILTER_SHARE) / expected_sets / PARTICLE_COST;

		estimator->nparticles = (int) Min(Max(affordable, FEWEST_PARTICLES), MAX_PARTICLES);
		estimator->joiner = sample_joiner_create(problem, estimator->nparticles);
		estimator->allowance = nrels <= FULLY_SAMPLED_RELS ? INFINITY : budget * SAMPLING_ALLOWANCE;
		estimator->corrections = palloc0(sizeof(Correction) * nrels);
		estimator->memo = set_memo_create(CurrentMemoryContext, 64, NULL);
		for (int i = 0; i < nrels; i++)
		{
			priorities[i] = priority_of(estimator, &problem->rels[i]);
			if (priorities[i] >= 0 && is_gatekeeper(&problem->rels[i]))
			{
				priorities[i] = -1e-3 / (1 + priorities[i]);
				relset_add(&followers, i);
			}
		}
		sample_conditions(problem, estimator->joiner);
	}
	estimator->order = step_order_create(&problem->graph, priorities, followers);
	corrections_prepare(problem, estimator, estimated_rows);
	return estimator;
}

double
join_estimator_set_cost(const JoinEstimator *estimator)
{
	const JoinProblem *problem = estimator->problem;
	double whole_join = 0;

	for (int i = 0; i < problem->graph.nrels; i++)
		whole_join += FORMULA_KEY_COST * (1 + problem->rels[i].nkeys) +
		              FORMULA_CONDITION_COST * problem->graph.nconditions;
	return whole_join / 2;
}

static double
bounded(double rows)
{
	return rows > FEWEST_ROWS ? Min(rows, MOST_ROWS) : FEWEST_ROWS;
}

static double
added_rows(JoinEstimator *estimator, const JoinStep *step)
{
	if (step->rel >= 0)
		return bounded(estimator->problem->rels[step->rel].scan->rows);
	check_stack_depth();
	return estimated_rows(estimator, step->added);
}

static double
rows_after_step(const JoinStep *step, const Forecast *forecast, double rows, double added)
{
	double result = rows * forecast_growth(forecast, step->kind);

	/* The right side's rows that no left row matched. */
	if (step->kind == JOIN_KIND_FULL)
		result += Max(added - rows * forecast->fanout, 0) * forecast->result_selectivity;
	return bounded(result);
}

static double
rows_by_formula(JoinEstimator *estimator, RelSet set)
{
	JoinStep *steps = palloc(sizeof(JoinStep) * estimator->problem->graph.nrels);
	int nsteps = steps_for_set(estimator->order, set, steps);
	RelSet joined = steps[0].added;
	double rows = added_rows(estimator, &steps[0]);

	for (int i = 1; i < nsteps; i++)
	{
		double added = added_rows(estimator, &steps[i]);
		Forecast forecast = forecast_step(estimator->problem, joined, &steps[i], added);

		if (estimator->other_model != NULL)
			rows = bounded(other_model_rows(estimator->other_model, joined, rows, &steps[i], added,
			                                &forecast));
		else
			rows = rows_after_step(&steps[i], &forecast, rows, added);
		joined = relset_union(joined, steps[i].added);
	}
	pfree(steps);
	return rows;
}

/* A formula is safe for a reference to a whole table's unique key, and worst for several keys. */
static double
guesses_in_step(const JoinProblem *problem, RelSet joined, const JoinStep *step)
{
	if (step->rel < 0)
		return 1;

	const ProblemRel *rel = &problem->rels[step->rel];
	KeyMask keys = keys_joining(rel, joined);

	if (covers_unique_index(rel, keys))
		return rel->info->baserestrictinfo != NIL ? 0.5 : 0;
	return Max(pg_popcount64(keys), 1);
}

static void
spend_on_particles(JoinEstimator *estimator)
{
	estimator->allowance -= SAMPLE_STEP_COST + estimator->nparticles * PARTICLE_COST;
}

static Particles *particles_of(JoinEstimator *estimator, SetEstimate *estimate);

/* Returns the share of the result that rests on the formula. */
static double
sample_step(JoinEstimator *estimator, SetEstimate *estimate, Forecast *forecast,
            bool with_particles)
{
	const JoinStep *step = &estimate->step;
	SetEstimate *before = estimate->before;
	const RelSample *sample =
	    step->rel >= 0 ? estimator->problem->rels[step->rel].scan->sample : NULL;
	Particles *particles = particles_of(estimator, before);

	if (sample == NULL || sample->nrows == 0 || step->kind == JOIN_KIND_FULL)
	{
		estimate->particles = particles;
		return 1;
	}
	if (particles == NULL)
	{
		estimate->particles =
		    step->kind == JOIN_KIND_INNER ? particles_of_sample(sample, step->rel) : NULL;
		return 1;
	}

	double expected = forecast->fanout;
	double prior_share = sample_join(estimator->joiner, particles, before->set, before->rows, step,
	                                 forecast, with_particles ? &estimate->particles : NULL);
	Correction *correction = &estimator->corrections[step->rel];

	estimate->has_particles = with_particles;
	spend_on_particles(estimator);
	if (expected > 0 && forecast->fanout > 0)
	{
		correction->log_sum += log(forecast->fanout / expected);
		correction->count++;
		correction->factor = exp(correction->log_sum / correction->count);
	}
	return prior_share;
}

static void
take_step(JoinEstimator *estimator, SetEstimate *estimate, bool with_particles)
{
	const JoinStep *step = &estimate->step;
	SetEstimate *before = estimate->before;
	double added = added_rows(estimator, step);
	double prior_share = 1;

	estimate->has_particles = true;
	if (before == NULL)
	{
		estimate->rows = added;
		estimate->particles =
		    particles_of_sample(estimator->problem->rels[step->rel].scan->sample, step->rel);
		return;
	}

	Forecast forecast = forecast_step(estimator->problem, before->set, step, added);

	if (estimator->allowance > 0 || with_particles)
		prior_share = sample_step(estimator, estimate, &forecast, with_particles);
	else if (step->rel >= 0 && estimator->corrections[step->rel].count > 0)
	{
		forecast.fanout *= estimator->corrections[step->rel].factor;
		forecast.match_rate = Min(forecast.match_rate, forecast.fanout);
	}
	estimate->rows = rows_after_step(step, &forecast, before->rows, added);
	estimate->is_sampled = before->is_sampled || prior_share < 0.5;
	estimate->guesses =
	    before->guesses + prior_share * guesses_in_step(estimator->problem, before->set, step);
}

static Particles *
particles_of(JoinEstimator *estimator, SetEstimate *estimate)
{
	if (!estimate->has_particles && estimator->allowance > 0)
		take_step(estimator, estimate, true);
	return estimate->particles;
}

static SetEstimate *
recall(JoinEstimator *estimator, RelSet set)
{
	MemoEntry *entry = set_memo_lookup(estimator->memo, set);

	return entry != NULL ? entry->estimate : NULL;
}

static SetEstimate *
remember_step(JoinEstimator *estimator, SetEstimate *before, const JoinStep *step,
              bool with_particles)
{
	SetEstimate *after = palloc0(sizeof(SetEstimate));
	bool found;

	after->set = before != NULL ? relset_union(before->set, step->added) : step->added;
	after->before = before;
	after->step = *step;
	take_step(estimator, after, with_particles);
	set_memo_insert(estimator->memo, after->set, &found)->estimate = after;
	return after;
}

/* Takes one step from any known set that lacks just that step, the latest steps first. */
static SetEstimate *
take_shortcut(JoinEstimator *estimator, RelSet set, const JoinStep *steps, int nsteps)
{
	for (int i = nsteps - 1; i >= 0; i--)
	{
		SetEstimate *before = recall(estimator, relset_minus(set, steps[i].added));

		if (before != NULL &&
		    (steps[i].rel < 0 ||
		     relset_overlaps(estimator->problem->graph.rels[steps[i].rel].neighbors, before->set)))
			return remember_step(estimator, before, &steps[i], false);
	}
	return NULL;
}

/* The same result as remembering each step, without the memory, for when no step is sampled. */
static SetEstimate *
finish_by_formula(JoinEstimator *estimator, SetEstimate *known, const JoinStep *steps, int nsteps)
{
	SetEstimate before = *known;
	bool found;

	for (int i = 0; i < nsteps; i++)
	{
		SetEstimate after = {
		    .set = relset_union(before.set, steps[i].added), .before = &before, .step = steps[i]};

		take_step(estimator, &after, false);
		before = after;
	}

	SetEstimate *result = memcpy(palloc(sizeof(SetEstimate)), &before, sizeof(SetEstimate));

	result->before = NULL;
	set_memo_insert(estimator->memo, result->set, &found)->estimate = result;
	return result;
}

/* Goes on from the longest run of the set's first steps that is known already. */
static SetEstimate *
estimate_set(JoinEstimator *estimator, RelSet set)
{
	SetEstimate *estimate = recall(estimator, set);

	if (estimate != NULL)
		return estimate;
	CHECK_FOR_INTERRUPTS();

	JoinStep *steps = palloc(sizeof(JoinStep) * estimator->problem->graph.nrels);
	int nsteps = steps_for_set(estimator->order, set, steps);
	RelSet known = set;
	int next = nsteps;

	while (next > 0 && estimate == NULL)
	{
		known = relset_minus(known, steps[--next].added);
		estimate = recall(estimator, known);
	}

	bool is_far = nsteps - next > 2 && estimator->problem->graph.nrels > FULLY_SAMPLED_RELS;
	SetEstimate *result = is_far ? take_shortcut(estimator, set, steps, nsteps) : NULL;

	for (; result == NULL; next++)
	{
		if (next == nsteps)
			result = estimate;
		else if (estimate != NULL && estimator->allowance <= 0)
			result = finish_by_formula(estimator, estimate, steps + next, nsteps - next);
		else
			estimate = remember_step(estimator, estimate, &steps[next], next + 1 < nsteps);
	}
	pfree(steps);
	return result;
}

static double
estimated_rows(JoinEstimator *estimator, RelSet set)
{
	return estimator->joiner != NULL ? estimate_set(estimator, set)->rows
	                                 : rows_by_formula(estimator, set);
}

static double
rows_in_light_of_runs(JoinEstimator *estimator, RelSet set)
{
	return corrected_rows(estimator->problem, set, estimated_rows(estimator, set));
}

double
estimate_join_rows(JoinEstimator *estimator, RelSet set)
{
	if (estimator->problem->known_rows != NIL)
		return known_rows_estimate(estimator->problem, estimator, set, rows_in_light_of_runs);
	return rows_in_light_of_runs(estimator, set);
}

double
estimate_join_doubt(JoinEstimator *estimator, RelSet set)
{
	if (estimator->problem->known_rows != NIL && known_rows_has(estimator->problem, set))
		return 1;

	double guesses = estimator->joiner != NULL ? estimate_set(estimator, set)->guesses : 0;

	return Min(1 + DOUBT_PER_GUESS * guesses, MOST_DOUBT);
}

const char *
estimate_join_source(JoinEstimator *estimator, RelSet set)
{
	if (known_rows_has(estimator->problem, set))
		return KNOWN_ROWS_SOURCE;
	if (is_observed(estimator->problem, set))
		return OBSERVED_SOURCE;
	if (cbo_estimator != ESTIMATOR_SKETCH)
		return cbo_estimator == ESTIMATOR_HIVE ? "hive" : "postgres";
	return estimator->joiner != NULL && estimate_set(estimator, set)->is_sampled ? "joined samples"
	                                                                             : "containment";
}

double
estimate_fetches(JoinEstimator *estimator, RelSet outer, int rel, KeyMask keys)
{
	const JoinProblem *problem = estimator->problem;
	double expected =
	    problem->rels[rel].scan->table_rows * key_selectivity(problem, outer, rel, keys);
	ListCell *cell;

	if (estimator->joiner == NULL || keys == 0)
		return expected;

	SetEstimate *estimate = estimate_set(estimator, outer);

	foreach (cell, estimate->fetches)
	{
		const Fetches *known = lfirst(cell);

		if (known->rel == rel && known->keys == keys)
			return known->rows;
	}
	if (estimator->allowance <= 0 || particles_of(estimator, estimate) == NULL)
		return expected;
	spend_on_particles(estimator);

	Fetches *fetches = palloc(sizeof(Fetches));

	*fetches = (Fetches){rel, keys,
	                     sample_fetches(estimator->joiner, estimate->particles, estimate->rows, rel,
	                                    keys, expected)};
	estimate->fetches = lappend(estimate->fetches, fetches);
	return fetches->rows;
}

int
estimate_surviving_rows(JoinEstimator *estimator, RelSet set, int rel, const uint16 **rows)
{
	Particles *particles =
	    estimator->joiner != NULL ? particles_of(estimator, estimate_set(estimator, set)) : NULL;

	if (particles == NULL || !relset_has(particles->traced, rel))
		return 0;
	*rows = particles_rows(particles, rel);
	return particles->count;
}
