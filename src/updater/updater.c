/* The updater's settings, and what sessions have to do with it. */
#include "postgres.h"

#include <limits.h>

#include "access/xlog.h"
#include "catalog/pg_class.h"
#include "commands/dbcommands.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "stats/freshness.h"
#include "updater/choices.h"
#include "updater/control.h"
#include "updater/updater.h"

/* A session repeats itself this often, in case the launcher could not be started or has left. */
#define ANNOUNCEMENT_INTERVAL_MS 60000

int cbo_auto_analyze = AUTO_ANALYZE_EXISTING;
int cbo_auto_analyze_naptime = 60;
TimestampTz updater_next_announcement = 0;

static const struct config_enum_entry mode_names[] = {{"none", AUTO_ANALYZE_NONE, false},
                                                      {"existing", AUTO_ANALYZE_EXISTING, false},
                                                      {"all", AUTO_ANALYZE_ALL, false},
                                                      {"off", AUTO_ANALYZE_NONE, true},
                                                      {NULL, 0, false}};

static bool announces_at_commit = false;

static bool
is_wanted(void)
{
	return cbo_auto_analyze != AUTO_ANALYZE_NONE && IsUnderPostmaster && !IsBinaryUpgrade;
}

static void
on_transaction(XactEvent event, void *arg)
{
	if (!announces_at_commit)
		return;
	if (event == XACT_EVENT_COMMIT)
		control_call(MyDatabaseId, false);
	else if (event == XACT_EVENT_ABORT || event == XACT_EVENT_PREPARE)
		updater_next_announcement = 0;
	else
		return;
	announces_at_commit = false;
}

void
updater_announce_database(void)
{
	static bool has_callback = false;

	/* A standby asks with each statement, so that the first after promotion starts the updater. */
	if (is_wanted() && RecoveryInProgress())
		return;
	updater_next_announcement =
	    TimestampTzPlusMilliseconds(GetCurrentStatementStartTimestamp(), ANNOUNCEMENT_INTERVAL_MS);
	if (!is_wanted() || IsInParallelMode())
		return;
	control_attach();

	/* A transaction that has written may be the one that creates the extension. */
	if (!TransactionIdIsValid(GetTopTransactionIdIfAny()))
	{
		control_call(MyDatabaseId, false);
		return;
	}
	if (!has_callback)
		RegisterXactCallback(on_transaction, NULL);
	has_callback = announces_at_commit = true;
}

static bool
serves_table(Oid relid)
{
	if (!is_wanted() || get_rel_persistence(relid) == RELPERSISTENCE_TEMP)
		return false;
	control_attach();
	return !control_state().lacks_slot && choices_allow(relid);
}

static void
wake(void)
{
	if (is_wanted())
		control_call(MyDatabaseId, true);
}

bool
updater_status(const char **detail, const char **remedy)
{
	*remedy = NULL;
	if (cbo_auto_analyze == AUTO_ANALYZE_NONE)
	{
		*detail = "cbo.auto_analyze is none";
		*remedy = psprintf("ALTER DATABASE %s SET cbo.auto_analyze = existing;",
		                   quote_identifier(get_database_name(MyDatabaseId)));
		return false;
	}
	if (!is_wanted() || RecoveryInProgress())
	{
		*detail = is_wanted() ? "the server is a standby" : "the server runs no background workers";
		return false;
	}
	control_attach();
	control_call(MyDatabaseId, false);
	if (control_state().lacks_slot)
	{
		*detail = "no background worker slot was free";
		*remedy = psprintf("ALTER SYSTEM SET max_worker_processes = %d; -- then restart",
		                   max_worker_processes + 2);
		return false;
	}
	*detail = psprintf("%s every %d s",
	                   cbo_auto_analyze == AUTO_ANALYZE_ALL ? "gathers missing and stale statistics"
	                                                        : "refreshes stale statistics",
	                   cbo_auto_analyze_naptime);
	return true;
}

/* The server has no context for a setting that databases may have, and sessions may not. */
static bool
refuse_in_session(int *mode, void **extra, GucSource source)
{
	if (source != PGC_S_SESSION)
		return true;
	GUC_check_errcode(ERRCODE_CANT_CHANGE_RUNTIME_PARAM);
	GUC_check_errmsg("parameter \"cbo.auto_analyze\" cannot be set for one session");
	GUC_check_errhint("Use ALTER DATABASE or ALTER SYSTEM.");
	return false;
}

static void
announce_again(int mode, void *extra)
{
	updater_next_announcement = 0;
}

void
updater_init(void)
{
	DefineCustomEnumVariable("cbo.auto_analyze",
	                         "Selects the statistics that the background updater keeps current.",
	                         NULL, &cbo_auto_analyze, cbo_auto_analyze, mode_names, PGC_SUSET, 0,
	                         refuse_in_session, announce_again, NULL);
	DefineCustomIntVariable("cbo.auto_analyze_naptime",
	                        "Sets the time between the updater's visits to a database.", NULL,
	                        &cbo_auto_analyze_naptime, cbo_auto_analyze_naptime, 1, INT_MAX / 1000,
	                        PGC_SIGHUP, GUC_UNIT_S, NULL, NULL, NULL);
	freshness_set_updater(serves_table, wake);
	if (process_shared_preload_libraries_in_progress)
	{
		BackgroundWorker launcher = control_describe_launcher();

		RegisterBackgroundWorker(&launcher);
	}
}
