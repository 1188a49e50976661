/*
 * The statistics of several partitions as one.
 *
 * Sketches and distributions are read one at a time and not cached, since there may be thousands.
 * What is cached is the result, with the first partition, under a key that names every input.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "settings.h"
#include "sketch/hotkeys.h"
#include "sketch/mix.h"
#include "stats/cache.h"
#include "stats/column_sketch.h"
#include "stats/merge.h"
#include "stats/value_type.h"

/* Bounds the quantiles that are sorted together; beyond it each partition gives fewer. */
#define MAX_MERGED_POINTS 20000
#define MIN_POINTS_PER_PARTITION 3

#define MAX_MERGED_KEYS (16 * MAX_HOT_KEYS)

/* The partitions that have statistics for the column. */
typedef struct Merge
{
	PartitionColumn *parts;
	int nparts;
	ValueType type;
	ValueLayout layout;
} Merge;

typedef struct DistributionMerge
{
	Merge *merge;
	HotKeys *hot;
	WeightedPoint *points;
	int npoints;
	int points_per_part;
} DistributionMerge;

static bool
begin_merge(Merge *merge, const PartitionColumn *parts, int nparts)
{
	const PieceLabel *first = NULL;

	merge->parts = palloc(nparts * sizeof(PartitionColumn));
	merge->nparts = 0;
	for (int i = 0; i < nparts; i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (stats_column(parts[i].table, parts[i].attnum) == NULL)
			continue;

		const PieceLabel *label = stats_column_label(parts[i].table, parts[i].attnum);

		if (first == NULL)
			first = label;
		if (label->type == first->type && label->collation == first->collation)
			merge->parts[merge->nparts++] = parts[i];
	}
	if (first == NULL)
		return false;
	value_type_init(&merge->type, first->type, first->collation);
	merge->layout = stats_column_layout(merge->parts[0].table, merge->parts[0].attnum);
	return true;
}

static const ColumnStats *
part_stats(const Merge *merge, int index)
{
	return stats_column(merge->parts[index].table, merge->parts[index].attnum);
}

static void *
cached_merge(Merge *merge, PieceKind kind, void *(*build)(void *) )
{
	uint64 key = sketch_mix(kind);

	for (int i = 0; i < merge->nparts; i++)
	{
		key = sketch_mix(key ^ merge->parts[i].table->relid);
		key = sketch_mix(key ^ (uint64) merge->parts[i].attnum);
		key = sketch_mix(key ^ (uint64) part_stats(merge, i)->gathered_at);
	}
	return stats_derived(merge->parts[0].table, key, build, merge);
}

static MemoryContext
create_scratch(void)
{
	return AllocSetContextCreate(CurrentMemoryContext, "pg_cbo merge", ALLOCSET_DEFAULT_SIZES);
}

Hll *
stats_merge_hlls(const PartitionColumn *parts, int nparts)
{
	Hll *merged = NULL;

	for (int i = 0; i < nparts; i++)
	{
		if (stats_column(parts[i].table, parts[i].attnum) == NULL)
			continue;

		Piece *piece = stats_read_piece(parts[i].table, parts[i].attnum, PIECE_HLL);

		if (piece == NULL)
			return NULL;
		if (merged == NULL)
		{
			int precision = sketch_hll_encoded_precision((uint8 *) piece->data);

			merged = sketch_hll_init(palloc(sketch_hll_size(precision)), precision);
		}
		sketch_hll_merge_encoded(merged, (uint8 *) piece->data, piece->size);
		pfree(piece);
	}
	return merged;
}

/* The values that a sampled partition's sketch lacks are taken to overlap like those it has. */
double
merge_count_distinct(const Hll *merged, const PartitionColumn *parts, int nparts)
{
	double counted = 0;
	double sketched = 0;

	for (int i = 0; i < nparts; i++)
	{
		double ndv = stats_column(parts[i].table, parts[i].attnum)->ndv;
		bool may_lack_values = parts[i].table->scanned_fraction < 1 ||
		                       get_rel_relkind(parts[i].table->relid) == RELKIND_FOREIGN_TABLE;
		Hll *own = may_lack_values ? stats_merge_hlls(&parts[i], 1) : NULL;

		counted += ndv;
		sketched += own != NULL ? sketch_hll_count(own) : ndv;
		if (own != NULL)
			pfree(own);
	}
	return rint(sketch_hll_count(merged) * fmax(counted / fmax(sketched, 1), 1));
}

