/* Who may gather, and who may see what was gathered. */
#ifndef CBO_STATS_ACCESS_H
#define CBO_STATS_ACCESS_H

#include "access/attnum.h"

/* As for ANALYZE: the table's owner, the database's, or from 17 on a role with MAINTAIN. */
extern bool stats_may_maintain(Oid relid);

/* May the current role read the column, in every row? */
extern bool stats_may_read_column(Oid relid, AttrNumber attnum);

/* Raises an error unless this is a kind of relation that can have statistics. */
extern void stats_require_table(Oid relid);

/* The number of one of the table's own columns; raises an error if there is none. */
extern AttrNumber stats_require_column(Oid relid, const char *name);

#endif
