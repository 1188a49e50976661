/*
 * Failures are kept in shared memory, which needs no write when a write may be what failed. When
 * there are too many, the oldest is forgotten, and its table merely tried sooner.
 */
#include "postgres.h"

#include <math.h>

#include "funcapi.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"
#include "utils/timestamp.h"

#include "shared_area.h"
#include "stats/access.h"
#include "updater/failures.h"
#include "updater/updater.h"

#define MAX_FAILURES 256
#define MAX_MESSAGE_BYTES 256

/* The wait doubles with each failure in a row, from two naps up to this. */
#define LONGEST_WAIT_S 3600.0

typedef struct Failure
{
	Oid database;
	Oid relid;
	int count; /* in a row */
	int sqlstate;
	TimestampTz failed_at;
	TimestampTz retry_at;
	char message[MAX_MESSAGE_BYTES];
} Failure;

typedef struct Failures
{
	LWLock lock;
	int count;
	Failure items[MAX_FAILURES];
} Failures;

PG_FUNCTION_INFO_V1(cbo_auto_analyze_errors);

static Failures *failures;

static void
initialize(void *area)
{
	shared_area_init_lock(&((Failures *) area)->lock);
}

static bool
lock(LWLockMode mode)
{
	if (failures == NULL)
		failures = shared_area("updater failures", sizeof(Failures), initialize);
	if (failures != NULL)
		LWLockAcquire(&failures->lock, mode);
	return failures != NULL;
}

static Failure *
find(Oid relid)
{
	for (int i = 0; i < failures->count; i++)
		if (failures->items[i].relid == relid && failures->items[i].database == MyDatabaseId)
			return &failures->items[i];
	return NULL;
}

static Failure *
add(Oid relid)
{
	Failure *entry = failures->items;

	if (failures->count < MAX_FAILURES)
		entry += failures->count++;
	else
		for (int i = 1; i < MAX_FAILURES; i++)
			if (failures->items[i].failed_at < entry->failed_at)
				entry = &failures->items[i];
	*entry = (Failure){.database = MyDatabaseId, .relid = relid};
	return entry;
}

void
failures_record(Oid relid, const ErrorData *error)
{
	const char *message = error->message != NULL ? error->message : "";
	int length = pg_mbcliplen(message, (int) strlen(message), MAX_MESSAGE_BYTES - 1);

	if (!lock(LW_EXCLUSIVE))
		return;

	Failure *failure = find(relid);

	if (failure == NULL)
		failure = add(relid);
	failure->count++;
	failure->sqlstate = error->sqlerrcode;
	failure->failed_at = GetCurrentTimestamp();
	failure->retry_at = TimestampTzPlusMilliseconds(
	    failure->failed_at,
	    (int64) (1000 * fmin(ldexp(cbo_auto_analyze_naptime, failure->count), LONGEST_WAIT_S)));
	strlcpy(failure->message, message, length + 1);
	LWLockRelease(&failures->lock);
}

void
failures_clear(Oid relid)
{
	if (!lock(LW_EXCLUSIVE))
		return;

	Failure *failure = find(relid);

	if (failure != NULL)
		*failure = failures->items[--failures->count];
	LWLockRelease(&failures->lock);
}

TimestampTz
failures_retry_at(Oid relid)
{
	if (!lock(LW_SHARED))
		return 0;

	const Failure *failure = find(relid);
	TimestampTz retry_at = failure != NULL ? failure->retry_at : 0;

	LWLockRelease(&failures->lock);
	return retry_at;
}

/* A message can quote any of the table's values. */
static bool
may_read_message(Oid relid)
{
	return pg_class_aclcheck(relid, GetUserId(), ACL_SELECT) == ACLCHECK_OK &&
	       check_enable_rls(relid, InvalidOid, true) != RLS_ENABLED;
}

static void
put_failure(const ReturnSetInfo *result, const Failure *failure)
{
	Datum values[] = {ObjectIdGetDatum(failure->relid),
	                  Int32GetDatum(failure->count),
	                  TimestampTzGetDatum(failure->failed_at),
	                  TimestampTzGetDatum(failure->retry_at),
	                  CStringGetTextDatum(unpack_sql_state(failure->sqlstate)),
	                  CStringGetTextDatum(failure->message)};
	bool nulls[lengthof(values)] = {false};

	nulls[lengthof(values) - 1] = !may_read_message(failure->relid);
	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

Datum
cbo_auto_analyze_errors(PG_FUNCTION_ARGS)
{
	Failures *copy = palloc(sizeof(Failures));

	InitMaterializedSRF(fcinfo, 0);
	if (!lock(LW_SHARED))
		return (Datum) 0;
	*copy = *failures;
	LWLockRelease(&failures->lock);
	for (const Failure *failure = copy->items; failure < copy->items + copy->count; failure++)
		if (failure->database == MyDatabaseId && get_rel_relkind(failure->relid) != '\0' &&
		    stats_may_maintain(failure->relid))
			put_failure((ReturnSetInfo *) fcinfo->resultinfo, failure);
	return (Datum) 0;
}
