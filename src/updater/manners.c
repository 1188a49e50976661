/* The worker's settings, its throttle, and its giving way. */
#include "postgres.h"

#include "miscadmin.h"
#include "postmaster/autovacuum.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/lmgr.h"
#include "storage/pmsignal.h"
#include "storage/proc.h"
#include "utils/guc.h"
#include "utils/wait_event.h"

#include "updater/manners.h"
#include "updater/updater.h"

/* As in vacuum, one sleep is at most this many delays long. */
#define MOST_DELAYS_AT_ONCE 4

/* Looking for waiters takes a lock of the lock table's, so is done once in this many pauses. */
#define PAUSES_PER_LOOK 32

typedef struct Override
{
	const char *name;
	const char *value;
} Override;

static const Override overrides[] = {
    {"search_path", ""},
    {"default_transaction_isolation", "read committed"},
    {"default_transaction_read_only", "off"},
    {"transaction_timeout", "0"},
    {"lock_timeout", "100ms"},     /* a wait would hold up those who wait for the worker's locks */
    {"synchronous_commit", "off"}, /* what a crash loses is gathered again */
    {"stats_fetch_consistency", "none"},
    {"zero_damaged_pages", "off"},
    {"max_parallel_maintenance_workers", "0"}};

static Relation watched_table;
static double cost_delay; /* ms */
static double cost_limit;

static void
override(const char *name, const char *value)
{
	if (GetConfigOption(name, true, false) != NULL)
		SetConfigOption(name, value, PGC_SUSET, PGC_S_OVERRIDE);
}

static double
autovacuum_setting(double value, const char *fallback)
{
	return value >= 0 ? value : strtod(GetConfigOption(fallback, false, false), NULL);
}

static void
read_costs(void)
{
	cost_delay = autovacuum_setting(autovacuum_vac_cost_delay, "vacuum_cost_delay");
	cost_limit = autovacuum_setting(autovacuum_vac_cost_limit > 0 ? autovacuum_vac_cost_limit : -1,
	                                "vacuum_cost_limit");
	VacuumCostActive = cost_delay > 0;
}

/*
 * The flag makes the server itself, in sessions without pg_cbo too, end this process for DROP
 * DATABASE and its like, and cancel it for a lock that has been waited for past deadlock_timeout.
 * Its one other effect is that CREATE INDEX CONCURRENTLY does not wait for this process's snapshot,
 * which is sound as it reads users' tables through no index.
 */
void
manners_connect(Oid database)
{
	MyProc->statusFlags |= PROC_IS_AUTOVACUUM;
	BackgroundWorkerInitializeConnectionByOid(database, InvalidOid, 0);
	for (int i = 0; i < (int) lengthof(overrides); i++)
		override(overrides[i].name, overrides[i].value);
	if (autovacuum_work_mem > 0)
		override("maintenance_work_mem", psprintf("%d", Max(autovacuum_work_mem, 1024)));
	read_costs();
}

void
manners_watch(Relation table)
{
	watched_table = table;
}

static void
give_way(const char *why)
{
	ereport(ERROR, (errcode(ERRCODE_QUERY_CANCELED), errmsg_internal("%s", why)));
}

static void
reload_settings(void)
{
	ConfigReloadPending = false;
	ProcessConfigFile(PGC_SIGHUP);
	read_costs();
	if (cbo_auto_analyze == AUTO_ANALYZE_NONE)
		give_way("cbo.auto_analyze is none");
}

void
manners_pause(void)
{
	static uint32 pauses = 0;
	bool is_indebted = VacuumCostActive && VacuumCostBalance >= cost_limit;

	CHECK_FOR_INTERRUPTS();
	if (ConfigReloadPending)
		reload_settings();
	if ((is_indebted || ++pauses % PAUSES_PER_LOOK == 0) && watched_table != NULL &&
	    LockHasWaitersRelation(watched_table, ShareUpdateExclusiveLock))
		give_way("another session is waiting for the table");
	if (is_indebted)
	{
		double delays = Min(VacuumCostBalance / cost_limit, MOST_DELAYS_AT_ONCE);

		pgstat_report_wait_start(WAIT_EVENT_VACUUM_DELAY);
		pg_usleep((long) (delays * cost_delay * 1000));
		pgstat_report_wait_end();
		VacuumCostBalance = 0;
		if (!PostmasterIsAlive())
			proc_exit(1);
	}
}

bool
manners_gave_way(const ErrorData *error)
{
	return error->sqlerrcode == ERRCODE_QUERY_CANCELED ||
	       error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE ||
	       error->sqlerrcode == ERRCODE_T_R_DEADLOCK_DETECTED;
}
