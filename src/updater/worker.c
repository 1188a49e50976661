/* One visit to a database: finds the work, and does each table in a transaction of its own. */
#include "postgres.h"

#include "access/relation.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/interrupt.h"
#include "storage/lmgr.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "certificate/refresh.h"
#include "stats/access.h"
#include "stats/block_scan.h"
#include "stats/freshness.h"
#include "stats/gather.h"
#include "stats/progress.h"
#include "stats/rollup.h"
#include "stats/tables.h"
#include "updater/choices.h"
#include "updater/control.h"
#include "updater/failures.h"
#include "updater/manners.h"
#include "updater/queue.h"
#include "updater/updater.h"

/* A turn lasts one nap, but at least this many times as long as finding the work did. */
#define TURN_PER_SURVEY 10

/* Lives in TopMemoryContext, as the process ends with the visit. */
typedef struct Visit
{
	bool is_needed;
	List *candidates;
	List *partitioned_tables;
	int surveyed;
	Job *jobs;
	int njobs;
	Oid relid; /* the table at hand, to which an error is put down */
} Visit;

PGDLLEXPORT void cbo_updater_main(Datum database);

/* Has room for a verb and two quoted names. */
static char activity[6 * NAMEDATALEN];

static void
name_activity(void *arg)
{
	errcontext("pg_cbo's updater, %s", (const char *) arg);
}

static void
show_activity(const char *verb, Oid relid)
{
	char *name = get_rel_name(relid);

	snprintf(activity, sizeof(activity), "%s %s", verb,
	         name != NULL
	             ? quote_qualified_identifier(get_namespace_name(get_rel_namespace(relid)), name)
	             : "a dropped table");
	pgstat_report_activity(STATE_RUNNING, activity);
}

static void
recover(Visit *visit)
{
	HOLD_INTERRUPTS();
	MemoryContextSwitchTo(TopMemoryContext);
	manners_watch(NULL);

	ErrorData *error = CopyErrorData();
	bool gave_way = manners_gave_way(error);

	if (!gave_way)
		EmitErrorReport();
	AbortOutOfAnyTransaction();
	FlushErrorState();
	RESUME_INTERRUPTS();
	if (gave_way)
		ereport(DEBUG1, (errmsg_internal("pg_cbo's updater gives way: %s", error->message)));
	else if (OidIsValid(visit->relid))
		failures_record(visit->relid, error);
	FreeErrorData(error);
}

/* Runs a step in a transaction, and returns whether that was committed. */
static bool
attempt(void (*step)(Visit *visit), Visit *visit)
{
	ErrorContextCallback context = {error_context_stack, name_activity, activity};
	volatile bool committed = false;

	PG_TRY();
	{
		error_context_stack = &context;
		SetCurrentStatementStartTimestamp();
		StartTransactionCommand();
		step(visit);
		CommitTransactionCommand();
		committed = true;
	}
	PG_CATCH();
	{
		recover(visit);
	}
	PG_END_TRY();
	MemoryContextSwitchTo(TopMemoryContext);
	return committed;
}

static void
list_tables(Visit *visit)
{
	strlcpy(activity, "looking for stale statistics", sizeof(activity));
	pgstat_report_activity(STATE_RUNNING, activity);
	visit->is_needed = cbo_auto_analyze != AUTO_ANALYZE_NONE && stats_available();
	if (!visit->is_needed)
		return;
	MemoryContextSwitchTo(TopMemoryContext);
	visit->candidates = queue_candidates();
	visit->partitioned_tables = stats_maintainable_partitioned_tables();
	visit->jobs = palloc(list_length(visit->candidates) * sizeof(Job));
}

static bool
is_backed_off(Oid relid)
{
	return failures_retry_at(relid) > GetCurrentTimestamp();
}

