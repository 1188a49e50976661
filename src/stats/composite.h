/* ALTER TYPE can change what a stored composite value means, while its type keeps its OID. */
#ifndef CBO_STATS_COMPOSITE_H
#define CBO_STATS_COMPOSITE_H

#include "catalog/pg_attribute.h"
#include "nodes/pg_list.h"

/* The relation OIDs of the composite types in a value, also within arrays, domains and ranges. */
extern List *composites_in(Oid type);

/* The column's typmod, mixed with the fields of those composites if there are any. */
extern int32 typmod_with_composites(const FormData_pg_attribute *column);

#endif
