/*
 * Takes one step of a join on samples: looks each particle's key up in the added relation.
 *
 * The matches, scaled by the sampling rate, give an unbiased count that knows of skew and of
 * correlation across tables. Where matches are too few to trust, the formula takes over, and that
 * share of the particles goes on with a random row, as if the tables were independent.
 */
#include "postgres.h"

#include <math.h>

#include "utils/memutils.h"

#include "estimate/evidence.h"
#include "estimate/sample_join.h"

/* A first step starts from plain rows, of which few may matter: it looks at this many times more.
 */
#define FIRST_STEP_FACTOR 4

/* A smaller share of the formula is not worth particles of its own. */
#define NEGLIGIBLE_SHARE 0.05

/* Unless it saw everything, a sample cannot show that fewer rows than this lack a match. */
#define LEAST_UNMATCHED_SHARE 0.01

struct SampleJoiner
{
	const JoinProblem *problem;
	int nparticles;
	List **lookups; /* by relation */

	/* Scratch space, by particle. */
	int capacity;
	uint32 *hashes;
	uint16 *groups;
	float *matches;
	Brood *broods;
};

/* The particles' keys, looked up in one relation. */
typedef struct Probing
{
	SampleJoiner *joiner;
	Particles *particles;
	int rel;
	const RelSample *sample;
	const KeyLookup *lookup;
	const JoinKey *suppliers[KEY_INDEX_MAX_COLUMNS];
	int nkeys;
	int count;           /* of the particles, as many as take part */
	double equal_weight; /* of each, if they have no weights */
} Probing;

/* No step outlasts a call, so all joiners share one space: a statement may have hundreds. */
typedef struct Scratch
{
	uint32 hashes[SAMPLE_MAX_ROWS];
	uint16 groups[SAMPLE_MAX_ROWS];
	float matches[SAMPLE_MAX_ROWS];
	Brood broods[SAMPLE_MAX_ROWS * 3];
} Scratch;

static Scratch *scratch;

SampleJoiner *
sample_joiner_create(const JoinProblem *problem, int nparticles)
{
	SampleJoiner *joiner = palloc(sizeof(SampleJoiner));

	joiner->problem = problem;
	joiner->nparticles = nparticles;
	joiner->lookups = palloc0(sizeof(List *) * problem->graph.nrels);

	/* Rows with a null key are cheap to pass over, so a first step may look at more of them. */
	joiner->capacity = Min(nparticles * FIRST_STEP_FACTOR * 8, SAMPLE_MAX_ROWS);
	if (scratch == NULL)
		scratch = MemoryContextAlloc(TopMemoryContext, sizeof(Scratch));
	joiner->hashes = scratch->hashes;
	joiner->groups = scratch->groups;
	joiner->matches = scratch->matches;
	joiner->broods = scratch->broods;
	return joiner;
}

static const SampleColumn *
key_column_in(const RelSample *sample, const JoinKey *key)
{
	const SampleColumn *column = key->attnum != 0 ? sample->columns[key->attnum] : NULL;

	return column != NULL && column->hashes != NULL ? column : NULL;
}

static const SampleColumn *
key_column(const JoinProblem *problem, const JoinKey *key)
{
	return key_column_in(problem->rels[key->rel].scan->sample, key);
}

/* A particle that went on with a random row holds the true key only in the earliest relation. */
static const JoinKey *
find_supplier(const Probing *probing, const JoinKey *key)
{
	const JoinProblem *problem = probing->joiner->problem;
	int earliest = particles_earliest(probing->particles, key->equals->rels);

	for (int slot = 0; earliest >= 0 && slot < problem->rels[earliest].nkeys; slot++)
	{
		const JoinKey *supplier = problem->rels[earliest].keys[slot];

		if (supplier->equals == key->equals && supplier->hash_family == key->hash_family &&
		    key_column(problem, supplier) != NULL)
			return supplier;
	}
	return NULL;
}

