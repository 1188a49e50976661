/* Gathers a foreign table's statistics. */
#ifndef CBO_SHARDS_GATHER_H
#define CBO_SHARDS_GATHER_H

#include "nodes/bitmapset.h"
#include "utils/relcache.h"

/* Like stats_gather(). Warns, and returns false, if the table's wrapper offers no way. */
extern bool foreign_gather(Relation table, const Bitmapset *attnums);

#endif
