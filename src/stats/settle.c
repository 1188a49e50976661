/*
 * Decides who refreshes a table: this session now, the updater, a later load, or no one. A session
 * takes on only work in proportion to what its own statements did.
 */
#include "postgres.h"

#include <math.h>

#include "access/relation.h"
#include "access/xact.h"
#include "commands/vacuum.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "settings.h"
#include "stats/gather.h"
#include "stats/members.h"
#include "stats/refresh.h"
#include "stats/requests.h"
#include "stats/rollup.h"
#include "stats/settle.h"
#include "stats/store.h"

/* Work is counted in values sketched. A value of the sample is also packed, coded and stored. */
#define SAMPLED_VALUE_WORK 4
#define COLUMN_WORK 4000

/* A roll-up looks at the summary of every partition. */
#define PARTITION_WORK 150

/* A few milliseconds: never worth putting off. */
#define SLIGHT_WORK 150000

/* A load pays for a merge that rewrites a sample up to this share of its own rows. */
#define SAMPLE_SHARE_OF_LOAD 0.125

/* A thinner sample than this would mislead planning more than it saves a load. */
#define FEWEST_SAMPLE_ROWS 4000

/* A load pays for a gather of a table up to this many times its own size. */
#define GATHER_FACTOR 2

/* For each unit of its target, ANALYZE sorts 300 rows, in the time of this much work a column. */
#define ANALYZE_WORK_PER_TARGET 2200

/* Only a type's own functions, or DDL on the store, can make a refresh wait. */
#define LOCK_TIMEOUT "50ms"

/* A refresh starts only if a timeout leaves this many times the time that has been taken. */
#define TIMEOUT_FACTOR 3
#define TIMEOUT_SPARE_MS 500

typedef struct Session
{
	double work; /* so far, on all the tables of the statement or transaction */
	bool all_columns;
} Session;

typedef void (*Settlement)(Relation table, Session *session);

/* The partitions that this transaction has refreshed. Lives in its memory. */
typedef struct Partitions
{
	List *gathered;
	List *merged;
	double work;
	MemoryContextCallback forget;
} Partitions;

static Partitions *partitions = NULL;

static double
work_of(const Refresh *refresh)
{
	double rows = refresh->method == REFRESH_MERGE ? refresh->requested_rows : refresh->table_rows;
	double sample_rows = fmin(refresh->sample_rows, refresh->table_rows);

	return (rows + sample_rows * SAMPLED_VALUE_WORK + COLUMN_WORK) *
	       Max(bms_num_members(refresh->columns), 1);
}

static bool
has_time_until(TimestampTz start, TimestampTz deadline)
{
	TimestampTz now = GetCurrentTimestamp();

	return TimestampDifferenceMilliseconds(now, deadline) >
	       TimestampDifferenceMilliseconds(start, now) * TIMEOUT_FACTOR + TIMEOUT_SPARE_MS;
}

/* Older servers have no transaction_timeout. It runs on during a commit, and ends the session. */
static bool
has_time(void)
{
	const char *setting = GetConfigOption("transaction_timeout", true, false);
	long limit_ms = setting != NULL ? strtol(setting, NULL, 10) : 0;
	TimestampTz start = GetCurrentTransactionStartTimestamp();

	if (limit_ms > 0 && !has_time_until(start, TimestampTzPlusMilliseconds(start, limit_ms)))
		return false;
	return !get_timeout_active(STATEMENT_TIMEOUT) ||
	       has_time_until(get_timeout_start_time(STATEMENT_TIMEOUT),
	                      get_timeout_finish_time(STATEMENT_TIMEOUT));
}

static void
forget_partitions(void *arg)
{
	partitions = NULL;
}

static void
note_partition(Oid relid, const Refresh *refresh)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	if (partitions == NULL)
	{
		partitions = palloc(sizeof(Partitions));
		*partitions = (Partitions){.forget.func = forget_partitions};
		MemoryContextRegisterResetCallback(TopTransactionContext, &partitions->forget);
	}
	if (refresh->method == REFRESH_MERGE)
		partitions->merged = lappend_oid(partitions->merged, relid);
	else
		partitions->gathered = lappend_oid(partitions->gathered, relid);
	partitions->work += work_of(refresh);
	MemoryContextSwitchTo(caller);
}