static const KeyLookup *
find_lookup(SampleJoiner *joiner, int rel, const RelSample *sample, KeyMask keys)
{
	ListCell *cell;

	foreach (cell, joiner->lookups[rel])
		if (((KeyLookup *) lfirst(cell))->keys == keys &&
		    ((KeyLookup *) lfirst(cell))->sample == sample)
			return lfirst(cell);
	joiner->lookups[rel] =
	    lappend(joiner->lookups[rel], key_lookup_create(&joiner->problem->rels[rel], sample, keys));
	return llast(joiner->lookups[rel]);
}

/* A row that meets itself must count once. In a merged sample it could not be recognised. */
static bool
shares_merged_rows(const Probing *probing)
{
	const RelSample *own = probing->sample;

	relset_foreach (rel, probing->particles->traced)
	{
		const RelSample *other = probing->joiner->problem->rels[rel].scan->sample;
		ListCell *cell;

		if (own->rate >= 1 || other->rate >= 1 || (own->stored != NULL && other->stored != NULL))
			continue;
		foreach (cell, own->stored_tables)
			if (list_member_ptr(other->stored_tables, lfirst(cell)))
				return true;
	}
	return false;
}

static void
find_groups(Probing *probing)
{
	SampleJoiner *joiner = probing->joiner;
	uint32 *hashes = joiner->hashes;
	uint16 *groups = joiner->groups;
	int count = probing->count;

	/* Until the last loop, "groups" only tells whether the key is free of nulls. */
	for (int i = 0; i < probing->nkeys; i++)
	{
		const SampleColumn *column = key_column(joiner->problem, probing->suppliers[i]);
		const uint16 *rows = particles_rows(probing->particles, probing->suppliers[i]->rel);

		for (int p = 0; p < count; p++)
		{
			uint16 code = rows[p] != NO_ROW ? column->codes[rows[p]] : SAMPLE_CODE_NULL;

			hashes[p] = key_hash_extend(i > 0 ? hashes[p] : 0, column->hashes[code]);
			groups[p] = code >= SAMPLE_FIRST_CODE && (i == 0 || groups[p]);
		}
	}
	for (int p = 0; p < count; p++)
		if (groups[p])
			groups[p] = key_index_find(probing->lookup->index, hashes[p]);
}

/* Looks up those of the keys that the particles supply. Leaves "lookup" NULL if there are none. */
static Probing
start_probing(SampleJoiner *joiner, Particles *particles, int rel, const RelSample *sample,
              KeyMask keys)
{
	const ProblemRel *target = &joiner->problem->rels[rel];
	Probing probing = {.joiner = joiner, .particles = particles, .rel = rel, .sample = sample};
	KeyMask supplied = 0;
	double not_null = 1;

	if (shares_merged_rows(&probing))
		keys = 0;
	keymask_foreach (slot, keys)
	{
		const JoinKey *key = target->keys[slot];
		const JoinKey *supplier = key_column_in(sample, key) ? find_supplier(&probing, key) : NULL;

		if (supplier == NULL || probing.nkeys == KEY_INDEX_MAX_COLUMNS)
			continue;
		probing.suppliers[probing.nkeys++] = supplier;
		supplied |= keymask_of(slot);
		not_null = Min(not_null, 1 - supplier->null_share);
	}
	probing.count = particles->count;
	if (particles->weights == NULL)
	{
		double wanted = joiner->nparticles * FIRST_STEP_FACTOR / Max(not_null, 1e-3);

		probing.count = (int) Min(Min(wanted, joiner->capacity), particles->count);
		probing.equal_weight = 1.0 / probing.count;
	}
	if (supplied != 0)
	{
		probing.lookup = find_lookup(joiner, rel, sample, supplied);
		find_groups(&probing);
	}
	return probing;
}

static inline double
weight_of(const Probing *probing, int p)
{
	return probing->particles->weights != NULL ? probing->particles->weights[p]
	                                           : probing->equal_weight;
}

/* The share of the joined rows that a particle stands for by chance. */
static double
particle_grain(const Probing *probing)
{
	return probing->count < probing->particles->count ? probing->equal_weight
	                                                  : probing->particles->grain;
}

