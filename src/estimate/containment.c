/* What a step of a join yields by formula: the side with fewer key values has only the other's. */
#include "postgres.h"

#include <math.h>

#include "estimate/containment.h"
#include "estimate/key_filters.h"

/* Of the relations that hold all columns of a composite key, this many are consulted. */
#define MAX_KEY_HOLDERS 4

/* The columns of a composite key are sought among this many keys, lest many take square time. */
#define MAX_KEYS_COMPARED 8

/* Containment says that every row finds a partner. Someone who writes NOT EXISTS knows better. */
#define LEAST_UNMATCHED_SHARE 0.05

/* One or more equalities between the added relation and a single joined one. */
typedef struct KeyMatch
{
	double domain;    /* the distinct values that the two sides' keys are drawn from */
	double own_ndv;   /* the added relation's */
	double own_share; /* of its rows, those with no null in the key */
	double other_share;

	/* The same for the rows that pass the filters on the keys. */
	double filtered_domain;
	double filtered_own_share;
} KeyMatch;

KeyMask
keys_joining(const ProblemRel *rel, RelSet others)
{
	KeyMask keys = 0;

	for (int slot = 0; slot < rel->nkeys; slot++)
		if (relset_overlaps(rel->keys[slot]->equals->rels, others))
			keys |= keymask_of(slot);
	return keys;
}

bool
covers_unique_index(const ProblemRel *rel, KeyMask keys)
{
	ListCell *cell;

	foreach (cell, rel->unique_keys)
		if ((*(KeyMask *) lfirst(cell) & ~keys) == 0)
			return true;
	return false;
}

/* Columns of one key are seldom independent: each after the largest counts for its square root. */
double
joint_ndv(const ProblemRel *rel, KeyMask keys)
{
	double largest = 0;
	double product = 1;

	if (covers_unique_index(rel, keys) && (keys & (keys - 1)) != 0)
		return Max(rel->scan->table_rows, 1);
	keymask_foreach (slot, keys)
	{
		largest = Max(largest, rel->keys[slot]->ndv);
		product *= Max(rel->keys[slot]->ndv, 1);
	}
	if (product <= largest || largest == 0)
		return largest;
	return Max(Min(largest * sqrt(product / largest), rel->scan->table_rows), largest);
}

double
ndv_after_filter(double ndv, double rows, double share)
{
	if (share >= 1 || ndv <= 0)
		return ndv;
	if (rows <= ndv)
		return rows * share;
	return ndv * -expm1(rows / ndv * log1p(-share));
}

KeyMask
keys_in_classes_of(const ProblemRel *holder, const ProblemRel *rel, KeyMask keys)
{
	KeyMask held = 0;

	keymask_foreach (slot, keys)
	{
		for (int i = 0; i < holder->nkeys; i++)
			if (holder->keys[i]->equals == rel->keys[slot]->equals)
				held |= keymask_of(i);
	}
	return held;
}

static double
not_null_share(const ProblemRel *rel, KeyMask keys)
{
	double share = 1;

	keymask_foreach (slot, keys)
	{
		share = Min(share, 1 - rel->keys[slot]->null_share);
	}
	return share;
}

const JoinKey *
smallest_key(const KeyClass *equals, RelSet holders)
{
	int i = 0;

	while (!relset_has(holders, equals->keys[i]->rel))
		i++;
	return equals->keys[i];
}

static void
apply_key_filters(const JoinProblem *problem, const ProblemRel *rel, KeyMask keys, RelSet holders,
                  KeyMatch *match)
{
	KeyMask unfiltered = keys;

	match->filtered_domain = match->domain;
	keymask_foreach (slot, keys)
	{
		if (rel->keys[slot]->filter_share >= 1)
			continue;
		match->filtered_domain *= shared_domain_share(problem, rel->keys[slot], holders);
		unfiltered &= ~keymask_of(slot);
	}
	match->filtered_domain = Max(match->filtered_domain, 1);
	match->filtered_own_share =
	    unfiltered == keys ? match->own_share : not_null_share(rel, unfiltered);
}

static KeyMatch
match_keys(const JoinProblem *problem, const ProblemRel *rel, KeyMask keys, RelSet holders)
{
	const JoinKey *smallest = smallest_key(rel->keys[keymask_next(keys, -1)]->equals, holders);
	const ProblemRel *other = &problem->rels[smallest->rel];
	bool is_alone = relset_equal(holders, relset_of(smallest->rel));
	KeyMatch match = {.own_ndv = joint_ndv(rel, keys), .own_share = not_null_share(rel, keys)};
	double other_ndv = smallest->ndv;

	/* Keys that have been through a join are not null. */
	match.other_share = is_alone && smallest->filter_share >= 1 ? 1 - smallest->null_share : 1;
	if ((keys & (keys - 1)) != 0)
	{
		int consulted = 0;

		/* A unique index gives the count exactly; a guess for the other side must not beat it. */
		other_ndv = joint_ndv(other, keys_in_classes_of(other, rel, keys));
		if (covers_unique_index(rel, keys))
			other_ndv = smallest->ndv;
		else
			relset_foreach (holder, holders)
			{
				const ProblemRel *candidate = &problem->rels[holder];

				if (covers_unique_index(candidate, keys_in_classes_of(candidate, rel, keys)))
				{
					other_ndv = Max(candidate->scan->table_rows, 1);
					match.own_ndv = Min(match.own_ndv, other_ndv);
					break;
				}
				if (++consulted == MAX_KEY_HOLDERS)
					break;
			}
	}

	/* Knowing nothing, take it for a reference to the smaller side's primary key. */
	match.domain = Max(match.own_ndv, other_ndv);
	if (match.domain == 0)
		match.domain = Max(Min(rel->scan->table_rows, other->scan->table_rows), 1);
	if (match.own_ndv == 0)
		match.own_ndv = Min(match.domain, Max(rel->scan->table_rows, 1));
	apply_key_filters(problem, rel, keys, holders, &match);
	return match;
}

