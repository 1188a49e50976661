/* Everything that a gather learns about one column. */
#ifndef CBO_STATS_COLUMN_SKETCH_H
#define CBO_STATS_COLUMN_SKETCH_H

#include "sketch/hll.h"
#include "sketch/hotkeys.h"
#include "stats/stats.h"
#include "stats/value_type.h"

#define MAX_HOT_KEYS 1024
#define MAX_QUANTILES 101

typedef struct ColumnSketch ColumnSketch;

/* How a column's share of memory is spent. */
typedef struct SketchSizes
{
	int hll_precision;
	int key_capacity;
	Size value_bytes;     /* for copies of the keys that may turn out hot */
	int recurrence_slots; /* 0 if every row is read */
} SketchSizes;

extern SketchSizes column_sketch_sizes(Size memory, int hll_precision, double max_rows,
                                       bool is_partial);
extern Size column_sketch_memory(const FormData_pg_attribute *attribute, SketchSizes sizes);
extern ColumnSketch *column_sketch_create(const FormData_pg_attribute *attribute,
                                          SketchSizes sizes);

/* Adds values, none of them null. Resets the current memory context as it goes. */
extern void column_sketch_add(ColumnSketch *sketch, const Datum *values, int count, uint32 cluster);

/* Scales up from a random fraction of the clusters to all of them. */
extern void column_sketch_extrapolate(ColumnSketch *sketch, double fraction);

/* These merge in other rows of the same column, and leave garbage in the current memory context. */
extern void column_sketch_serialize(const ColumnSketch *sketch, ByteSink *sink);
extern void column_sketch_merge_serialized(ColumnSketch *sketch, ByteSource *source);
extern void column_sketch_merge_stats(ColumnSketch *sketch, const ColumnStats *stats,
                                      const ColumnDistribution *distribution, const Hll *hll,
                                      bool was_extrapolated);

/* Concludes from the whole table's rows and from the column's sample. Values are not copied. */
extern void column_sketch_finish(ColumnSketch *sketch, double rows, const SampleColumn *sample,
                                 ColumnStats *stats, ColumnDistribution *distribution);

/* Makes a distribution's hot keys of those ranked keys that have a value. */
extern void column_sketch_list_hot_keys(ValueType *type, const HotKey *keys, int nkeys,
                                        ColumnDistribution *distribution);

extern const Hll *column_sketch_hll(const ColumnSketch *sketch);
extern double column_sketch_total_width(const ColumnSketch *sketch);

#endif