/* Sets each particle's matching rows in the whole table, of which "rate" are in "members". */
static void
count_matches(const Probing *probing, const RowGroups *members, double rate)
{
	const KeyIndex *index = probing->lookup->index;
	const uint16 *groups = probing->joiner->groups;
	float *matches = probing->joiner->matches;
	float scale = (float) (1 / rate);

	for (int p = 0; p < probing->count; p++)
		matches[p] = (float) group_size(members, groups[p]) * scale;
	if (index->table_rows == NULL)
		return;

	/* A hot key's rows were counted, so the sample need only say what share of them passes. */
	const RelSample *sample = probing->sample;
	bool is_whole = members->starts == index->members.starts;
	double examined = is_whole ? 1 : (double) sample->nrows / sample->stored->sample_rows;
	double keyed_rows = index->members.starts[index->ngroups] * examined;
	double pass_rate = Min(members->starts[index->ngroups] / Max(keyed_rows, 1), 1);

	for (int p = 0; p < probing->count; p++)
		if (index->table_rows[groups[p]] > 0)
			matches[p] = (float) (index->table_rows[groups[p]] *
			                      (group_size(members, groups[p]) + pass_rate) /
			                      (group_size(&index->members, groups[p]) * examined + 1));
}

static bool
group_has_row(const RowGroups *members, int group, uint16 row)
{
	int low = members->starts[group];
	int high = members->starts[group + 1];

	while (low < high)
	{
		int middle = (low + high) / 2;

		if (members->rows[middle] < row)
			low = middle + 1;
		else
			high = middle;
	}
	return low < members->starts[group + 1] && members->rows[low] == row;
}

/* In a self-join a particle's own row is sure to be in the sample, so it stands for itself alone.
 */
static void
discount_own_rows(const Probing *probing, const RowGroups *members, double rate)
{
	const JoinProblem *problem = probing->joiner->problem;
	const KeyIndex *index = probing->lookup->index;
	const uint16 *groups = probing->joiner->groups;
	float *matches = probing->joiner->matches;

	if (probing->sample->stored == NULL || rate >= 1)
		return;
	relset_foreach (rel, probing->particles->traced)
	{
		if (problem->rels[rel].scan->sample->stored != probing->sample->stored)
			continue;

		const uint16 *rows = particles_rows(probing->particles, rel);

		for (int p = 0; p < probing->count; p++)
			if (rows[p] != NO_ROW && groups[p] != NO_GROUP &&
			    index->group_of_row[rows[p]] == groups[p] &&
			    (index->table_rows == NULL || index->table_rows[groups[p]] == 0) &&
			    group_has_row(members, groups[p], rows[p]))
				matches[p] = Max(matches[p] - (float) (1 / rate) + 1, 1);
	}
}

/* The chance that two random rows of the joined relations have the same key. */
static double
key_concentration(const Probing *probing)
{
	const uint32 *hashes = probing->joiner->hashes;
	const JoinKey *supplier = probing->suppliers[0];
	double concentration = 0;
	double run = 0;

	/* The successors of one particle are adjacent; plain rows are in random order. */
	if (probing->particles->weights == NULL)
		return probing->nkeys == 1 && supplier->skew > 1
		           ? Max(probing->equal_weight, (supplier->skew - 1) / supplier->ndv)
		           : probing->equal_weight;
	for (int p = 0; p < probing->count; p++)
	{
		run += weight_of(probing, p);
		if (p + 1 == probing->count || hashes[p + 1] != hashes[p])
		{
			concentration += run * run;
			run = 0;
		}
	}
	return concentration;
}

/* Matches for each joined row: the samples' count, weighed against the formula's. */
static Verdict
judge_fanout(const Probing *probing, double rate, double rows, double expected)
{
	const float *matches = probing->joiner->matches;
	double observed = 0;

	for (int p = 0; p < probing->count; p++)
		observed += weight_of(probing, p) * matches[p];

	/* Chance enters twice: in which particles were drawn, and in which rows the sample holds. */
	double grain = particle_grain(probing) * Max(1 / rate, expected);

	if (rate < 1)
		grain = Max(grain, key_concentration(probing) * (1 - rate) / rate);

	Verdict verdict = weigh_evidence(observed * rows, grain * rows, expected * rows);

	verdict.rows /= rows;
	return verdict;
}

