/* Proves that a filter rejects none of a partition's rows. */
#ifndef CBO_REWRITE_WHOLE_PARTITION_H
#define CBO_REWRITE_WHOLE_PARTITION_H

#include "nodes/pathnodes.h"
#include "utils/relcache.h"

/*
 * True also of a table that has no filter. A snapshot older than a partition's constraint can see
 * rows that were deleted to make it hold. So the proof is good only for one that sees as finished
 * the transactions that are added, as OIDs, to the writers.
 */
extern bool filter_keeps_whole_table(const RelOptInfo *rel, Relation table, List **writers);

#endif
