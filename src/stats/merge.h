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

/*
 * Like stats_merge_columns(), but given the counts of the whole table it infers from them and reads
 * no sketch. Merging ranges runs the type's comparison on values, so it takes the right to read
 * them.
 */
extern const ColumnStats *stats_merge_columns_within(const PartitionColumn *parts, int nparts,
                                                     const DistinctCounts *whole, bool with_range);

/* The distinct values of the partitions, given the union of their sketches. */
extern double merge_count_distinct(const Hll *merged, const PartitionColumn *parts, int nparts);

/* Sums the counts of so many partitions' hot keys. Values are copied. */
extern HotKeys *merge_create_hot_keys(const ValueType *type, int nparts);
extern void merge_add_hot_keys(HotKeys *hot, ValueType *type, const ColumnDistribution *part);

/* The union of the partitions' sketches. NULL if there are none, or one cannot be read. */
extern Hll *stats_merge_hlls(const PartitionColumn *parts, int nparts);

#endif