/* After an error it goes on with the next table. */
static void
survey(Visit *visit)
{
	MemoryContextSwitchTo(
	    AllocSetContextCreate(CurrentMemoryContext, "pg_cbo job", ALLOCSET_DEFAULT_SIZES));
	while (visit->surveyed < list_length(visit->candidates))
	{
		visit->relid = list_nth_oid(visit->candidates, visit->surveyed++);
		manners_pause();
		if (is_backed_off(visit->relid))
			continue;

		Job job = queue_job_of(visit->relid);

		if (job.reason != NULL)
			visit->jobs[visit->njobs++] = job;
		else
			failures_clear(visit->relid);
		MemoryContextReset(CurrentMemoryContext);
	}
	visit->relid = InvalidOid;
}

static void
refresh(Relation table)
{
	bool was_gathered = freshness_refresh(table, cbo_auto_analyze == AUTO_ANALYZE_ALL);

	if (was_gathered ? block_scan_would_sample(table)
	                 : !queue_wants_certificate(RelationGetRelid(table)))
		return;
	progress_begin_table(RelationGetRelid(table));
	progress_set_phase(PHASE_CERTIFYING);
	certificate_refresh(table, manners_pause);
}

/* A table that vacuum or DDL is at waits for the next visit. */
static void
update_table(Visit *visit)
{
	if (!stats_available() || !ConditionalLockRelationOid(visit->relid, ShareUpdateExclusiveLock))
		return;

	Relation table = try_relation_open(visit->relid, NoLock);

	if (table == NULL)
		return;
	if (choices_allow(visit->relid))
	{
		show_activity("updating", visit->relid);
		manners_watch(table);
		stats_store_wait(visit->relid);
		PushActiveSnapshot(GetTransactionSnapshot());

		OwnerScope scope = stats_become_owner(table);

		refresh(table);
		stats_leave_owner(scope);
		PopActiveSnapshot();
		manners_watch(NULL);
	}
	relation_close(table, NoLock);
}

static void
renew_rollup(Visit *visit)
{
	if (!stats_available() || !choices_allow(visit->relid))
		return;
	PushActiveSnapshot(GetTransactionSnapshot());
	stats_rollups_renew(list_make1_oid(visit->relid));
	PopActiveSnapshot();
}

static void
attempt_table(void (*step)(Visit *visit), Visit *visit, Oid relid)
{
	visit->relid = relid;
	if (cbo_auto_analyze != AUTO_ANALYZE_NONE && !is_backed_off(relid) && attempt(step, visit))
		failures_clear(relid);
	pgstat_report_stat(false);
}

/* Returns whether all the jobs had their attempt before the end of the turn. */
static bool
do_jobs(Visit *visit, int64 turn_ms)
{
	TimestampTz end = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), turn_ms);
	int done = 0;
	ListCell *cell;

	queue_sort(visit->jobs, visit->njobs);
	for (; done < visit->njobs && GetCurrentTimestamp() < end; done++)
	{
		progress_count_tables(done, visit->njobs);
		attempt_table(update_table, visit, visit->jobs[done].relid);
	}
	foreach (cell, visit->partitioned_tables)
		attempt_table(renew_rollup, visit, lfirst_oid(cell));
	progress_count_tables(0, 0);
	return done == visit->njobs;
}

void
cbo_updater_main(Datum database)
{
	Visit visit = {.is_needed = true};

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	control_attach();
	manners_connect(DatumGetObjectId(database));
	progress_pause_hook = manners_pause;

	TimestampTz start = GetCurrentTimestamp();

	if (!attempt(list_tables, &visit))
		return;
	while (visit.surveyed < list_length(visit.candidates) && cbo_auto_analyze != AUTO_ANALYZE_NONE)
		attempt(survey, &visit);

	VisitReport report = {.survey_ms =
	                          TimestampDifferenceMilliseconds(start, GetCurrentTimestamp())};
	int64 turn_ms =
	    Max(cbo_auto_analyze_naptime * INT64CONST(1000), report.survey_ms * TURN_PER_SURVEY);

	if (!visit.is_needed)
		report.outcome = VISIT_NOT_NEEDED;
	else if (!do_jobs(&visit, turn_ms))
		report.outcome = VISIT_UNFINISHED;
	control_report(report);
}
