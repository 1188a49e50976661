/* Merging partitions' statistics, beyond what stats.h declares. */
#ifndef CBO_STATS_MERGE_H
#define CBO_STATS_MERGE_H

#include "sketch/hll.h"
#include "stats/stats.h"

/* The union of the partitions' sketches. NULL if there are none, or one cannot be read. */
extern Hll *stats_merge_hlls(const PartitionColumn *parts, int nparts);

#endif
