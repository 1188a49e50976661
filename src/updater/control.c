/*
 * The updater's shared state. It is small enough for the main segment even without preloading, so
 * that a new session reaches it without mapping anything.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"
#include "storage/spin.h"
#include "utils/timestamp.h"

#include "updater/control.h"

#define LAUNCHER_RESTART_S 10

/* A launcher that was asked for has this long to appear, before another is. */
#define LAUNCHER_START_MS 10000

typedef struct Control
{
	slock_t mutex;
	Latch *launcher; /* NULL if there is none */
	TimestampTz launcher_expected_until;
	Calls calls;
	UpdaterState state;
} Control;

static Control *control;

void
control_attach(void)
{
	bool found;

	if (control != NULL)
		return;
	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	control = ShmemInitStruct("pg_cbo updater", sizeof(Control), &found);
	if (!found)
	{
		*control = (Control){0};
		SpinLockInit(&control->mutex);
	}
	LWLockRelease(AddinShmemInitLock);
}

/* Neither process starts on a standby before it is promoted. */
static BackgroundWorker
describe(const char *name, const char *function, int restart_time)
{
	BackgroundWorker process = {.bgw_flags =
	                                BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
	                            .bgw_start_time = BgWorkerStart_RecoveryFinished,
	                            .bgw_restart_time = restart_time};

	strlcpy(process.bgw_name, name, sizeof(process.bgw_name));
	strlcpy(process.bgw_type, name, sizeof(process.bgw_type));
	strlcpy(process.bgw_library_name, "pg_cbo", sizeof(process.bgw_library_name));
	strlcpy(process.bgw_function_name, function, sizeof(process.bgw_function_name));
	return process;
}

BackgroundWorker
control_describe_launcher(void)
{
	return describe("pg_cbo launcher", "cbo_launcher_main", LAUNCHER_RESTART_S);
}

static bool
start(BackgroundWorker *process, BackgroundWorkerHandle **handle)
{
	bool started = RegisterDynamicBackgroundWorker(process, handle);

	SpinLockAcquire(&control->mutex);
	control->state.lacks_slot = !started;
	SpinLockRelease(&control->mutex);
	return started;
}

bool
control_start_worker(Oid database, BackgroundWorkerHandle **handle)
{
	BackgroundWorker worker = describe("pg_cbo updater", "cbo_updater_main", BGW_NEVER_RESTART);

	worker.bgw_main_arg = ObjectIdGetDatum(database);
	worker.bgw_notify_pid = MyProcPid;
	control_report((VisitReport){.outcome = VISIT_DONE});
	return start(&worker, handle);
}

static void
add_call(Calls *calls, Oid database, bool is_urgent)
{
	int at = 0;

	while (at < calls->count && calls->items[at].database != database)
		at++;
	if (at < calls->count)
		calls->items[at].is_urgent |= is_urgent;
	else if (at < MAX_CALLS)
		calls->items[calls->count++] = (Call){database, is_urgent};
	else
		calls->overflowed = true;
}

/* An ordinary call waits for the launcher to wake by itself, so that it costs next to nothing. */
void
control_call(Oid database, bool is_urgent)
{
	if (control == NULL)
		return;

	TimestampTz now = GetCurrentTimestamp();

	SpinLockAcquire(&control->mutex);
	add_call(&control->calls, database, is_urgent);

	Latch *launcher = control->launcher;
	bool must_start = launcher == NULL && now >= control->launcher_expected_until;

	if (must_start)
		control->launcher_expected_until = TimestampTzPlusMilliseconds(now, LAUNCHER_START_MS);
	SpinLockRelease(&control->mutex);
	if (must_start)
	{
		BackgroundWorker process = control_describe_launcher();

		start(&process, NULL);
	}
	else if (launcher != NULL && is_urgent)
		SetLatch(launcher);
}

UpdaterState
control_state(void)
{
	SpinLockAcquire(&control->mutex);

	UpdaterState state = control->state;

	SpinLockRelease(&control->mutex);
	return state;
}

void
control_report(VisitReport report)
{
	SpinLockAcquire(&control->mutex);
	control->state.report = report;
	SpinLockRelease(&control->mutex);
}

static void
forget_launcher(int code, Datum arg)
{
	SpinLockAcquire(&control->mutex);
	if (control->launcher == MyLatch)
		control->launcher = NULL;
	SpinLockRelease(&control->mutex);
}

bool
control_become_launcher(void)
{
	before_shmem_exit(forget_launcher, 0);
	SpinLockAcquire(&control->mutex);

	bool is_first = control->launcher == NULL;

	if (is_first)
		control->launcher = MyLatch;
	control->launcher_expected_until = 0;
	SpinLockRelease(&control->mutex);
	return is_first;
}

bool
control_resign(void)
{
	SpinLockAcquire(&control->mutex);

	bool is_free = control->calls.count == 0;

	if (is_free)
		control->launcher = NULL;
	SpinLockRelease(&control->mutex);
	return is_free;
}

Calls
control_take_calls(void)
{
	SpinLockAcquire(&control->mutex);

	Calls calls = control->calls;

	control->calls.count = 0;
	control->calls.overflowed = false;
	SpinLockRelease(&control->mutex);
	return calls;
}
