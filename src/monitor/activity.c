/*
 * Counts, for each database, what pg_cbo planned and what it left to PostgreSQL.
 *
 * Counters are atomics, in several copies so that sessions seldom share a cache line. The lock
 * guards only which database has which slot, and the texts of the reasons.
 */
#include "postgres.h"

#include "access/xact.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "port/atomics.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "monitor/activity.h"
#include "monitor/missing_stats.h"
#include "settings.h"
#include "shared_area.h"
#include "statement/planning.h"

PG_FUNCTION_INFO_V1(cbo_activity);
PG_FUNCTION_INFO_V1(cbo_reset_activity);

#define MAX_DATABASES 256
#define STRIPES 8
#define STRIPE_BYTES 64

/* Several times as many as the planner has. Any further ones count only in the total. */
#define MAX_REASONS 24
#define MAX_REASON_BYTES 96

/* In the order of the view's columns. */
typedef enum Counter
{
	COUNTER_STATEMENTS,
	COUNTER_HINTED,
	COUNTER_FALLBACKS,
	COUNTER_OVERRUNS,
	COUNTER_REEXECUTIONS,
	COUNTER_TIMED,
	COUNTER_MICROSECONDS,
	COUNTER_COUNT
} Counter;

typedef union Stripe
{
	pg_atomic_uint64 counters[COUNTER_COUNT];
	char padding[STRIPE_BYTES];
} Stripe;

typedef struct DatabaseCounts
{
	Stripe stripes[STRIPES];
	pg_atomic_uint64 by_reason[MAX_REASONS];
} DatabaseCounts;

typedef struct Activity
{
	DatabaseCounts counts[MAX_DATABASES]; /* first, where it is aligned to a cache line */
	LWLock lock;
	Oid databases[MAX_DATABASES];
	TimestampTz since[MAX_DATABASES];
	int nreasons;
	char reasons[MAX_REASONS][MAX_REASON_BYTES];
} Activity;

static bool has_attached;
static Activity *activity;
static int my_slot = -1;
static Stripe *my_stripe;

static void
zero_counts(DatabaseCounts *counts, void (*write)(volatile pg_atomic_uint64 *, uint64))
{
	for (int stripe = 0; stripe < STRIPES; stripe++)
		for (int counter = 0; counter < COUNTER_COUNT; counter++)
			write(&counts->stripes[stripe].counters[counter], 0);
	for (int reason = 0; reason < MAX_REASONS; reason++)
		write(&counts->by_reason[reason], 0);
}

static void
initialize_activity(void *area)
{
	Activity *fresh = area;

	shared_area_init_lock(&fresh->lock);
	for (int slot = 0; slot < MAX_DATABASES; slot++)
		zero_counts(&fresh->counts[slot], pg_atomic_init_u64);
}

static void
restart_slot(int slot)
{
	zero_counts(&activity->counts[slot], pg_atomic_write_u64);
	activity->since[slot] = GetCurrentStatementStartTimestamp();
	missing_stats_forget(slot);
}

static int
slot_of(Oid database)
{
	for (int slot = 0; slot < MAX_DATABASES; slot++)
		if (activity->databases[slot] == database)
			return slot;
	return -1;
}

/* This database's slot. If it has none it takes that of "heir_of", which is 0 for a free one. */
static int
claim_slot(Oid heir_of)
{
	LWLockAcquire(&activity->lock, LW_EXCLUSIVE);

	int slot = slot_of(MyDatabaseId);

	if (slot < 0 && (slot = slot_of(heir_of)) >= 0)
	{
		activity->databases[slot] = MyDatabaseId;
		restart_slot(slot);
	}
	LWLockRelease(&activity->lock);
	return slot;
}

static bool
database_exists(Oid database)
{
	return SearchSysCacheExists1(DATABASEOID, ObjectIdGetDatum(database));
}

static pg_noinline void
attach(void)
{
	has_attached = true;
	activity = shared_area("activity", sizeof(Activity), initialize_activity);
	if (activity == NULL)
		return;
	missing_stats_attach();
	my_slot = claim_slot(InvalidOid);
	for (int slot = 0; slot < MAX_DATABASES && my_slot < 0; slot++)
	{
		Oid owner = activity->databases[slot];

		if (!database_exists(owner))
			my_slot = claim_slot(owner);
	}
	if (my_slot >= 0)
		my_stripe = &activity->counts[my_slot].stripes[MyProcPid % STRIPES];
}

int
monitor_database_slot(void)
{
	if (unlikely(!has_attached))
		attach();
	return my_slot;
}

static inline void
count(Counter counter, int64 amount)
{
	pg_atomic_fetch_add_u64(&my_stripe->counters[counter], amount);
}

static void
count_reason(const char *reason)
{
	int known = 0;

	LWLockAcquire(&activity->lock, LW_EXCLUSIVE);
	while (known < activity->nreasons &&
	       strncmp(activity->reasons[known], reason, MAX_REASON_BYTES - 1) != 0)
		known++;
	if (known == activity->nreasons && known < MAX_REASONS)
		strlcpy(activity->reasons[activity->nreasons++], reason, MAX_REASON_BYTES);
	LWLockRelease(&activity->lock);
	if (known < MAX_REASONS)
		pg_atomic_fetch_add_u64(&activity->counts[my_slot].by_reason[known], 1);
}

