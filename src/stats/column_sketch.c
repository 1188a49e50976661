/* Feeds a column's values to its sketches, and draws its statistics from them. */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "utils/memutils.h"

#include "sketch/hotkeys.h"
#include "sketch/mix.h"
#include "stats/column_state.h"
#include "stats/value_type.h"

/* Sixteen counters for each hot key keep its count near exact, and still fit a core's cache. */
#define MAX_KEY_CAPACITY (16 * MAX_HOT_KEYS)

/* Enough for MAX_HOT_KEYS of the widest values, or for every counter to have a short one. */
#define MAX_VALUE_BYTES ((Size) MAX_HOT_KEYS * MAX_KEPT_WIDTH)

/* Values are hashed this many at a time, so that their cache misses overlap. */
#define HASH_RUN 32

/*
 * Quantiles come from sorting a part of the sample: one row in 32 of the table, so that the sort
 * stays small beside the scan. The least gives ranks to about 1%, the most to about 0.4%.
 */
#define ROWS_PER_SORTED_VALUE 32
#define MIN_SORTED_VALUES 2500
#define MAX_SORTED_VALUES 16000

/* A count from sampled blocks is scaled up if it comes from about this many: an error of a third.
 */
#define LEAST_CLUSTERS_OF_HOT_KEY 10

SketchSizes
column_sketch_sizes(Size memory, int hll_precision, double max_rows, bool is_partial)
{
	SketchSizes sizes = {.hll_precision = hll_precision, .key_capacity = MAX_KEY_CAPACITY};

	while (sizes.hll_precision > HLL_MIN_PRECISION &&
	       sketch_hll_size(sizes.hll_precision) > memory / 2)
		sizes.hll_precision--;
	memory -= Min(memory, sketch_hll_size(sizes.hll_precision));
	if (is_partial)
	{
		sizes.recurrence_slots = MAX_KEY_CAPACITY;
		while (sizes.recurrence_slots > HOTKEYS_MIN_CAPACITY &&
		       sketch_recurrence_size(sizes.recurrence_slots) > memory / 3)
			sizes.recurrence_slots /= 2;
		memory -= Min(memory, sketch_recurrence_size(sizes.recurrence_slots));
	}
	while (sizes.key_capacity > HOTKEYS_MIN_CAPACITY &&
	       (sketch_hotkeys_size(sizes.key_capacity) > memory / 4 * 3 ||
	        sizes.key_capacity >= 2 * max_rows))
		sizes.key_capacity /= 2;
	memory -= Min(memory, sketch_hotkeys_size(sizes.key_capacity));
	sizes.value_bytes = Min(memory, MAX_VALUE_BYTES);
	return sizes;
}

Size
column_sketch_memory(const FormData_pg_attribute *attribute, SketchSizes sizes)
{
	return sizeof(ColumnSketch) + sketch_hll_size(sizes.hll_precision) +
	       sketch_recurrence_size(sizes.recurrence_slots) +
	       sketch_hotkeys_size(sizes.key_capacity) + (attribute->attbyval ? 0 : sizes.value_bytes);
}

static void
forget_value(HotKey *key, void *arg)
{
	ColumnSketch *sketch = arg;

	sketch->copied_bytes -= GetMemoryChunkSpace(DatumGetPointer(key->value));
	pfree(DatumGetPointer(key->value));
	key->value = 0;
}

ColumnSketch *
column_sketch_create(const FormData_pg_attribute *attribute, SketchSizes sizes)
{
	ColumnSketch *sketch = palloc0(sizeof(ColumnSketch));

	value_type_init(&sketch->type, attribute->atttypid, attribute->attcollation);
	sketch->context = CurrentMemoryContext;
	sketch->hll =
	    sketch_hll_init(palloc(sketch_hll_size(sizes.hll_precision)), sizes.hll_precision);
	sketch->hot =
	    sketch_hotkeys_init(palloc(sketch_hotkeys_size(sizes.key_capacity)), sizes.key_capacity);
	if (sizes.recurrence_slots > 0)
		sketch->recurrence = sketch_recurrence_init(
		    palloc(sketch_recurrence_size(sizes.recurrence_slots)), sizes.recurrence_slots);
	if (!sketch->type.by_value)
	{
		sketch->hot->forget = forget_value;
		sketch->hot->forget_arg = sketch;
	}
	sketch->count_to_copy = 2;
	sketch->max_copied_bytes = sizes.value_bytes;
	return sketch;
}