static void
run(Relation table, const Refresh *refresh, Session *session)
{
	session->work += work_of(refresh);
	refresh_run(table, refresh);
	if (table->rd_rel->relispartition)
		note_partition(RelationGetRelid(table), refresh);
}

/* A sampled row costs several times what a sketched one does, so a load adds few to the sample. */
static void
thin_sample(Refresh *refresh)
{
	double rows = fmax(refresh->table_rows * SAMPLE_SHARE_OF_LOAD, FEWEST_SAMPLE_ROWS);

	rows = fmax(rows, refresh->freshness.stored.sample_rows);
	refresh->sample_rows = (int) fmin(refresh->sample_rows, rows);
}

/* Small loads into a large table share a merge, so long as the statistics stay well current. */
static bool
merge_can_wait(const Refresh *refresh)
{
	const TableFreshness *freshness = &refresh->freshness;

	return freshness->table.staleness < cbo_stale_fraction / 2 &&
	       refresh->requested_rows * SAMPLE_SHARE_OF_LOAD < freshness->stored.sample_rows;
}

static void
settle_table(Relation table, Session *session)
{
	Oid relid = RelationGetRelid(table);

	stats_sample_budget_reuse();

	Refresh refresh = refresh_plan(table, false);

	if (!refresh.freshness.requested)
	{
		requests_let_wait(relid);
		return;
	}
	thin_sample(&refresh);

	double work = work_of(&refresh);

	if (work > SLIGHT_WORK && refresh.method == REFRESH_MERGE && merge_can_wait(&refresh))
		requests_let_wait(relid);
	else if (session->work + work > SLIGHT_WORK && requests_updater_serves(relid))
		return;
	else if (work <= SLIGHT_WORK || refresh.method == REFRESH_MERGE ||
	         refresh.table_rows <= refresh.requested_rows * GATHER_FACTOR)
		run(table, &refresh, session);
	else
	{
		/* No one would meet them, and the statistics say that they are stale. */
		PushActiveSnapshot(GetLatestSnapshot());
		(void) requests_take(relid, GetActiveSnapshot());
		PopActiveSnapshot();
		CommandCounterIncrement();
	}
}

