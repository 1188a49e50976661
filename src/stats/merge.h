/* Merging partitions' statistics, beyond what stats.h declares. */
#ifndef CBO_STATS_MERGE_H
#define CBO_STATS_MERGE_H

#include "sketch/hll.h"
#include "sketch/hotkeys.h"
#include "stats/stats.h"
#include "stats/value_type.h"

/* Of one column, over some partitions. */
typedef struct DistinctCounts
{
	double merged;
	double sum; /* of each partition's own count */
} DistinctCounts;

/* Like stats_merge_columns(), but reads no sketch: infers from the counts of the whole table. */
extern const ColumnStats *stats_merge_columns_within(const PartitionColumn *parts, int nparts,
                                                     const DistinctCounts *whole);

/* The distinct values of the partitions, given the union of their sketches. */
extern double merge_count_distinct(const Hll *merged, const PartitionColumn *parts, int nparts);

/* Sums the counts of so many partitions' hot keys. Values are copied. */
extern HotKeys *merge_create_hot_keys(const ValueType *type, int nparts);
extern void merge_add_hot_keys(HotKeys *hot, ValueType *type, const ColumnDistribution *part);

/* The union of the partitions' sketches. NULL if there are none, or one cannot be read. */
extern Hll *stats_merge_hlls(const PartitionColumn *parts, int nparts);

#endif