/* A key that has a counter is in the HyperLogLog already. */
static inline HotKey *
count_key(ColumnSketch *sketch, uint64 hash)
{
	HotKey *key = sketch_hotkeys_add(sketch->hot, hash, 1);

	if (key->count == 1)
		sketch_hll_add(sketch->hll, hash);
	return key;
}

static inline void
follow_recurrence(ColumnSketch *sketch, const uint64 *hashes, int count)
{
	for (int i = 0; sketch->recurrence != NULL && i < count; i++)
		sketch_recurrence_add(sketch->recurrence, hashes[i], sketch->cluster);
}

static void
add_integers(ColumnSketch *sketch, const Datum *values, int count)
{
	int length = sketch->type.length;
	HotKeys *hot = sketch->hot;
	uint64 hashes[HASH_RUN];

	if (!sketch->has_range)
		sketch->min = sketch->max = values[0];
	sketch->has_range = true;

	int64 min = value_as_integer(length, sketch->min);
	int64 max = value_as_integer(length, sketch->max);

	for (int start = 0; start < count; start += HASH_RUN)
	{
		int run = Min(HASH_RUN, count - start);

		for (int i = 0; i < run; i++)
		{
			int64 number = value_as_integer(length, values[start + i]);

			min = Min(min, number);
			max = Max(max, number);
			hashes[i] = sketch_mix(number);
			sketch_hotkeys_prefetch(hot, hashes[i]);
			sketch_hll_prefetch(sketch->hll, hashes[i]);
		}
		for (int i = 0; i < run; i++)
			count_key(sketch, hashes[i])->value = values[start + i];
		follow_recurrence(sketch, hashes, run);
	}
	sketch->min = (Datum) min;
	sketch->max = (Datum) max;
	sketch->total_width += (uint64) count * length;
	sketch->max_width = length;
}

static Datum
keep_copy(ColumnSketch *sketch, Datum value)
{
	MemoryContext caller = MemoryContextSwitchTo(sketch->context);

	value = value_copy(&sketch->type, value);
	MemoryContextSwitchTo(caller);
	return value;
}

static void
replace_bound(ColumnSketch *sketch, Datum *bound, Datum value)
{
	if (!sketch->type.by_value)
	{
		if (sketch->has_range)
			pfree(DatumGetPointer(*bound));
		value = keep_copy(sketch, value);
	}
	*bound = value;
}

void
column_sketch_extend_range(ColumnSketch *sketch, Datum value)
{
	if (!sketch->has_range)
	{
		replace_bound(sketch, &sketch->min, value);
		replace_bound(sketch, &sketch->max, value);
		sketch->has_range = true;
	}
	else if (value_compare(&sketch->type, value, sketch->max) > 0)
		replace_bound(sketch, &sketch->max, value);
	else if (value_compare(&sketch->type, value, sketch->min) < 0)
		replace_bound(sketch, &sketch->min, value);
}

/* When the copies outgrow their memory, only ever more frequent keys keep one. */
void
column_sketch_copy_key_value(ColumnSketch *sketch, HotKey *key, Datum value)
{
	key->value = keep_copy(sketch, value);
	sketch->copied_bytes += GetMemoryChunkSpace(DatumGetPointer(key->value));
	while (sketch->copied_bytes > sketch->max_copied_bytes)
	{
		sketch->count_to_copy += (sketch->count_to_copy + 1) / 2;
		for (int i = 0; i < sketch->hot->nkeys; i++)
			if (sketch->hot->keys[i].value != 0 &&
			    sketch->hot->keys[i].count < sketch->count_to_copy)
				forget_value(&sketch->hot->keys[i], sketch);
	}
}

static void
add_value(ColumnSketch *sketch, Datum value, uint64 hash)
{
	ValueType *type = &sketch->type;
	Size width = value_width(type->length, value);
	HotKey *key = count_key(sketch, hash);

	sketch->total_width += width;
	sketch->max_width = Max(sketch->max_width, width);

	/* A value seen before cannot extend the range, but a type's own hash may confuse values. */
	if (type->ordered && (key->count == 1 || type->class == VALUE_OTHER))
		column_sketch_extend_range(sketch, value);
	if (type->by_value)
		key->value = value;
	else if (key->value == 0 && key->count >= sketch->count_to_copy && width <= MAX_KEPT_WIDTH &&
	         type->hashable)
		column_sketch_copy_key_value(sketch, key, value);
}

