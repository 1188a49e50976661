/*
 * The view cbo.gather_progress. Each process has a slot, which only it writes, but for the count of
 * pages. Readers take no lock, and at worst see figures of two successive moments.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "catalog/pg_authid.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "utils/syscache.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "shared_area.h"
#include "stats/access.h"
#include "stats/progress.h"

typedef struct ProgressSlot
{
	int pid; /* 0 while the process gathers nothing */
	Oid role;
	Oid database;
	Oid relid;
	bool is_background;
	GatherPhase phase;
	TimestampTz started_at;
	int tables_done;
	int tables_total; /* 0 for a gather that is no part of a command */
	BlockNumber pages_total;
	pg_atomic_uint32 pages_done;
} ProgressSlot;

enum ProgressColumn
{
	COLUMN_PID,
	COLUMN_DATABASE,
	COLUMN_BACKGROUND,
	COLUMN_RELID, /* from here on, not for every role */
	COLUMN_PHASE,
	COLUMN_PAGES_DONE,
	COLUMN_PAGES_TOTAL,
	COLUMN_TABLES_DONE,
	COLUMN_TABLES_TOTAL,
	COLUMN_STARTED_AT,
	PROGRESS_COLUMNS
};

PG_FUNCTION_INFO_V1(cbo_gather_progress);

void (*progress_pause_hook)(void) = NULL;

static ProgressSlot *slots;
static ProgressSlot *own_slot;
static SubTransactionId showing_subtransaction;

static void
initialize_slots(void *area)
{
	for (int i = 0; i < MaxBackends; i++)
		pg_atomic_init_u32(&((ProgressSlot *) area)[i].pages_done, 0);
}

static bool
attach(void)
{
	if (slots == NULL)
		slots = shared_area("progress", MaxBackends * sizeof(ProgressSlot), initialize_slots);
	return slots != NULL;
}

static void
clear_slot(void)
{
	own_slot->pid = 0;
	own_slot->tables_total = 0;
}

static void
on_transaction(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_ABORT)
		clear_slot();
}

static void
on_subtransaction(SubXactEvent event, SubTransactionId id, SubTransactionId parent, void *arg)
{
	if (event == SUBXACT_EVENT_ABORT_SUB && id <= showing_subtransaction)
		clear_slot();
}

/* Without shared memory to spare, a gather goes on unseen. */
static ProgressSlot *
slot(void)
{
	static ProgressSlot unseen;

	if (own_slot != NULL)
		return own_slot;

	const PGPROC *leader = IsParallelWorker() ? MyProc->lockGroupLeader : MyProc;

	pg_atomic_init_u32(&unseen.pages_done, 0);
	own_slot = attach() ? &slots[leader - ProcGlobal->allProcs] : &unseen;
	if (!IsParallelWorker())
	{
		clear_slot();
		RegisterXactCallback(on_transaction, NULL);
		RegisterSubXactCallback(on_subtransaction, NULL);
	}
	return own_slot;
}

static void
show(Oid relid, GatherPhase phase)
{
	ProgressSlot *own = slot();

	if (own->pid == 0)
	{
		own->role = GetSessionUserId();
		own->database = MyDatabaseId;
		own->is_background = progress_pause_hook != NULL;
		showing_subtransaction = GetCurrentSubTransactionId();
	}
	own->relid = relid;
	own->started_at = GetCurrentTimestamp();
	progress_begin_scan(phase, 0);
	pg_write_barrier();
	own->pid = MyProcPid;
}

void
progress_count_tables(int done, int total)
{
	slot()->tables_done = done;
	slot()->tables_total = total;
	if (done < total)
		show(InvalidOid, PHASE_PREPARING);
	else
		clear_slot();
}

void
progress_begin_table(Oid relid)
{
	show(relid, PHASE_PREPARING);
}

void
progress_end_table(void)
{
	if (slot()->tables_total == 0)
		clear_slot();
}

void
progress_begin_scan(GatherPhase phase, BlockNumber pages)
{
	pg_atomic_write_u32(&slot()->pages_done, 0);
	slot()->pages_total = pages;
	slot()->phase = phase;
}

void
progress_set_phase(GatherPhase phase)
{
	slot()->phase = phase;
}

void
progress_add_pages(BlockNumber pages)
{
	pg_atomic_fetch_add_u32(&slot()->pages_done, (int32) pages);
	if (progress_pause_hook != NULL)
		progress_pause_hook();
}

/* As for the server's own views of progress; and the updater works for a table's owner. */
static bool
may_see(const ProgressSlot *gather)
{
	return has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS) ||
	       has_privs_of_role(GetUserId(), gather->role) ||
	       (gather->is_background && gather->database == MyDatabaseId &&
	        SearchSysCacheExists1(RELOID, ObjectIdGetDatum(gather->relid)) &&
	        stats_may_maintain(gather->relid));
}

static void
put_slot(const ReturnSetInfo *result, ProgressSlot *gather)
{
	static const char *const phases[] = {[PHASE_PREPARING] = "preparing",
	                                     [PHASE_SCANNING] = "scanning",
	                                     [PHASE_SAMPLING] = "scanning sampled blocks",
	                                     [PHASE_MERGING] = "merging",
	                                     [PHASE_STORING] = "storing",
	                                     [PHASE_CERTIFYING] = "certifying"};
	Datum values[PROGRESS_COLUMNS] = {
	    [COLUMN_PID] = Int32GetDatum(gather->pid),
	    [COLUMN_DATABASE] = ObjectIdGetDatum(gather->database),
	    [COLUMN_BACKGROUND] = BoolGetDatum(gather->is_background),
	    [COLUMN_RELID] = ObjectIdGetDatum(gather->relid),
	    [COLUMN_PHASE] = CStringGetTextDatum(phases[gather->phase]),
	    [COLUMN_PAGES_DONE] =
	        Int64GetDatum(Min(pg_atomic_read_u32(&gather->pages_done), gather->pages_total)),
	    [COLUMN_PAGES_TOTAL] = Int64GetDatum(gather->pages_total),
	    [COLUMN_TABLES_DONE] = Int32GetDatum(gather->tables_total > 0 ? gather->tables_done : 0),
	    [COLUMN_TABLES_TOTAL] = Int32GetDatum(Max(gather->tables_total, 1)),
	    [COLUMN_STARTED_AT] = TimestampTzGetDatum(gather->started_at)};
	bool nulls[PROGRESS_COLUMNS] = {[COLUMN_RELID] = !OidIsValid(gather->relid)};

	if (!may_see(gather))
		memset(&nulls[COLUMN_RELID], true, PROGRESS_COLUMNS - COLUMN_RELID);
	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

Datum
cbo_gather_progress(PG_FUNCTION_ARGS)
{
	InitMaterializedSRF(fcinfo, 0);
	for (int i = 0; attach() && i < MaxBackends; i++)
	{
		ProgressSlot copy = slots[i];

		if (copy.pid != 0 && BackendPidGetProc(copy.pid) == &ProcGlobal->allProcs[i])
			put_slot((ReturnSetInfo *) fcinfo->resultinfo, &copy);
	}
	return (Datum) 0;
}
