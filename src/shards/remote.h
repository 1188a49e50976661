/* Runs a query on a shard, through postgres_fdw. */
#ifndef CBO_SHARDS_REMOTE_H
#define CBO_SHARDS_REMOTE_H

#include "executor/tuptable.h"
#include "utils/relcache.h"

/* What postgres_fdw keeps in a ForeignScan's fdw_private, in every supported version. */
enum RemoteScanPart
{
	REMOTE_SQL,
	REMOTE_COLUMNS, /* for each column of the result, its place in the scan's row */
	REMOTE_FETCH_SIZE
};

typedef struct RemoteQuery RemoteQuery;

/* Is this server reached by postgres_fdw's code, whatever its wrapper is called? */
extern bool server_is_postgres(Oid server);

/* On the server of the foreign table, by the current user's mapping. An error cleans up. */
extern RemoteQuery *remote_begin(Relation table, const char *sql, const Oid *types, int ncolumns);

/* A deformed row that is valid until the next call, or NULL at the end. */
extern TupleTableSlot *remote_next(RemoteQuery *query);
extern void remote_end(RemoteQuery *query);

/* The names on the shard: the table's qualified and quoted, the column's bare. */
extern char *remote_table_name(Relation table);
extern char *remote_column_name(Relation table, AttrNumber attnum);

#endif