/* Adds the leading values that are quick to hash, up to HASH_RUN, and returns how many. */
static int
add_plain_run(ColumnSketch *sketch, const Datum *values, int count)
{
	uint64 hashes[HASH_RUN];
	int run = 0;

	if (sketch->type.class == VALUE_OTHER)
		return 0;
	for (; run < Min(count, HASH_RUN) && !value_is_toasted(sketch->type.length, values[run]); run++)
	{
		hashes[run] = value_sketch_hash(&sketch->type, values[run]);
		sketch_hotkeys_prefetch(sketch->hot, hashes[run]);
		sketch_hll_prefetch(sketch->hll, hashes[run]);
	}
	for (int i = 0; i < run; i++)
		add_value(sketch, values[i], hashes[i]);
	follow_recurrence(sketch, hashes, run);
	return run;
}

/* A value that may be huge, or whose type may be slow or leave memory behind. */
static void
add_costly_value(ColumnSketch *sketch, Datum value)
{
	CHECK_FOR_INTERRUPTS();
	if (value_is_toasted(sketch->type.length, value))
		value = PointerGetDatum(PG_DETOAST_DATUM(value));

	uint64 hash = value_sketch_hash(&sketch->type, value);

	add_value(sketch, value, hash);
	follow_recurrence(sketch, &hash, 1);
}

void
column_sketch_add(ColumnSketch *sketch, const Datum *values, int count, uint32 cluster)
{
	sketch->cluster = cluster;
	sketch->nvalues += count;
	if (count > 0 && sketch->type.class == VALUE_INTEGER && sketch->type.by_value)
	{
		add_integers(sketch, values, count);
		return;
	}
	for (int done = 0; done < count;)
	{
		int run = add_plain_run(sketch, values + done, count - done);

		if (run == 0)
			add_costly_value(sketch, values[done++]);
		done += run;
		MemoryContextReset(CurrentMemoryContext);
	}
}

void
column_sketch_extrapolate(ColumnSketch *sketch, double fraction)
{
	double seen = sketch->hot->floor == 0 ? sketch->hot->nkeys : sketch_hll_count(sketch->hll);
	double clump = sketch_recurrence_clump(sketch->recurrence);

	sketch->unseen_values = seen * sketch_recurrence_unseen(sketch->recurrence, fraction);
	sketch->nvalues = (int64) rint((double) sketch->nvalues / fraction);
	sketch->total_width = (uint64) ((double) sketch->total_width / fraction);
	sketch_hotkeys_scale(sketch->hot, 1 / fraction, (int64) (LEAST_CLUSTERS_OF_HOT_KEY * clump));
}

/*
 * Counts the keys of a sample that is the whole table. NULL if it lacks some values. Where codes
 * that differ are keys that differ, those that come once are only added up.
 */
static HotKeys *
count_exactly(ColumnSketch *sketch, const SampleColumn *sample, int *singles)
{
	int32 *counts = palloc0(sample->ncodes * sizeof(int32));
	int least = sketch->type.class == VALUE_INTEGER || sketch->type.class == VALUE_BYTES ? 2 : 1;

	for (int row = 0; row < sample->nrows; row++)
		counts[sample->codes[row]]++;
	if (counts[SAMPLE_CODE_TOO_WIDE] > 0)
		return NULL;
	for (int code = SAMPLE_FIRST_CODE; code < sample->ncodes; code++)
		*singles += counts[code] < least;

	int capacity = Max(sample->ncodes - *singles, HOTKEYS_MIN_CAPACITY);
	HotKeys *hot = sketch_hotkeys_init(palloc(sketch_hotkeys_size(capacity)), capacity);

	for (int code = SAMPLE_FIRST_CODE; code < sample->ncodes; code++)
	{
		Datum value = sample->values[code];

		CHECK_FOR_INTERRUPTS();
		if (counts[code] >= least)
			sketch_hotkeys_add(hot, value_sketch_hash(&sketch->type, value), counts[code])->value =
			    value;
	}
	return hot;
}

