/* Proves that a filter rejects none of a partition's rows. */
#ifndef CBO_REWRITE_WHOLE_PARTITION_H
#define CBO_REWRITE_WHOLE_PARTITION_H

#include "nodes/pathnodes.h"
#include "utils/relcache.h"

/* True also of a table that has no filter. */
extern bool filter_keeps_whole_table(const RelOptInfo *rel, Relation table);

#endif
