/* The tables of a database that can have statistics. */
#ifndef CBO_STATS_TABLES_H
#define CBO_STATS_TABLES_H

#include "nodes/pg_list.h"

/* Is it the server's or pg_cbo's own? */
extern bool stats_is_internal(Oid relid);

/* Of the users' tables that the current role may maintain, those that hold rows, by OID. */
extern List *stats_maintainable_tables(void);
extern List *stats_maintainable_partitioned_tables(void);

/* Foreign tables that are partitions: the only ones that a plain ANALYZE reads, too. */
extern List *stats_maintainable_shards(void);

#endif