static void *
build_union_count(void *arg)
{
	Merge *merge = arg;
	double *count = palloc(sizeof(double));
	MemoryContext scratch = create_scratch();
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	Hll *hll = stats_merge_hlls(merge->parts, merge->nparts);

	*count = hll != NULL ? merge_count_distinct(hll, merge->parts, merge->nparts) : 0;
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	return count;
}

static void
merge_range(Merge *merge, ColumnStats *merged)
{
	for (int i = 0; i < merge->nparts; i++)
	{
		const ColumnStats *part = part_stats(merge, i);

		if (part->rows == part->nulls)
			continue;
		if (!part->has_range)
		{
			merged->has_range = false;
			return;
		}
		if (!merged->has_range || value_compare(&merge->type, part->min, merged->min) < 0)
			merged->min = part->min;
		if (!merged->has_range || value_compare(&merge->type, part->max, merged->max) > 0)
			merged->max = part->max;
		merged->has_range = true;
	}
	if (merged->has_range)
	{
		merged->min = value_copy(&merge->type, merged->min);
		merged->max = value_copy(&merge->type, merged->max);
	}
}

/* A value is in so many partitions on average, and in a part of the table unless they all miss it.
 */
static double
count_within(const DistinctCounts *whole, double ndv_sum)
{
	double copies = fmax(whole->sum / fmax(whole->merged, 1), 1);
	double share = ndv_sum / fmax(whole->sum, 1);

	return rint(whole->merged *
	            (share < 1 ? 1 - pow(1 - share, copies) : 1 + (share - 1) / copies));
}

/*
 * Skew lies between two extremes: partitions that share no values, and partitions that are alike.
 * How far the distinct count falls short of the partitions' sum says where.
 */
static void
merge_counts(Merge *merge, const DistinctCounts *whole, ColumnStats *merged)
{
	double ndv_sum = 0;
	double frequency_sum = 0;
	double norm_sum = 0;

	for (int i = 0; i < merge->nparts; i++)
	{
		const ColumnStats *part = part_stats(merge, i);

		merged->ndv = fmax(merged->ndv, part->ndv);
		merged->max_frequency = fmax(merged->max_frequency, part->max_frequency);
		merged->self_join_rows += part->self_join_rows;
		ndv_sum += part->ndv;
		frequency_sum += part->max_frequency;
		norm_sum += sqrt(part->self_join_rows);
	}

	double largest = merged->ndv;

	if (ndv_sum <= largest)
		return;
	if (whole != NULL)
		merged->ndv = fmin(fmax(count_within(whole, ndv_sum), largest), ndv_sum);
	else if (cbo_fetch_bitvector)
	{
		const double *count = cached_merge(merge, PIECE_HLL, build_union_count);

		merged->ndv = fmin(fmax(*count, largest), ndv_sum);
	}

	double likeness = (ndv_sum / merged->ndv - 1) / (ndv_sum / largest - 1);

	merged->max_frequency += rint(likeness * (frequency_sum - merged->max_frequency));
	merged->self_join_rows += likeness * (norm_sum * norm_sum - merged->self_join_rows);
}

const ColumnStats *
stats_merge_columns_within(const PartitionColumn *parts, int nparts, const DistinctCounts *whole,
                           bool with_range)
{
	Merge merge;
	double total_width = 0;

	if (!begin_merge(&merge, parts, nparts))
		return NULL;

	ColumnStats *merged = palloc0(sizeof(ColumnStats));

	merged->gathered_at = part_stats(&merge, 0)->gathered_at;
	for (int i = 0; i < merge.nparts; i++)
	{
		const ColumnStats *part = part_stats(&merge, i);

		merged->rows += part->rows;
		merged->nulls += part->nulls;
		merged->max_width = fmax(merged->max_width, part->max_width);
		merged->gathered_at = Min(merged->gathered_at, part->gathered_at);
		total_width += part->avg_width * (part->rows - part->nulls);
	}
	merged->avg_width = total_width / fmax(merged->rows - merged->nulls, 1);
	if (with_range)
		merge_range(&merge, merged);
	merge_counts(&merge, whole, merged);
	pfree(merge.parts);
	return merged;
}

const ColumnStats *
stats_merge_columns(const PartitionColumn *parts, int nparts)
{
	return stats_merge_columns_within(parts, nparts, NULL, true);
}

static void
free_key_value(HotKey *key, void *arg)
{
	pfree(DatumGetPointer(key->value));
}

