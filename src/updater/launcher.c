/* The launcher: decides which database is visited next, and leaves when none needs visits. */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/hsearch.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "updater/control.h"
#include "updater/updater.h"

/* A database that had no need is asked again after this many naps: ALTER DATABASE tells no one. */
#define NAPS_BETWEEN_PROBES 10

/* Urgent calls come no sooner than this after a visit, nor may surveys take over a tenth of the
 * time. */
#define LEAST_REST_MS 1000
#define REST_PER_SURVEY 10

#define SLOT_RETRY_MS 1000

typedef struct Database
{
	Oid oid;
	bool exists;
	bool is_needed; /* until a visit shows otherwise */
	bool is_urgent;
	TimestampTz visited_at; /* 0 if never */
	TimestampTz left_at;
	VisitReport last_visit;
} Database;

PGDLLEXPORT void cbo_launcher_main(Datum arg);

static HTAB *databases;
static BackgroundWorkerHandle *worker;

#define FOR_EACH_DATABASE(database, scan)                                                          \
	for (hash_seq_init(&(scan), databases); ((database) = hash_seq_search(&(scan))) != NULL;)

static void
list_databases(void)
{
	MemoryContext caller = CurrentMemoryContext;
	HASH_SEQ_STATUS scan;
	Database *database;
	HeapTuple tuple;

	StartTransactionCommand();
	(void) GetTransactionSnapshot();

	Relation catalog = table_open(DatabaseRelationId, AccessShareLock);
	TableScanDesc rows = table_beginscan_catalog(catalog, 0, NULL);

	while ((tuple = heap_getnext(rows, ForwardScanDirection)) != NULL)
	{
		Form_pg_database form = (Form_pg_database) GETSTRUCT(tuple);
		bool found;

		if (!form->datallowconn || database_is_invalid_form(form))
			continue;
		database = hash_search(databases, &form->oid, HASH_ENTER, &found);
		if (!found)
			*database = (Database){.oid = form->oid, .is_needed = true};
		database->exists = true;
	}
	table_endscan(rows);
	table_close(catalog, AccessShareLock);
	CommitTransactionCommand();
	MemoryContextSwitchTo(caller);

	FOR_EACH_DATABASE(database, scan)
	{
		if (!database->exists)
			hash_search(databases, &database->oid, HASH_REMOVE, NULL);
		else
			database->exists = false;
	}
}

static void
reconsider_all(void)
{
	HASH_SEQ_STATUS scan;
	Database *database;

	FOR_EACH_DATABASE(database, scan)
	database->is_needed = true;
}

/* The calls are taken first, so that the list has every database that made one. */
static void
hear_calls(void)
{
	Calls calls = control_take_calls();

	list_databases();
	if (calls.overflowed)
		reconsider_all();
	for (int i = 0; i < calls.count; i++)
	{
		Database *database = hash_search(databases, &calls.items[i].database, HASH_FIND, NULL);

		if (database == NULL)
			continue;
		database->is_urgent |= calls.items[i].is_urgent || !database->is_needed;
		database->is_needed = true;
	}
}

static TimestampTz
due_at(const Database *database)
{
	int64 nap_ms = cbo_auto_analyze_naptime * INT64CONST(1000);

	if (!database->is_needed)
		return TimestampTzPlusMilliseconds(database->visited_at, nap_ms * NAPS_BETWEEN_PROBES);
	if (database->last_visit.outcome == VISIT_UNFINISHED)
		return database->left_at;

	TimestampTz regular = TimestampTzPlusMilliseconds(database->visited_at, nap_ms);
	int64 rest_ms = Max(LEAST_REST_MS, database->last_visit.survey_ms * REST_PER_SURVEY);
	TimestampTz rested = TimestampTzPlusMilliseconds(database->left_at, rest_ms);

	return database->is_urgent ? Min(regular, rested) : regular;
}

/* NULL if no database needs the updater. */
static Database *
next_database(void)
{
	HASH_SEQ_STATUS scan;
	Database *database;
	Database *next = NULL;
	bool any_is_needed = false;

	FOR_EACH_DATABASE(database, scan)
	{
		any_is_needed |= database->is_needed;
		if (next == NULL || due_at(database) < due_at(next))
			next = database;
	}
	return any_is_needed ? next : NULL;
}

static void
rest(long milliseconds)
{
	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, milliseconds,
	                 PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);
}

static void
visit(Database *database)
{
	TimestampTz start = GetCurrentTimestamp();
	bool had_slot = !control_state().lacks_slot;

	if (!control_start_worker(database->oid, &worker))
	{
		if (had_slot)
			ereport(LOG, (errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
			              errmsg("pg_cbo's updater is waiting for a background worker slot"),
			              errhint("Increase max_worker_processes.")));
		rest(SLOT_RETRY_MS);
		return;
	}
	if (WaitForBackgroundWorkerShutdown(worker) == BGWH_POSTMASTER_DIED)
		proc_exit(1);
	pfree(worker);
	worker = NULL;
	database->last_visit = control_state().report;
	database->is_needed = database->last_visit.outcome != VISIT_NOT_NEEDED;
	database->is_urgent = false;
	database->visited_at = start;
	database->left_at = GetCurrentTimestamp();
}

/* The next launcher must not find a worker that it did not start. */
static void
stop_worker(int code, Datum arg)
{
	if (worker != NULL)
		TerminateBackgroundWorker(worker);
}

/* Leaving with 0 gives up the slot. After any other end the server starts the launcher again. */
void
cbo_launcher_main(Datum arg)
{
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	control_attach();
	if (!control_become_launcher())
		proc_exit(0);
	before_shmem_exit(stop_worker, 0);
	BackgroundWorkerInitializeConnection(NULL, NULL, 0);
	SetConfigOption("default_transaction_isolation", "read committed", PGC_SUSET, PGC_S_OVERRIDE);
	databases = hash_create("pg_cbo databases", 16,
	                        &(HASHCTL){.keysize = sizeof(Oid), .entrysize = sizeof(Database)},
	                        HASH_ELEM | HASH_BLOBS);
	for (;;)
	{
		CHECK_FOR_INTERRUPTS();
		if (ConfigReloadPending)
		{
			ConfigReloadPending = false;
			ProcessConfigFile(PGC_SIGHUP);
			reconsider_all();
		}
		hear_calls();

		Database *next = next_database();

		if (next == NULL && control_resign())
			proc_exit(0);
		if (next == NULL)
			continue;

		long wait_ms = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), due_at(next));

		if (wait_ms > 0)
			rest(wait_ms);
		else
			visit(next);
	}
}
