/*
 * Merges one column of a roll-up.
 *
 * A key's count is the sum of its counts in the sources that list it as hot. What it has in the
 * others, where it may occur only once each, is estimated from their sampled rows: without that,
 * the more partitions a table had the rarer its hot keys would look.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "sketch/mix.h"
#include "stats/cache.h"
#include "stats/column_sketch.h"
#include "stats/merge.h"
#include "stats/rollup_column.h"

/* A count is kept if it is at least this many times what one sampled row stands for. */
#define LEAST_HOT_GRAINS 2

/* Gives ranks to about 0.8%. */
#define SORTED_VALUES 4000

/* Finds a hot key by its hash. A slot holds the key's position, counted from 1. */
#define HOT_SLOTS (4 * MAX_HOT_KEYS)

typedef struct HotIndex
{
	const uint32 *hashes;
	uint16 slots[HOT_SLOTS];
} HotIndex;

typedef struct SampledValue
{
	Datum value;
	uint32 hash;
	uint16 code;      /* SAMPLE_FIRST_CODE for any value that was kept */
	bool is_unlisted; /* not among its source's hot keys */
} SampledValue;

typedef struct ColumnMerge
{
	ValueType type;
	HotKeys *hot;
	int nrows;
	SampledValue *rows;
} ColumnMerge;

static void
index_hot_keys(HotIndex *index, const ColumnDistribution *distribution)
{
	index->hashes = distribution->hot_hashes;
	memset(index->slots, 0, sizeof(index->slots));
	for (int i = 0; i < distribution->nhot; i++)
	{
		uint32 at = index->hashes[i] % HOT_SLOTS;

		while (index->slots[at] != 0)
			at = (at + 1) % HOT_SLOTS;
		index->slots[at] = (uint16) (i + 1);
	}
}

static int
find_hot_key(const HotIndex *index, uint32 hash)
{
	uint32 at = hash % HOT_SLOTS;

	while (index->slots[at] != 0 && index->hashes[index->slots[at] - 1] != hash)
		at = (at + 1) % HOT_SLOTS;
	return index->slots[at] - 1;
}

static void
take_sampled_rows(ColumnMerge *merge, const RollupSource *source, const SampleColumn *sample,
                  const HotIndex *listed)
{
	for (int i = 0; i < source->nrows; i++)
	{
		uint16 code = sample->codes[source->rows[i]];
		SampledValue *row = &merge->rows[source->places[i]];

		row->code = Min(code, SAMPLE_FIRST_CODE);
		if (code < SAMPLE_FIRST_CODE)
			continue;
		row->value = merge->type.by_value ? sample->values[code]
		                                  : value_copy(&merge->type, sample->values[code]);
		if (!merge->type.hashable)
			continue;
		row->hash = sample->hashes[code];
		row->is_unlisted = find_hot_key(listed, row->hash) < 0;
	}
}

/* A partition that was gathered anew brings its counts again, so an estimate of the old ones goes.
 */
static void
discount_outdated_rows(const RollupSource *source, const SampleColumn *sample,
                       const HotIndex *listed, ColumnDistribution *distribution)
{
	double *counts = (double *) distribution->hot_counts;

	for (int i = 0; i < source->noutdated && sample->hashes != NULL; i++)
	{
		uint16 code = sample->codes[source->outdated[i]];
		int key = code >= SAMPLE_FIRST_CODE ? find_hot_key(listed, sample->hashes[code]) : -1;

		if (key >= 0)
			counts[key] = fmax(counts[key] - source->table->rows / sample->nrows, 0);
	}
}

/* What is read goes in "scratch". */
static bool
add_source(ColumnMerge *merge, const RollupSource *source, AttrNumber attnum, MemoryContext scratch)
{
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	ValueLayout layout = stats_column_layout(source->table, attnum);
	Piece *hot_piece = stats_read_piece(source->table, attnum, PIECE_DISTRIBUTION);
	Piece *sample_piece = stats_read_piece(source->table, attnum, PIECE_SAMPLE);
	ColumnDistribution *distribution =
	    hot_piece != NULL ? stats_decode_distribution(hot_piece, layout) : NULL;
	SampleColumn *sample = sample_piece != NULL ? stats_decode_sample(sample_piece, layout) : NULL;
	HotIndex listed;

	MemoryContextSwitchTo(caller);
	if (distribution == NULL || sample == NULL || sample->nrows != source->table->sample_rows ||
	    (sample->hashes != NULL) != merge->type.hashable)
		return false;
	index_hot_keys(&listed, distribution);
	take_sampled_rows(merge, source, sample, &listed);
	discount_outdated_rows(source, sample, &listed, distribution);
	merge_add_hot_keys(merge->hot, &merge->type, distribution);
	return true;
}

