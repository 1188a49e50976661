/* A sample of the distinct values, in an open hash table, and Chao and Lin's estimator on it. */
#include "sketch/recurrence.h"

#include <string.h>

size_t
sketch_recurrence_size(uint32_t nslots)
{
	return sizeof(Recurrence) + nslots * sizeof(RecurrentValue);
}

Recurrence *
sketch_recurrence_init(void *memory, uint32_t nslots)
{
	Recurrence *recurrence = memset(memory, 0, sketch_recurrence_size(nslots));

	recurrence->max_hash = UINT64_MAX;
	recurrence->nslots = nslots;
	return recurrence;
}

static RecurrentValue *
find_slot(Recurrence *recurrence, uint64_t hash)
{
	uint32_t mask = recurrence->nslots - 1;
	uint32_t at = (uint32_t) hash & mask;

	while (recurrence->slots[at].clusters != 0 && recurrence->slots[at].hash != hash)
		at = (at + 1) & mask;
	return &recurrence->slots[at];
}

/* Starting after a free slot, each value that stays can only move back, to slots already done. */
static void
lower_max_hash(Recurrence *recurrence, uint64_t max_hash)
{
	uint32_t start = 0;

	while (recurrence->slots[start].clusters != 0)
		start++;
	recurrence->max_hash = max_hash;
	for (uint32_t step = 1; step < recurrence->nslots; step++)
	{
		RecurrentValue *slot = &recurrence->slots[(start + step) & (recurrence->nslots - 1)];
		RecurrentValue value = *slot;

		if (value.clusters == 0)
			continue;
		*slot = (RecurrentValue){0};
		if (value.hash <= max_hash)
			*find_slot(recurrence, value.hash) = value;
		else
			recurrence->nvalues--;
	}
}

static inline uint16_t
saturating_sum(uint16_t a, uint16_t b)
{
	return a + b > UINT16_MAX ? UINT16_MAX : (uint16_t) (a + b);
}

static void
count_value(Recurrence *recurrence, RecurrentValue seen)
{
	if (seen.hash > recurrence->max_hash)
		return;

	RecurrentValue *slot = find_slot(recurrence, seen.hash);

	recurrence->nvalues += slot->clusters == 0;
	if (seen.last_cluster == RECURRENCE_NO_CLUSTER || seen.last_cluster != slot->last_cluster)
		slot->clusters = saturating_sum(slot->clusters, seen.clusters);
	slot->rows = saturating_sum(slot->rows, seen.rows);
	slot->hash = seen.hash;
	slot->last_cluster = seen.last_cluster;
	while (recurrence->nvalues > recurrence->nslots / 4 * 3 - 1)
		lower_max_hash(recurrence, recurrence->max_hash / 2);
}

void
sketch_recurrence_add(Recurrence *recurrence, uint64_t hash, uint32_t cluster)
{
	count_value(recurrence, (RecurrentValue){hash, cluster, 1, 1});
}

void
sketch_recurrence_merge(Recurrence *into, const Recurrence *from)
{
	if (from->max_hash < into->max_hash)
		lower_max_hash(into, from->max_hash);
	for (uint32_t i = 0; i < from->nslots; i++)
	{
		RecurrentValue value = from->slots[i];

		value.last_cluster = RECURRENCE_NO_CLUSTER;
		if (value.clusters != 0)
			count_value(into, value);
	}
}

static double
values_seen_in(const Recurrence *recurrence, int clusters)
{
	uint32_t count = 0;

	for (uint32_t i = 0; i < recurrence->nslots; i++)
		count += recurrence->slots[i].clusters == clusters;
	return count;
}

/*
 * A. Chao and C.-W. Lin, Biometrics 68 (2012), for sampling without replacement. It is right in
 * expectation when the rare values are equally spread, unique ones included, and otherwise low.
 * Frequent values do not sway it.
 */
double
sketch_recurrence_unseen(const Recurrence *recurrence, double chance)
{
	double once = values_seen_in(recurrence, 1);
	double twice = values_seen_in(recurrence, 2);

	if (once == 0 || chance >= 1)
		return 0;
	return once * once / (2 * twice + once * chance / (1 - chance)) / recurrence->nvalues;
}

double
sketch_recurrence_clump(const Recurrence *recurrence)
{
	double once = values_seen_in(recurrence, 1);
	double rows = 0;

	for (uint32_t i = 0; i < recurrence->nslots; i++)
		if (recurrence->slots[i].clusters == 1)
			rows += recurrence->slots[i].rows;
	return once > 0 ? rows / once : 1;
}
