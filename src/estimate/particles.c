/* A weighted sample of a join's result. */
#include "postgres.h"

#include "miscadmin.h"

#include "estimate/particles.h"

typedef struct InheritedRows
{
	int rel;
	uint16 rows[FLEXIBLE_ARRAY_MEMBER];
} InheritedRows;

static const uint16 *
consecutive_rows(void)
{
	static uint16 rows[SAMPLE_MAX_ROWS];

	if (rows[1] == 0)
		for (int row = 0; row < SAMPLE_MAX_ROWS; row++)
			rows[row] = row;
	return rows;
}

Particles *
particles_of_sample(const RelSample *sample, int rel)
{
	if (sample == NULL || sample->nrows == 0)
		return NULL;

	Particles *particles = palloc0(sizeof(Particles));

	/* If no row passed, any row says more about the keys than none, but proves nothing. */
	particles->count = sample->npassing > 0 ? sample->npassing : sample->nrows;
	particles->rows =
	    sample->npassing > 0 && sample->passing != NULL ? sample->passing : consecutive_rows();
	particles->grain = sample->npassing > 0 && sample->rate >= 1 ? 0 : 1.0 / particles->count;
	particles->traced = relset_of(rel);
	particles->rel = rel;
	return particles;
}

static int
brood_size(const Brood *brood)
{
	return Max(brood->nrows, 1);
}

/*
 * The weight of one draw, or 0 if every successor fits. A heavy brood cannot use more draws than it
 * has rows, so the others share what it leaves.
 */
static double
draw_weight(const Brood *broods, int nbroods, double total, int target)
{
	double draw = total / target;
	double light_weight = 0;
	int64 available = 0;
	int heavy_draws = 0;

	for (int i = 0; i < nbroods; i++)
	{
		int size = brood_size(&broods[i]);

		available += size;
		if (broods[i].weight >= draw * size)
			heavy_draws += size;
		else
			light_weight += broods[i].weight;
	}
	if (available <= target)
		return 0;
	return heavy_draws < target && light_weight > 0 ? light_weight / (target - heavy_draws) : draw;
}

/*
 * Systematic resampling: draws fall at even distances along the broods' weights, which is unbiased
 * and far less noisy than independent draws. A brood heavier than one draw keeps its exact weight.
 */
Particles *
particles_draw(Particles *previous, int rel, const Brood *broods, int nbroods, int target)
{
	double total = 0;

	for (int i = 0; i < nbroods; i++)
		total += broods[i].weight;
	if (!(total > 0))
		return NULL;

	double draw = draw_weight(broods, nbroods, total, target);
	double draws_per_weight = draw > 0 ? 1 / draw : 0;
	int capacity = target + 2;
	float *weights = palloc(sizeof(float) * capacity);
	uint16 *parents = palloc(sizeof(uint16) * capacity);
	uint16 *rows = palloc(sizeof(uint16) * capacity);
	double position = 0.5;
	int count = 0;

	for (int i = 0; i < nbroods; i++)
	{
		const Brood *brood = &broods[i];
		int size = brood_size(brood);
		double due = draw > 0 ? Min(brood->weight * draws_per_weight, size) : size;

		position += due;

		int draws = Min(Min((int) position, size), capacity - count);

		if (draws == 0)
			continue;
		position -= draws;

		/* Rows are in random order, so a run is a fair choice; its start varies by parent. */
		uint32 next = draws < size ? murmurhash32(i + rel * nbroods) % size : 0;
		float weight = (float) ((due < 1 ? draw : (double) brood->weight / draws) / total);

		for (; draws > 0; draws--, count++)
		{
			weights[count] = weight;
			parents[count] = brood->parent;
			rows[count] = brood->nrows > 0 ? brood->rows[next] : NO_ROW;
			next = next + 1 < (uint32) size ? next + 1 : 0;
		}
	}
	if (count == 0)
		return NULL;

	Particles *particles = palloc0(sizeof(Particles));

	*particles = (Particles){.count = count,
	                         .weights = weights,
	                         .grain = draw / total,
	                         .traced = previous->traced,
	                         .previous = previous,
	                         .parents = parents,
	                         .rel = rel,
	                         .rows = rows};
	if (rel >= 0)
		relset_add(&particles->traced, rel);
	return particles;
}

const uint16 *
particles_rows(Particles *particles, int rel)
{
	ListCell *cell;

	if (particles->rel == rel)
		return particles->rows;
	foreach (cell, particles->inherited_rows)
		if (((InheritedRows *) lfirst(cell))->rel == rel)
			return ((InheritedRows *) lfirst(cell))->rows;
	check_stack_depth();

	const uint16 *previous_rows = particles_rows(particles->previous, rel);
	InheritedRows *inherited =
	    palloc(offsetof(InheritedRows, rows) + sizeof(uint16) * particles->count);

	inherited->rel = rel;
	for (int i = 0; i < particles->count; i++)
		inherited->rows[i] = previous_rows[particles->parents[i]];
	particles->inherited_rows = lappend(particles->inherited_rows, inherited);
	return inherited->rows;
}

int
particles_earliest(const Particles *particles, RelSet rels)
{
	int earliest = -1;

	for (; particles != NULL; particles = particles->previous)
		if (particles->rel >= 0 && relset_has(rels, particles->rel))
			earliest = particles->rel;
	return earliest;
}