static uint32
dictionary_hash(const ValueType *type, const SampledValue *row)
{
	if (type->by_value)
		return (uint32) sketch_mix(row->value);
	return type->hashable ? row->hash : datum_image_hash(row->value, false, type->length);
}

static SampleColumn *
encode_sample(const ColumnMerge *merge)
{
	const ValueType *type = &merge->type;
	uint32 mask = pg_nextpower2_32(2 * merge->nrows + 1) - 1;
	uint16 *slots = palloc0((mask + 1) * sizeof(uint16));
	uint16 *codes = palloc(merge->nrows * sizeof(uint16));
	Datum *values = palloc0((merge->nrows + SAMPLE_FIRST_CODE) * sizeof(Datum));
	uint32 *hashes = palloc0((merge->nrows + SAMPLE_FIRST_CODE) * sizeof(uint32));
	SampleColumn *sample = palloc(sizeof(SampleColumn));
	int ncodes = SAMPLE_FIRST_CODE;

	for (int i = 0; i < merge->nrows; i++)
	{
		const SampledValue *row = &merge->rows[i];

		codes[i] = row->code;
		if (row->code < SAMPLE_FIRST_CODE)
			continue;

		uint32 at = dictionary_hash(type, row) & mask;

		while (slots[at] != 0 && values[slots[at]] != row->value &&
		       (type->by_value || hashes[slots[at]] != row->hash ||
		        !datumIsEqual(values[slots[at]], row->value, false, type->length)))
			at = (at + 1) & mask;
		if (slots[at] == 0)
		{
			values[ncodes] = row->value;
			hashes[ncodes] = row->hash;
			slots[at] = (uint16) ncodes++;
		}
		codes[i] = slots[at];
	}
	*sample = (SampleColumn){merge->nrows, ncodes, codes, values, type->hashable ? hashes : NULL};
	return sample;
}

static int
compare_counts(const void *a, const void *b)
{
	const HotKey *first = a;
	const HotKey *second = b;

	if (first->count != second->count)
		return first->count > second->count ? -1 : 1;
	return (first->hash > second->hash) - (first->hash < second->hash);
}

static void
list_hot_keys(ColumnMerge *merge, double rows, ColumnDistribution *distribution)
{
	HotKey *keys = merge->hot->keys;
	int nkeys = sketch_hotkeys_rank(merge->hot, MAX_HOT_KEYS);
	double grain = rows / Max(merge->nrows, 1);
	int unlisted[MAX_HOT_KEYS] = {0};
	bool is_complete = true;
	HotIndex index;

	column_sketch_list_hot_keys(&merge->type, keys, nkeys, distribution);
	Assert(distribution->nhot == nkeys);
	index_hot_keys(&index, distribution);
	for (int i = 0; i < merge->nrows; i++)
	{
		int key = merge->rows[i].is_unlisted ? find_hot_key(&index, merge->rows[i].hash) : -1;

		is_complete &= !merge->rows[i].is_unlisted;
		if (key >= 0)
			unlisted[key]++;
	}
	while (!is_complete && nkeys > 0 && (double) keys[nkeys - 1].count < LEAST_HOT_GRAINS * grain)
		nkeys--;
	for (int i = 0; i < nkeys; i++)
		keys[i].count += (int64) rint(unlisted[i] * grain);
	qsort(keys, nkeys, sizeof(HotKey), compare_counts);
	column_sketch_list_hot_keys(&merge->type, keys, nkeys, distribution);
}

