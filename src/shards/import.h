/* The coordinator's side of a gather on a shard that has pg_cbo. */
#ifndef CBO_SHARDS_IMPORT_H
#define CBO_SHARDS_IMPORT_H

#include "nodes/bitmapset.h"
#include "utils/relcache.h"

/* Can the current user have statistics gathered on the server of this foreign table? */
extern bool shard_can_export(Relation table);

/* Replaces all the table's stored statistics with the shard's for these columns. */
extern void shard_import(Relation table, const Bitmapset *attnums, int sample_rows);

#endif
