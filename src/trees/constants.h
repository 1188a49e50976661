/* Constants for the queries that pg_cbo builds. */
#ifndef CBO_TREES_CONSTANTS_H
#define CBO_TREES_CONSTANTS_H

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"

static inline Node *
make_bigint(int64 value)
{
	return (Node *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64), Int64GetDatum(value), false,
	                          FLOAT8PASSBYVAL);
}

#endif