static inline double
match_chance(double matches, double selectivity)
{
	if (matches <= 0)
		return 0;
	return selectivity >= 1 ? Min(matches, 1) : -expm1(matches * log1p(-selectivity));
}

/* A partial sample misses some keys altogether; "detection" is the chance to catch a present one.
 */
static double
judge_match_rate(const Probing *probing, const Forecast *forecast, double selectivity,
                 double prior_share, double *seen)
{
	double rate = probing->sample->rate;
	double rows_per_key = Max(forecast->fanout / Max(forecast->match_rate * selectivity, 1e-30), 1);
	double detection = rate >= 1 ? 1 : -expm1(rows_per_key * log1p(-rate));

	*seen = 0;
	for (int p = 0; p < probing->count; p++)
		*seen += weight_of(probing, p) * match_chance(probing->joiner->matches[p], selectivity);
	return prior_share * forecast->match_rate + (1 - prior_share) * Min(*seen / detection, 1);
}

typedef struct Outcome
{
	double matched_scale;     /* of the weight of the matches that were seen */
	double independent_share; /* the weight of those that were not */
	double unmatched_scale;   /* of the weight of particles without a visible match */
	double selectivity;
} Outcome;

static Particles *
draw_result(const Probing *probing, const Outcome *outcome, bool adds_rows)
{
	SampleJoiner *joiner = probing->joiner;
	const Particles *any = particles_of_sample(probing->sample, probing->rel);
	int nbroods = 0;

	for (int p = 0; p < probing->count; p++)
	{
		double weight = weight_of(probing, p);
		double matches = probing->lookup != NULL ? joiner->matches[p] : 0;
		double chance = outcome->unmatched_scale > 0 || !adds_rows
		                    ? match_chance(matches, outcome->selectivity)
		                    : 0;
		double rowless = weight * (1 - chance) * outcome->unmatched_scale;

		if (!adds_rows)
			rowless += weight * (chance * outcome->matched_scale + outcome->independent_share);
		else if (probing->lookup != NULL && matches > 0 && outcome->matched_scale > 0)
		{
			const RowGroups *members = &probing->lookup->passing;
			int group = joiner->groups[p];

			/* A hot key may have rows although none in the sample passed. */
			if (group_size(members, group) == 0)
				members = &probing->lookup->index->members;
			joiner->broods[nbroods++] =
			    (Brood){(float) (weight * matches * outcome->matched_scale), p,
			            group_size(members, group), members->rows + members->starts[group]};
		}
		if (adds_rows && outcome->independent_share > 0)
			joiner->broods[nbroods++] =
			    (Brood){(float) (weight * outcome->independent_share), p, any->count, any->rows};
		if (rowless > 0)
			joiner->broods[nbroods++] = (Brood){(float) rowless, p, 0, NULL};
	}

	Particles *result = particles_draw(probing->particles, adds_rows ? probing->rel : -1,
	                                   joiner->broods, nbroods, joiner->nparticles);

	/* Even if every successor was kept, they are no surer than what they came from. */
	if (result != NULL && result->grain == 0 &&
	    (particle_grain(probing) > 0 || probing->sample->rate < 1 ||
	     outcome->independent_share > 0))
		result->grain = 1.0 / result->count;
	return result;
}

/* Splits the result's weight, which is 1 in all, among the kinds of successor. */
static Particles *
result_particles(const Probing *probing, JoinKind kind, const Forecast *forecast,
                 double prior_share, double seen_matched, double selectivity)
{
	bool keeps_matched = kind != JOIN_KIND_ANTI && !forecast->keeps_unmatched;
	bool adds_rows = keeps_matched && kind != JOIN_KIND_SEMI;
	double matched = !keeps_matched ? 0 : adds_rows ? forecast->fanout : forecast->match_rate;
	double unmatched =
	    kind == JOIN_KIND_INNER || kind == JOIN_KIND_SEMI ? 0 : 1 - forecast->match_rate;
	double total = Max(matched + unmatched, 1e-300);
	double seen = seen_matched;
	Outcome outcome = {.selectivity = selectivity};

	if (adds_rows)
	{
		seen = 0;
		for (int p = 0; p < probing->count; p++)
			seen += weight_of(probing, p) * probing->joiner->matches[p];
	}

	/*
	 * What a complete sample did not match, the table does not. The unseen matches then belong to
	 * keys that no particle has, and letting a hot key stand for them would be far off.
	 */
	if (prior_share < NEGLIGIBLE_SHARE || (probing->sample->rate >= 1 && seen > 0))
		prior_share = 0;
	else if (probing->sample->rate >= 1 && kind == JOIN_KIND_INNER)
		return particles_of_sample(probing->sample, probing->rel);
	outcome.matched_scale = seen > 0 ? (1 - prior_share) * matched / total / seen : 0;
	outcome.independent_share = prior_share * matched / total;
	outcome.unmatched_scale = seen_matched < 1 ? unmatched / total / (1 - seen_matched) : 0;
	return draw_result(probing, &outcome, adds_rows);
}