HotKeys *
merge_create_hot_keys(const ValueType *type, int nparts)
{
	int capacity = (int) Min((int64) nparts * MAX_HOT_KEYS, MAX_MERGED_KEYS);
	HotKeys *hot = sketch_hotkeys_init(palloc(sketch_hotkeys_size(capacity)), capacity);

	hot->forget = type->by_value ? NULL : free_key_value;
	return hot;
}

/* A key that is hot in only some partitions gets their rows alone: its count is a lower bound. */
void
merge_add_hot_keys(HotKeys *hot, ValueType *type, const ColumnDistribution *part)
{
	for (int i = 0; i < part->nhot; i++)
	{
		uint64 hash = value_sketch_hash(type, part->hot_values[i]);
		HotKey *key = sketch_hotkeys_add(hot, hash, (int64) part->hot_counts[i]);

		if (key->value == 0)
			key->value = value_copy(type, part->hot_values[i]);
	}
}

static void
add_quantiles(DistributionMerge *state, const ColumnDistribution *part, double rows)
{
	int count = Min(part->nquantiles, state->points_per_part);

	for (int i = 0; i < count; i++)
	{
		Datum value = part->quantiles[i * (part->nquantiles - 1) / Max(count - 1, 1)];

		state->points[state->npoints++] = (WeightedPoint){value_copy(&state->merge->type, value),
		                                                  sketch_quantile_weight(i, count, rows)};
	}
}

static void
add_partitions(DistributionMerge *state)
{
	Merge *merge = state->merge;
	MemoryContext scratch = create_scratch();

	for (int i = 0; i < merge->nparts; i++)
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);
		const ColumnStats *stats = part_stats(merge, i);
		Piece *piece =
		    stats_read_piece(merge->parts[i].table, merge->parts[i].attnum, PIECE_DISTRIBUTION);
		ColumnDistribution *part =
		    piece != NULL ? stats_decode_distribution(piece, merge->layout) : NULL;

		MemoryContextSwitchTo(caller);
		if (part != NULL)
		{
			merge_add_hot_keys(state->hot, &merge->type, part);
			add_quantiles(state, part, stats->rows - stats->nulls);
		}
		MemoryContextReset(scratch);
	}
}

static void
merge_distributions(Merge *merge, ColumnDistribution *merged)
{
	int per_part = Max(MIN_POINTS_PER_PARTITION, MAX_MERGED_POINTS / merge->nparts);
	DistributionMerge state = {.merge = merge, .points_per_part = Min(per_part, MAX_QUANTILES)};

	state.hot = merge_create_hot_keys(&merge->type, merge->nparts);
	state.points = palloc(sizeof(WeightedPoint) * merge->nparts * state.points_per_part);
	add_partitions(&state);

	int nranked = sketch_hotkeys_rank(state.hot, MAX_HOT_KEYS);

	column_sketch_list_hot_keys(&merge->type, state.hot->keys, nranked, merged);
	if (state.npoints > 0)
	{
		Datum *quantiles = palloc(MAX_QUANTILES * sizeof(Datum));

		merged->nquantiles = Max(2, Min(state.npoints, MAX_QUANTILES));
		merged->quantiles = quantiles;
		value_sort_points(&merge->type, state.points, state.npoints);
		sketch_quantiles_pick(state.points, state.npoints, quantiles, merged->nquantiles);
	}
}

/* Returns the result as a Piece, from which each caller decodes its own copy. */
static void *
build_distribution(void *arg)
{
	Merge *merge = arg;
	ColumnDistribution merged = {0};
	MemoryContext scratch = create_scratch();
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	StringInfoData body;

	merge_distributions(merge, &merged);
	initStringInfo(&body);
	stats_encode_distribution(&body, &merged, merge->layout);
	MemoryContextSwitchTo(caller);

	Piece *piece = palloc0(offsetof(Piece, data) + body.len);

	piece->size = body.len;
	memcpy(piece->data, body.data, body.len);
	MemoryContextDelete(scratch);
	return piece;
}

const ColumnDistribution *
stats_merge_distributions(const PartitionColumn *parts, int nparts)
{
	Merge merge;

	if (!begin_merge(&merge, parts, nparts))
		return NULL;

	const Piece *piece = cached_merge(&merge, PIECE_DISTRIBUTION, build_distribution);

	pfree(merge.parts);
	return stats_decode_distribution(piece, merge.layout);
}
