/* Merges a column's sketches with those of other rows: serialized ones, or finished statistics. */
#include "postgres.h"

#include <math.h>

#include "utils/datum.h"

#include "stats/column_state.h"

/* What two sketches of a column add up, or take the greater of. */
typedef struct SketchTotals
{
	int64 nvalues;
	uint64 total_width;
	uint64 max_width;
	double unseen_values;
	int64 count_to_copy;
	int64 floor;
	int64 nkeys;
	uint32 recurrence_slots;
	uint16 has_range;
	uint16 range_is_lost;
} SketchTotals;

static void
merge_totals(ColumnSketch *sketch, const SketchTotals *other)
{
	sketch->nvalues += other->nvalues;
	sketch->total_width += other->total_width;
	sketch->max_width = Max(sketch->max_width, other->max_width);
	sketch->unseen_values += other->unseen_values;
	sketch->count_to_copy = Max(sketch->count_to_copy, other->count_to_copy);
	sketch->range_is_lost |= other->range_is_lost != 0;
	sketch_hotkeys_begin_merge(sketch->hot, other->floor);
}

static void
merge_key(ColumnSketch *sketch, const HotKey *other, int64 other_floor)
{
	HotKey *key = sketch_hotkeys_merge_key(sketch->hot, other, other_floor);

	if (sketch->type.by_value)
		key->value = other->value;
	else if (key->value == 0 && other->value != 0)
		column_sketch_copy_key_value(sketch, key, other->value);
	else if (key->value == 0 && key->count >= 2)
		sketch->count_to_copy = Max(sketch->count_to_copy, 3); /* no longer has every value */
}

/* A value passed by reference must be plain, and follows its size. */
static void
put_value(const ColumnSketch *sketch, ByteSink *sink, Datum value)
{
	Datum word = value;

	if (!sketch->type.by_value && value != 0)
		word = datumGetSize(value, false, sketch->type.length);
	SINK_PUT(sink, word);
	if (!sketch->type.by_value && value != 0)
		byte_sink_write(sink, DatumGetPointer(value), word);
}

static Datum
get_value(const ColumnSketch *sketch, ByteSource *source)
{
	Datum word;

	SOURCE_GET(source, word);
	if (sketch->type.by_value || word == 0)
		return word;

	char *bytes = palloc(word);

	byte_source_read(source, bytes, word);
	return PointerGetDatum(bytes);
}

void
column_sketch_serialize(const ColumnSketch *sketch, ByteSink *sink)
{
	SketchTotals totals = {.nvalues = sketch->nvalues,
	                       .total_width = sketch->total_width,
	                       .max_width = sketch->max_width,
	                       .unseen_values = sketch->unseen_values,
	                       .count_to_copy = sketch->count_to_copy,
	                       .floor = sketch->hot->floor,
	                       .nkeys = sketch->hot->nkeys,
	                       .recurrence_slots =
	                           sketch->recurrence != NULL ? sketch->recurrence->nslots : 0,
	                       .has_range = sketch->has_range,
	                       .range_is_lost = sketch->range_is_lost};
	uint32 hll_size = (uint32) sketch_hll_encoded_size(sketch->hll);
	uint8 *hll = palloc(hll_size);

	SINK_PUT(sink, totals);
	sketch_hll_encode(sketch->hll, hll);
	SINK_PUT(sink, hll_size);
	byte_sink_write(sink, hll, hll_size);
	pfree(hll);
	if (sketch->recurrence != NULL)
		byte_sink_write(sink, sketch->recurrence, sketch_recurrence_size(totals.recurrence_slots));
	for (int bound = 0; sketch->has_range && bound < 2; bound++)
		put_value(sketch, sink, bound == 0 ? sketch->min : sketch->max);
	for (int i = 0; i < totals.nkeys; i++)
	{
		byte_sink_write(sink, &sketch->hot->keys[i], offsetof(HotKey, value));
		put_value(sketch, sink, sketch->hot->keys[i].value);
	}
}

static void *
get_bytes(ByteSource *source, Size size)
{
	void *bytes = palloc(size);

	byte_source_read(source, bytes, size);
	return bytes;
}

void
column_sketch_merge_serialized(ColumnSketch *sketch, ByteSource *source)
{
	SketchTotals totals;
	uint32 hll_size;

	SOURCE_GET(source, totals);
	SOURCE_GET(source, hll_size);

	uint8 *hll = get_bytes(source, hll_size);

	byte_source_require(sketch_hll_validate(hll, hll_size) == NULL);
	sketch_hll_merge_encoded(sketch->hll, hll, hll_size);
	merge_totals(sketch, &totals);
	if (totals.recurrence_slots > 0)
	{
		Recurrence *other = get_bytes(source, sketch_recurrence_size(totals.recurrence_slots));

		byte_source_require(other->nslots == totals.recurrence_slots);
		if (sketch->recurrence != NULL)
			sketch_recurrence_merge(sketch->recurrence, other);
	}
	for (int bound = 0; totals.has_range && bound < 2; bound++)
		column_sketch_extend_range(sketch, get_value(sketch, source));
	for (int i = 0; i < totals.nkeys; i++)
	{
		HotKey key;

		byte_source_read(source, &key, offsetof(HotKey, value));
		key.value = get_value(sketch, source);
		merge_key(sketch, &key, totals.floor);
	}
}

/* Finished statistics no longer say how often an unlisted key came. This is the likely most. */
static int64
floor_of_unlisted_keys(const ColumnStats *stats, const ColumnDistribution *distribution)
{
	double rows = stats->rows - stats->nulls;

	for (int i = 0; i < distribution->nhot; i++)
		rows -= distribution->hot_counts[i];
	if (rows <= 0)
		return 0;
	if (distribution->nhot == MAX_HOT_KEYS)
		return (int64) distribution->hot_counts[MAX_HOT_KEYS - 1];
	return (int64) ceil(rows / fmax(stats->ndv - distribution->nhot, 1));
}

void
column_sketch_merge_stats(ColumnSketch *sketch, const ColumnStats *stats,
                          const ColumnDistribution *distribution, const Hll *hll,
                          bool was_extrapolated)
{
	double nvalues = stats->rows - stats->nulls;
	SketchTotals totals = {.nvalues = (int64) nvalues,
	                       .total_width = (uint64) rint(nvalues * stats->avg_width),
	                       .max_width = (uint64) stats->max_width,
	                       .unseen_values =
	                           was_extrapolated ? fmax(stats->ndv - sketch_hll_count(hll), 0) : 0,
	                       .floor = floor_of_unlisted_keys(stats, distribution),
	                       .range_is_lost = nvalues > 0 && !stats->has_range};

	sketch_hll_merge(sketch->hll, hll);
	merge_totals(sketch, &totals);
	for (int bound = 0; stats->has_range && bound < 2; bound++)
		column_sketch_extend_range(sketch, bound == 0 ? stats->min : stats->max);
	for (int i = 0; i < distribution->nhot; i++)
	{
		HotKey key = {.hash = value_sketch_hash(&sketch->type, distribution->hot_values[i]),
		              .count = (int64) distribution->hot_counts[i],
		              .value = distribution->hot_values[i]};

		merge_key(sketch, &key, totals.floor);
	}
}
