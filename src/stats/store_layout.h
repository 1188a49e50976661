/* The rows of cbo.stored_stats, as both libraries know them. */
#ifndef CBO_STATS_STORE_LAYOUT_H
#define CBO_STATS_STORE_LAYOUT_H

#define STORE_NAME "stored_stats"
#define STORE_INDEX_NAME "stored_stats_key"

/*
 * All but the last make the key. An entry has the store's own OID, and the OID of the relation that
 * it is about as its chunk number, so that all entries are adjacent in the index.
 */
enum StoreColumn
{
	STORE_RELID = 1,
	STORE_KIND,
	STORE_ATTNUM,
	STORE_CHUNK,
	STORE_DATA,
	STORE_COLUMNS = STORE_DATA
};

#endif
