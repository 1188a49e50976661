/* Counts, for all sessions, how often each view has served. Lost when the server restarts. */
#ifndef CBO_MATVIEW_USAGE_H
#define CBO_MATVIEW_USAGE_H

#include "datatype/timestamp.h"

typedef struct ViewUsage
{
	Oid database;
	Oid view;
	int64 uses;
	int64 misses; /* of a query that it matched, while it could not be used */
	TimestampTz last_used;
} ViewUsage;

extern void usage_count(Oid view, bool was_used);
extern ViewUsage usage_of(Oid view);

#endif