/* Keys that one joined relation holds together form a composite key. Other keys are independent. */
static KeyMatch
match_all_keys(const JoinProblem *problem, RelSet joined, const ProblemRel *rel, KeyMask keys)
{
	KeyMatch all = {1, 1, 1, 1, 1, 1};

	while (keys != 0)
	{
		RelSet holders = joined;
		KeyMask together = 0;
		int examined = 0;

		keymask_foreach (slot, keys)
		{
			if (relset_overlaps(holders, rel->keys[slot]->equals->rels))
			{
				holders = relset_intersect(holders, rel->keys[slot]->equals->rels);
				together |= keymask_of(slot);
			}
			if (++examined == MAX_KEYS_COMPARED)
				break;
		}

		KeyMatch match = match_keys(problem, rel, together, holders);

		all.domain *= match.domain;
		all.own_ndv *= match.own_ndv;
		all.own_share *= match.own_share;
		all.other_share *= match.other_share;
		all.filtered_domain *= match.filtered_domain;
		all.filtered_own_share *= match.filtered_own_share;
		keys &= ~together;
	}
	return all;
}

double
key_selectivity(const JoinProblem *problem, RelSet joined, int rel, KeyMask keys)
{
	KeyMatch match = match_all_keys(problem, joined, &problem->rels[rel], keys);

	return match.own_share * match.other_share / match.domain;
}

static void
apply_conditions(const JoinProblem *problem, RelSet joined, const JoinStep *step,
                 Forecast *forecast)
{
	RelSet result = relset_union(joined, step->added);
	bool is_outer = step->kind != JOIN_KIND_INNER && step->kind != JOIN_KIND_SEMI;

	for (int i = 0; i < problem->graph.nconditions; i++)
	{
		const Condition *condition = &problem->graph.conditions[i];
		const ConditionSource *source = &problem->condition_sources[i];

		if (!relset_overlaps(condition->rels, step->added) ||
		    !relset_is_subset(condition->rels, result) ||
		    relset_is_subset(condition->rels, step->added))
			continue;
		if (!is_outer || source->decides_match)
			forecast->condition_selectivity *= condition->selectivity;
		else if (source->keeps_unmatched)
			forecast->keeps_unmatched = true;
		else
			forecast->result_selectivity *= condition->selectivity;
	}
}

Forecast
forecast_step(const JoinProblem *problem, RelSet joined, const JoinStep *step, double added_rows)
{
	Forecast forecast = {added_rows, 1, 1, 1, false};
	RelSet earlier = RELSET_EMPTY;

	apply_conditions(problem, joined, step, &forecast);
	forecast.fanout *= forecast.condition_selectivity;
	relset_foreach (added, step->added)
	{
		const ProblemRel *rel = &problem->rels[added];
		KeyMask keys = keys_joining(rel, joined);

		if (step->rel < 0)
			keys &= ~keys_joining(rel, earlier);
		relset_add(&earlier, added);

		KeyMatch match = match_all_keys(problem, joined, rel, keys);

		forecast.fanout *= match.filtered_own_share * match.other_share / match.filtered_domain;
		if (step->kind != JOIN_KIND_INNER && keys != 0)
		{
			double table_rows = Max(rel->scan->table_rows, 1);
			double kept = Min(added_rows, rel->scan->rows) * forecast.condition_selectivity;
			double ndv =
			    ndv_after_filter(Min(match.own_ndv, table_rows), table_rows, kept / table_rows);

			forecast.match_rate *= match.other_share * Min(ndv / match.filtered_domain, 1);
		}
	}
	forecast.match_rate = Min(forecast.match_rate, forecast.fanout);
	if (step->kind == JOIN_KIND_ANTI || forecast.keeps_unmatched)
		forecast.match_rate = Min(forecast.match_rate, 1 - LEAST_UNMATCHED_SHARE);
	return forecast;
}

double
forecast_growth(const Forecast *forecast, JoinKind kind)
{
	double unmatched = 1 - forecast->match_rate;

	if (kind == JOIN_KIND_INNER)
		return forecast->fanout;
	if (kind == JOIN_KIND_SEMI)
		return forecast->match_rate;
	if (kind == JOIN_KIND_ANTI || forecast->keeps_unmatched)
		return unmatched * forecast->result_selectivity;
	return (forecast->fanout + unmatched) * forecast->result_selectivity;
}
