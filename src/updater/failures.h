/* The tables that the updater failed to gather, and when it will try them again. */
#ifndef CBO_UPDATER_FAILURES_H
#define CBO_UPDATER_FAILURES_H

#include "datatype/timestamp.h"

/* These concern tables of the current database. */
extern void failures_record(Oid relid, const ErrorData *error);
extern void failures_clear(Oid relid);

/* 0 unless the last attempt failed. */
extern TimestampTz failures_retry_at(Oid relid);

#endif