void
monitor_begin_statement(StatementTally *tally, const Query *query)
{
	/* A statement on one table is planned in microseconds, of which the clock would take a share.
	 */
	tally->is_timed = query->hasSubLinks || query->cteList != NIL || list_length(query->rtable) > 1;
	if (tally->is_timed)
		INSTR_TIME_SET_CURRENT(tally->started);
}

/* Returns milliseconds. */
static double
count_time_since(instr_time started)
{
	instr_time elapsed;

	INSTR_TIME_SET_CURRENT(elapsed);
	INSTR_TIME_SUBTRACT(elapsed, started);
	count(COUNTER_TIMED, 1);
	count(COUNTER_MICROSECONDS, (int64) INSTR_TIME_GET_MICROSEC(elapsed));
	return INSTR_TIME_GET_MILLISEC(elapsed);
}

void
monitor_end_statement(const StatementTally *tally)
{
	ListCell *cell;

	if (monitor_database_slot() < 0)
		return;
	count(COUNTER_STATEMENTS, 1);
	if ((tally->is_timed && count_time_since(tally->started) > cbo_planning_budget) ||
	    tally->is_over_budget)
		count(COUNTER_OVERRUNS, 1);
	if (tally->fallback_reasons != NIL)
		count(COUNTER_FALLBACKS, 1);
	foreach (cell, tally->fallback_reasons)
		count_reason(strVal(lfirst(cell)));
}

void
monitor_count_fallback(const char *reason)
{
	Planning *planning = current_planning();
	MemoryContext caller = MemoryContextSwitchTo(planning->context);

	planning->tally.fallback_reasons =
	    list_append_unique(planning->tally.fallback_reasons, makeString(pstrdup(reason)));
	MemoryContextSwitchTo(caller);
}

void
monitor_count_hinted(const char *aside_reason)
{
	if (monitor_database_slot() < 0)
		return;
	count(COUNTER_HINTED, 1);
	if (aside_reason == NULL)
		return;
	count(COUNTER_STATEMENTS, 1);
	count(COUNTER_FALLBACKS, 1);
	count_reason(aside_reason);
}

void
monitor_count_reexecution(void)
{
	if (monitor_database_slot() >= 0)
		count(COUNTER_REEXECUTIONS, 1);
}

static int64
total_of(DatabaseCounts *counts, Counter counter)
{
	uint64 total = 0;

	for (int stripe = 0; stripe < STRIPES; stripe++)
		total += pg_atomic_read_u64(&counts->stripes[stripe].counters[counter]);
	return (int64) total;
}

static Datum
reasons_as_json(DatabaseCounts *counts)
{
	StringInfoData json;

	initStringInfo(&json);
	appendStringInfoChar(&json, '{');
	for (int reason = 0; reason < activity->nreasons; reason++)
	{
		uint64 times = pg_atomic_read_u64(&counts->by_reason[reason]);

		if (times == 0)
			continue;
		if (json.len > 1)
			appendStringInfoChar(&json, ',');
		escape_json(&json, activity->reasons[reason]);
		appendStringInfo(&json, ":" UINT64_FORMAT, times);
	}
	appendStringInfoChar(&json, '}');
	return CStringGetTextDatum(json.data);
}

static void
return_slot(const ReturnSetInfo *result, int slot)
{
	Datum values[3 + COUNTER_COUNT];
	bool nulls[lengthof(values)] = {false};

	LWLockAcquire(&activity->lock, LW_SHARED);
	values[0] = ObjectIdGetDatum(activity->databases[slot]);
	values[1] = TimestampTzGetDatum(activity->since[slot]);
	values[2] = reasons_as_json(&activity->counts[slot]);
	for (Counter counter = 0; counter < COUNTER_COUNT; counter++)
		values[3 + counter] = Int64GetDatum(total_of(&activity->counts[slot], counter));
	LWLockRelease(&activity->lock);
	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

Datum
cbo_activity(PG_FUNCTION_ARGS)
{
	InitMaterializedSRF(fcinfo, 0);
	if (monitor_database_slot() < 0)
		ereport(WARNING, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
		        errmsg("pg_cbo is not counting in this database"),
		        activity == NULL ? errdetail("The server has no shared memory segment to spare.")
		                         : errdetail("It counts in %d databases at most.", MAX_DATABASES));
	for (int slot = 0; activity != NULL && slot < MAX_DATABASES; slot++)
		if (OidIsValid(activity->databases[slot]))
			return_slot((ReturnSetInfo *) fcinfo->resultinfo, slot);
	return (Datum) 0;
}

Datum
cbo_reset_activity(PG_FUNCTION_ARGS)
{
	if (monitor_database_slot() >= 0)
	{
		LWLockAcquire(&activity->lock, LW_EXCLUSIVE);
		restart_slot(my_slot);
		LWLockRelease(&activity->lock);
	}
	PG_RETURN_VOID();
}