/* Reads only as many blocks as the work allows. */
static void
run_on_sampled_blocks(Relation table, const Refresh *refresh, double share, Session *session)
{
	int pages = (int) ceil(RelationGetNumberOfBlocks(table) * share);

	if (cbo_full_scan_limit == 0 || pages < cbo_full_scan_limit)
		(void) set_config_option("cbo.full_scan_limit", psprintf("%d", pages), PGC_USERSET,
		                         PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
	run(table, refresh, session);
}

static void
settle_analyzed_table(Relation table, Session *session)
{
	Refresh refresh = refresh_plan(table, false);
	const TableFreshness *freshness = &refresh.freshness;
	Refresh gather = refresh;

	if (freshness->table.state == FRESHNESS_MISSING ||
	    (freshness->table.staleness == 0 && !freshness->requested))
		return;
	gather.method = REFRESH_GATHER;
	gather.columns = bms_add_members(
	    bms_difference(stats_eligible_columns(table), freshness->missing_columns), refresh.columns);

	double per_column =
	    session->all_columns ? default_statistics_target * ANALYZE_WORK_PER_TARGET : 0;
	double allowed = fmax(per_column * bms_num_members(gather.columns), SLIGHT_WORK);

	if (work_of(&gather) <= allowed)
		run(table, &gather, session);
	else if (requests_updater_serves(RelationGetRelid(table)))
		freshness_request_refresh(table);
	else if (refresh.method == REFRESH_MERGE && work_of(&refresh) <= allowed)
		run(table, &refresh, session);
	else if (freshness->table.state == FRESHNESS_STALE && session->all_columns &&
	         !IsolationIsSerializable())
	{
		/* Half of the work goes to the rows, and half to the sample. */
		gather.sample_rows = (int) fmin(gather.sample_rows, per_column / 2 / SAMPLED_VALUE_WORK);
		run_on_sampled_blocks(table, &gather, per_column / 2 / gather.table_rows, session);
	}
}

/* A stream of small merges renews the roll-up only now and then. Planning allows for the lag. */
static void
settle_rollup(Relation parent, Session *session)
{
	Oid relid = RelationGetRelid(parent);
	double allowed = fmax(partitions->work, SLIGHT_WORK);

	if (partitions->gathered == NIL && partitions->work <= SLIGHT_WORK &&
	    !stats_rollup_lags(relid, partitions->merged))
		return;
	if (requests_updater_serves(relid))
		requests_call_updater();
	else if ((double) list_length(leaf_partitions(relid)) * PARTITION_WORK <= allowed)
	{
		PushActiveSnapshot(GetLatestSnapshot());
		stats_rollup_renew(parent);
		PopActiveSnapshot();
	}
}

/* The lock is given up at once. Whoever takes it next waits for this transaction, or skips too. */
static void
settle_if_free(Oid relid, Settlement settle, Session *session)
{
	if (!ConditionalLockRelationOid(relid, ShareUpdateExclusiveLock))
		return;

	Relation table = try_relation_open(relid, NoLock);
	int settings_level = NewGUCNestLevel();

	(void) set_config_option("lock_timeout", LOCK_TIMEOUT, PGC_USERSET, PGC_S_SESSION,
	                         GUC_ACTION_SAVE, true, 0, false);
	(void) set_config_option("client_min_messages", "warning", PGC_USERSET, PGC_S_SESSION,
	                         GUC_ACTION_SAVE, true, 0, false);
	if (table != NULL && !RELATION_IS_OTHER_TEMP(table) && !stats_store_is_busy(relid))
		settle(table, session);
	AtEOXact_GUC(false, settings_level);
	if (table != NULL)
		relation_close(table, NoLock);
	UnlockRelationOid(relid, ShareUpdateExclusiveLock);
}

/* The error's own text could show a value, of a table that the loader may not read. */
static void
report_failure(Oid relid, ErrorData *error)
{
	const char *name = get_rel_name(relid);

	if (ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_OPERATOR_INTERVENTION)
		ReThrowError(error);
	ereport(WARNING,
	        (errcode(error->sqlerrcode),
	         errmsg("could not refresh the statistics of table \"%s\"", name != NULL ? name : "?"),
	         errdetail_log("%s", error->message),
	         errhint("Run cbo.analyze() on the table to see why.")));
}

static void
settle_in_subtransaction(Oid relid, Settlement settle, Session *session)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile error = NULL;

	/* VACUUM's updates in place leave invalidations pending, which a subtransaction forbids. */
	(void) GetCurrentCommandId(true);
	CommandCounterIncrement();
	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(context);
	PG_TRY();
	{
		settle_if_free(relid, settle, session);
		ReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(context);
	CurrentResourceOwner = owner;
	if (error != NULL)
		report_failure(relid, error);
}

static void
settle_each(const List *relids, Settlement settle, Session *session)
{
	MemoryContext scratch =
	    AllocSetContextCreate(CurrentMemoryContext, "pg_cbo autogather", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	const ListCell *cell;

	foreach (cell, relids)
	{
		if (!has_time())
			break;
		settle_in_subtransaction(lfirst_oid(cell), settle, session);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

void
settle_requests(const List *relids)
{
	settle_each(relids, settle_table, &(Session){0});
}

void
settle_rollups(void)
{
	if (partitions != NULL && stats_available() && !XactReadOnly)
		settle_each(stats_rollups_above(list_concat_copy(partitions->gathered, partitions->merged)),
		            settle_rollup, &(Session){0});
}

void
settle_analyzed(const List *relids, bool all_columns)
{
	settle_each(relids, settle_analyzed_table, &(Session){.all_columns = all_columns});
}