double
sample_join(SampleJoiner *joiner, Particles *particles, RelSet joined, double rows,
            const JoinStep *step, Forecast *forecast, Particles **result)
{
	const JoinProblem *problem = joiner->problem;
	const ProblemRel *rel = &problem->rels[step->rel];
	const RelSample *sample = rel->scan->sample;
	KeyMask keys = keys_joining(rel, joined);
	Probing probing = start_probing(joiner, particles, step->rel, sample, keys);

	if (probing.lookup == NULL || sample->npassing == 0)
	{
		probing.lookup = NULL;
		if (result != NULL)
			*result = step->kind == JOIN_KIND_INNER
			              ? draw_result(&probing, &(Outcome){.independent_share = 1}, true)
			              : particles;
		return 1;
	}

	/* The sample is blind to other conditions, keys that were not supplied, and unsampled filters.
	 */
	double selectivity =
	    forecast->condition_selectivity * rel->scan->rows * sample->rate / sample->npassing;

	if (probing.lookup->keys != keys)
		selectivity *=
		    key_selectivity(problem, joined, step->rel, keys) /
		    Max(key_selectivity(problem, joined, step->rel, probing.lookup->keys), 1e-300);
	selectivity = Max(selectivity, 1e-30);
	count_matches(&probing, &probing.lookup->passing, sample->rate);
	discount_own_rows(&probing, &probing.lookup->passing, sample->rate);

	Verdict verdict = judge_fanout(&probing, sample->rate, rows, forecast->fanout / selectivity);
	double seen_matched = 0;

	if (step->kind != JOIN_KIND_INNER)
	{
		double match_rate = judge_match_rate(&probing, forecast, Min(selectivity, 1),
		                                     verdict.prior_share, &seen_matched);
		double least_unmatched = verdict.prior_share > 0 ? LEAST_UNMATCHED_SHARE : 0;

		forecast->match_rate =
		    Min(Min(match_rate, verdict.rows * selectivity), 1 - least_unmatched);
	}
	forecast->fanout = verdict.rows * selectivity;
	if (result != NULL)
		*result = result_particles(&probing, step->kind, forecast, verdict.prior_share,
		                           seen_matched, Min(selectivity, 1));
	return verdict.prior_share;
}

double
sample_fetches(SampleJoiner *joiner, Particles *particles, double rows, int rel, KeyMask keys,
               double expected)
{
	const RelSample *sample = joiner->problem->rels[rel].scan->sample;

	if (sample != NULL && sample->is_prefiltered)
		sample = sample->unfiltered;
	if (sample == NULL || sample->nrows == 0)
		return expected;

	Probing probing = start_probing(joiner, particles, rel, sample, keys);

	if (probing.lookup == NULL || probing.lookup->keys != keys)
		return expected;

	/* The filter may have examined only a prefix of the sample. */
	const RowGroups *members = &probing.lookup->index->members;
	int all_rows =
	    key_column_in(sample, joiner->problem->rels[rel].keys[keymask_next(keys, -1)])->nrows;
	double rate = Min(sample->rate * all_rows / sample->nrows, 1);

	count_matches(&probing, members, rate);
	discount_own_rows(&probing, members, rate);
	return judge_fanout(&probing, rate, rows, expected).rows;
}