void
column_sketch_list_hot_keys(ValueType *type, const HotKey *keys, int nkeys,
                            ColumnDistribution *distribution)
{
	Datum *values = palloc(nkeys * sizeof(Datum));
	double *counts = palloc(nkeys * sizeof(double));
	uint32 *hashes = palloc(nkeys * sizeof(uint32));
	int nhot = 0;

	for (int i = 0; i < nkeys; i++)
	{
		if (!type->by_value && keys[i].value == 0)
			continue;
		values[nhot] = keys[i].value;
		counts[nhot++] = (double) keys[i].count;
	}
	value_family_hashes(type, values, nhot, hashes);
	distribution->nhot = nhot;
	distribution->hot_values = values;
	distribution->hot_counts = counts;
	distribution->hot_hashes = hashes;
}

/* Lists the distinct values among the sample's first rows, each weighted by its rows. */
static int
collect_points(const SampleColumn *sample, int wanted, WeightedPoint *points)
{
	int npoints = 0;

	for (int row = 0; row < sample->nrows && wanted > 0; row++)
	{
		int point = sample->codes[row] - SAMPLE_FIRST_CODE;

		if (point < 0)
			continue;
		if (point == npoints)
			points[npoints++] = (WeightedPoint){.value = sample->values[sample->codes[row]]};
		points[point].weight++;
		wanted--;
	}
	return npoints;
}

static void
list_quantiles(ColumnSketch *sketch, const SampleColumn *sample, const ColumnStats *stats,
               ColumnDistribution *distribution)
{
	int wanted =
	    (int) Max(MIN_SORTED_VALUES, Min(stats->rows / ROWS_PER_SORTED_VALUE, MAX_SORTED_VALUES));
	WeightedPoint *points = palloc(Min(wanted, sample->ncodes) * sizeof(WeightedPoint));
	int npoints = collect_points(sample, wanted, points);
	Datum *quantiles = palloc(MAX_QUANTILES * sizeof(Datum));
	int nquantiles = stats->has_range ? 2 : 0;

	if (npoints > 0)
	{
		nquantiles = (int) Max(2, Min(sketch->nvalues, MAX_QUANTILES));
		value_sort_points(&sketch->type, points, npoints);
		sketch_quantiles_pick(points, npoints, quantiles, nquantiles);
	}
	if (stats->has_range)
	{
		quantiles[0] = stats->min;
		quantiles[nquantiles - 1] = stats->max;
	}
	distribution->nquantiles = nquantiles;
	distribution->quantiles = quantiles;
}

void
column_sketch_finish(ColumnSketch *sketch, double rows, const SampleColumn *sample,
                     ColumnStats *stats, ColumnDistribution *distribution)
{
	double nvalues = (double) sketch->nvalues;
	bool complete = sketch->hot->floor == 0 && sketch->count_to_copy == 2;
	int singles = 0;
	HotKeys *exact =
	    !complete && sample->nrows == rows ? count_exactly(sketch, sample, &singles) : NULL;
	HotKeys *hot = exact != NULL ? exact : sketch->hot;
	int nranked = sketch_hotkeys_rank(hot, MAX_HOT_KEYS);

	*stats = (ColumnStats){.rows = rows, .nulls = rows - nvalues, .ndv = hot->nkeys + singles};
	*distribution = (ColumnDistribution){0};
	if (nvalues == 0)
		return;
	if (hot->floor > 0)
		stats->ndv = fmin(
		    fmax(rint(sketch_hll_count(sketch->hll) + sketch->unseen_values), Max(hot->nkeys, 1)),
		    nvalues);
	stats->avg_width = (double) sketch->total_width / nvalues;
	stats->max_width = (double) sketch->max_width;
	stats->max_frequency =
	    fmax(nranked > 0 ? (double) hot->keys[0].count : 0, rint(nvalues / stats->ndv));
	stats->self_join_rows = sketch_hotkeys_self_join(hot, nvalues, stats->ndv);
	stats->has_range = sketch->has_range && !sketch->range_is_lost &&
	                   value_width(sketch->type.length, sketch->min) <= MAX_KEPT_WIDTH &&
	                   value_width(sketch->type.length, sketch->max) <= MAX_KEPT_WIDTH;
	stats->min = sketch->min;
	stats->max = sketch->max;
	if (sketch->type.hashable)
		column_sketch_list_hot_keys(&sketch->type, hot->keys, nranked, distribution);
	if (sketch->type.ordered)
		list_quantiles(sketch, sample, stats, distribution);
}

const Hll *
column_sketch_hll(const ColumnSketch *sketch)
{
	return sketch->hll;
}

double
column_sketch_total_width(const ColumnSketch *sketch)
{
	return (double) sketch->total_width;
}
