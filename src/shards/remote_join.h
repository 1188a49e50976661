/* Has postgres_fdw price a join that it could push down as the shard would run it. */
#ifndef CBO_SHARDS_REMOTE_JOIN_H
#define CBO_SHARDS_REMOTE_JOIN_H

#include "nodes/pathnodes.h"

/* For a foreign table, before its paths are made. */
extern void price_remote_joins(RelOptInfo *rel);

#endif