/* From the sample, since merging quantiles again with each new partition would blur them. */
static void
list_quantiles(ColumnMerge *merge, const ColumnStats *stats, ColumnDistribution *distribution)
{
	WeightedPoint *points = palloc(SORTED_VALUES * sizeof(WeightedPoint));
	Datum *quantiles = palloc(MAX_QUANTILES * sizeof(Datum));
	int npoints = 0;

	for (int i = 0; i < merge->nrows && npoints < SORTED_VALUES; i++)
		if (merge->rows[i].code == SAMPLE_FIRST_CODE)
			points[npoints++] = (WeightedPoint){merge->rows[i].value, 1};
	if (npoints == 0)
		return;
	distribution->nquantiles = Max(2, Min(npoints, MAX_QUANTILES));
	distribution->quantiles = quantiles;
	value_sort_points(&merge->type, points, npoints);
	sketch_quantiles_pick(points, npoints, quantiles, distribution->nquantiles);
	if (!stats->has_range)
		return;
	quantiles[0] = stats->min;
	quantiles[distribution->nquantiles - 1] = stats->max;
}

/* The hot keys know the skew better than the partitions' summaries do. */
static void
measure_skew(const ColumnDistribution *distribution, ColumnStats *stats)
{
	double rest = stats->rows - stats->nulls;
	double squares = 0;

	if (distribution->nhot == 0)
		return;
	for (int i = 0; i < distribution->nhot; i++)
	{
		rest -= distribution->hot_counts[i];
		squares += distribution->hot_counts[i] * distribution->hot_counts[i];
	}
	rest = fmax(rest, 0);
	stats->max_frequency = distribution->hot_counts[0];
	stats->self_join_rows = squares + rest * rest / fmax(stats->ndv - distribution->nhot, 1);
}

static bool
find_column(const TableStats *table, const FormData_pg_attribute *attribute, PartitionColumn *part)
{
	*part = (PartitionColumn){table, get_attnum(table->relid, NameStr(attribute->attname))};
	return stats_column(table, part->attnum) != NULL &&
	       stats_column_label(table, part->attnum)->type == attribute->atttypid;
}

bool
rollup_merge_column(const RollupRecipe *recipe, const FormData_pg_attribute *attribute,
                    ColumnPieces *merged, double *ndv_sum)
{
	PartitionColumn *leaves = palloc(recipe->nleaves * sizeof(PartitionColumn));
	PartitionColumn *sources = palloc(recipe->nsources * sizeof(PartitionColumn));
	MemoryContext scratch =
	    AllocSetContextCreate(CurrentMemoryContext, "pg_cbo source", ALLOCSET_DEFAULT_SIZES);
	ColumnMerge merge = {.nrows = recipe->sample_rows};
	DistinctCounts whole = {0};

	for (int i = 0; i < recipe->nleaves; i++)
	{
		if (!find_column(recipe->leaves[i], attribute, &leaves[i]))
			return false;
		whole.sum += stats_column(leaves[i].table, leaves[i].attnum)->ndv;
	}
	value_type_init(&merge.type, attribute->atttypid, attribute->attcollation);
	merge.hot = merge_create_hot_keys(&merge.type, recipe->nsources);
	merge.rows = palloc0(merge.nrows * sizeof(SampledValue));
	for (int i = 0; i < recipe->nsources; i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (!find_column(recipe->sources[i].table, attribute, &sources[i]) ||
		    !add_source(&merge, &recipe->sources[i], sources[i].attnum, scratch))
			return false;
		MemoryContextReset(scratch);
	}
	*merged = (ColumnPieces){.hll = stats_merge_hlls(sources, recipe->nsources)};
	if (merged->hll == NULL)
		return false;
	whole.merged = merge_count_distinct(merged->hll, leaves, recipe->nleaves);
	*ndv_sum = whole.sum;
	merged->stats = *stats_merge_columns_within(leaves, recipe->nleaves, &whole, true);
	merged->sample = encode_sample(&merge);
	if (merge.type.hashable)
		list_hot_keys(&merge, merged->stats.rows, &merged->distribution);
	if (merge.type.ordered)
		list_quantiles(&merge, &merged->stats, &merged->distribution);
	measure_skew(&merged->distribution, &merged->stats);
	return true;
}
