/*
 * Watches for the statements that change much of a table.
 *
 * A load leaves a request that names its rows, and takes no further lock. The requests are met just
 * before the transaction commits, when it has no more locks to wait for and so cannot deadlock; or
 * at once if it already has the table to itself, so that its later statements have the statistics.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "commands/defrem.h"
#include "executor/executor.h"
#include "parser/parsetree.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "tcop/utility.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "settings.h"
#include "stats/access.h"
#include "stats/autogather.h"
#include "stats/refresh.h"
#include "stats/requests.h"
#include "stats/settle.h"
#include "stats/store.h"
#include "stats/tables.h"
#include "stats/write_counts.h"

/* A statement that writes fewer rows is no load; nor are fewer rows for one of its partitions. */
#define MIN_LOAD_ROWS 1000
#define MIN_PARTITION_ROWS 100

/* Of a series of loads, only the first few are met at once: those that are this share of it. */
#define LEAST_SHARE_OF_SERIES 0.125

/* What one statement put into a table. */
typedef struct Load
{
	Oid relid;
	CommandId command; /* InvalidCommandId if it replaced all the rows */
	int64 rows;
} Load;

static ProcessUtility_hook_type next_utility;
static ExecutorEnd_hook_type next_executor_end;

/* Taking the store's lock may bring the news that the extension is gone. */
static bool
may_write_statistics(void)
{
	return cbo_autogather && cbo_enable && !XactReadOnly && !IsInParallelMode() &&
	       !RecoveryInProgress() && stats_available() &&
	       ConditionalLockRelationOid(stats_store_oid(), RowExclusiveLock) && stats_available();
}

static bool
has_statistics(Oid relid)
{
	return stats_store_read(relid, PIECE_SUMMARY, WHOLE_TABLE) != NIL;
}

/*
 * A load creates statistics only if it is most of the table. Never those of a temporary table: they
 * would outlast it, since nothing tells the store of its end.
 */
static bool
wants_statistics(Relation table, const Load *load)
{
	if (has_statistics(load->relid))
		return true;
	if (RelationUsesLocalBuffers(table) || load->rows < MIN_PARTITION_ROWS)
		return false;
	if (load->command == InvalidCommandId)
		return load->rows >= MIN_LOAD_ROWS;

	int64 older_rows = write_counts_read(load->relid).live_rows - load->rows;

	return Max((double) older_rows, table->rd_rel->reltuples) <= (double) load->rows ||
	       stats_store_has_requests(load->relid);
}

/*
 * Each refresh is a subtransaction. With more of those than a process can list, all other sessions'
 * snapshots get slower until this transaction ends.
 */
static bool
can_settle_at_once(Relation table, const Load *load, int nready)
{
	return CheckRelationLockedByMe(table, ShareUpdateExclusiveLock, true) &&
	       MyProc->subxidStatus.count + nready < PGPROC_MAX_CACHED_SUBXIDS / 2 &&
	       (double) load->rows >=
	           (double) write_counts_own_inserts(load->relid) * LEAST_SHARE_OF_SERIES;
}

/* Adds the table to the list if its request can be met at once. */
static List *
request_for_table(Load load, List *ready)
{
	char kind = get_rel_relkind(load.relid);

	if ((kind != RELKIND_RELATION && kind != RELKIND_MATVIEW) || stats_is_internal(load.relid))
		return ready;

	Relation table = relation_open(load.relid, AccessShareLock);

	/* This finds a partition's part, and leaves out what a trigger has already gathered. */
	if (write_counts_are_kept() && load.command != InvalidCommandId)
		load.rows = Min(load.rows, requests_uncovered_rows(table));
	if ((load.command == InvalidCommandId || load.rows >= MIN_PARTITION_ROWS) &&
	    RelationIsPopulated(table) && wants_statistics(table, &load))
	{
		requests_add(table, load.command, load.rows, cbo_column_autogather);
		if (can_settle_at_once(table, &load, list_length(ready)))
			ready = lappend_oid(ready, load.relid);
	}
	relation_close(table, NoLock);
	return ready;
}

static List *
loaded_tables(Oid target)
{
	List *relids = NIL;
	ListCell *cell;

	if (get_rel_relkind(target) != RELKIND_PARTITIONED_TABLE)
		return list_make1_oid(target);
	foreach (cell, write_counts_own_targets())
		if (get_rel_relispartition(lfirst_oid(cell)) &&
		    list_member_oid(get_partition_ancestors(lfirst_oid(cell)), target))
			relids = lappend_oid(relids, lfirst_oid(cell));
	return relids;
}

static void
after_load(Load load)
{
	if (!OidIsValid(load.relid) || !may_write_statistics())
		return;

	MemoryContext scratch =
	    AllocSetContextCreate(CurrentMemoryContext, "pg_cbo load", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	List *ready = NIL;
	ListCell *cell;

	foreach (cell, loaded_tables(load.relid))
		ready = request_for_table((Load){lfirst_oid(cell), load.command, load.rows}, ready);
	CommandCounterIncrement();
	settle_requests(ready);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

static void
on_executor_end(QueryDesc *query)
{
	if (query->operation != CMD_INSERT || query->estate->es_processed < MIN_LOAD_ROWS)
	{
		next_executor_end(query);
		return;
	}

	const PlannedStmt *plan = query->plannedstmt;
	const Plan *top = plan->planTree;
	Load load = {.command = query->estate->es_output_cid,
	             .rows = (int64) query->estate->es_processed};

	if (IsA(top, ModifyTable))
		load.relid = rt_fetch(((const ModifyTable *) top)->nominalRelation, plan->rtable)->relid;
	next_executor_end(query);
	after_load(load);
}

static Oid
find_table(const RangeVar *name)
{
	return name != NULL ? RangeVarGetRelid(name, NoLock, true) : InvalidOid;
}

/* The name could also be that of a table earlier on the path, which the query may have emptied. */
static void
after_creating(const RangeVar *name, int64 rows)
{
	bool is_placed = name->schemaname != NULL || name->relpersistence == RELPERSISTENCE_TEMP;
	List *path = is_placed ? NIL : fetch_search_path(false);
	Oid relid =
	    path != NIL ? get_relname_relid(name->relname, linitial_oid(path)) : find_table(name);

	after_load((Load){relid, InvalidCommandId, rows});
}

static bool
was_emptied_in_place(Oid relid)
{
	if (!ConditionalLockRelationOid(relid, AccessShareLock))
		return false;

	Relation table = try_relation_open(relid, NoLock);
	bool is_emptied = table != NULL && RELKIND_HAS_STORAGE(table->rd_rel->relkind) &&
	                  CheckRelationLockedByMe(table, AccessExclusiveLock, false) &&
	                  RelationGetNumberOfBlocks(table) == 0;

	if (table != NULL)
		relation_close(table, NoLock);
	UnlockRelationOid(relid, AccessShareLock);
	if (!is_emptied)
		return false;

	TableFreshness freshness = freshness_of_table(relid);

	return freshness.requested ||
	       (freshness.stored.rows > 0 && freshness.table.reason != REASON_REWRITTEN);
}

/* A file that this transaction made is emptied in place: refilled, it would look unchanged. */
static void
after_truncating(void)
{
	ListCell *cell;

	foreach (cell, requests_tables_without_own_rows())
	{
		if (was_emptied_in_place(lfirst_oid(cell)))
			after_load((Load){lfirst_oid(cell), InvalidCommandId, 0});
	}
}

/* For a table that the statement has read in full, which pays for a gather. */
static void
request_gather_if_stale(Oid relid)
{
	if (freshness_of_table(relid).table.state != FRESHNESS_STALE ||
	    !ConditionalLockRelationOid(relid, AccessShareLock))
		return;

	Relation table = try_relation_open(relid, NoLock);

	if (table != NULL && !RELATION_IS_OTHER_TEMP(table))
		requests_add(table, InvalidCommandId, (int64) refresh_estimate_rows(table), true);
	if (table != NULL)
		relation_close(table, NoLock);
	UnlockRelationOid(relid, AccessShareLock);
	CommandCounterIncrement();
}

/* Its command tag does not count the rows. CONCURRENTLY has inserted like any load, and deleted. */
static void
after_refreshing(const RefreshMatViewStmt *statement)
{
	Oid relid = find_table(statement->relation);

	if (!statement->concurrent)
		after_load((Load){relid, InvalidCommandId, write_counts_own_inserts(relid)});
	else if (may_write_statistics())
		request_gather_if_stale(relid);
}

static bool
has_option(List *options, const char *name)
{
	bool value = false;
	ListCell *cell;

	foreach (cell, options)
		if (strcmp(lfirst_node(DefElem, cell)->defname, name) == 0)
			value = defGetBoolean(lfirst(cell));
	return value;
}

/* Those that have statistics, of the named table and its partitions, or of all if NULL. */
static List *
maintained_tables(const RangeVar *name)
{
	Oid named = find_table(name);
	List *relids = NIL;
	List *candidates = list_make1_oid(named);
	ListCell *cell;

	if (name == NULL)
		candidates = stats_store_tables();
	else if (name->inh && get_rel_relkind(named) == RELKIND_PARTITIONED_TABLE)
		candidates = find_all_inheritors(named, NoLock, NULL);
	foreach (cell, candidates)
	{
		Oid relid = lfirst_oid(cell);
		char kind = get_rel_relkind(relid);

		if ((kind == RELKIND_RELATION || kind == RELKIND_MATVIEW) && has_statistics(relid) &&
		    stats_may_maintain(relid))
			relids = lappend_oid(relids, relid);
	}
	return relids;
}

static void
after_rewriting(const RangeVar *name)
{
	ListCell *cell;

	foreach (cell, maintained_tables(name))
		if (freshness_of_table(lfirst_oid(cell)).table.reason == REASON_REWRITTEN)
			request_gather_if_stale(lfirst_oid(cell));
}

static void
after_vacuum(const VacuumStmt *statement)
{
	bool rewrote = statement->is_vacuumcmd && has_option(statement->options, "full");
	bool analyzed = !statement->is_vacuumcmd || has_option(statement->options, "analyze");
	List *targets = statement->rels != NIL ? statement->rels : list_make1(makeNode(VacuumRelation));
	ListCell *cell;

	if ((!rewrote && !analyzed) || !may_write_statistics())
		return;
	foreach (cell, targets)
	{
		const VacuumRelation *target = lfirst(cell);

		if (rewrote)
			after_rewriting(target->relation);
		else
			settle_analyzed(maintained_tables(target->relation), target->va_cols == NIL);
	}
}

/* Other statements, such as COMMIT, may have been freed by the time they end. */
static bool
is_watched(const Node *statement)
{
	return IsA(statement, CopyStmt) || IsA(statement, CreateTableAsStmt) ||
	       IsA(statement, RefreshMatViewStmt) || IsA(statement, VacuumStmt) ||
	       IsA(statement, ClusterStmt) || IsA(statement, TruncateStmt);
}

static void
after_utility(Node *statement, CommandId command, uint64 rows)
{
	if (IsA(statement, CopyStmt) && ((CopyStmt *) statement)->is_from && rows >= MIN_LOAD_ROWS)
		after_load((Load){find_table(((CopyStmt *) statement)->relation), command, (int64) rows});
	else if (IsA(statement, CreateTableAsStmt) && rows >= MIN_LOAD_ROWS)
		after_creating(((CreateTableAsStmt *) statement)->into->rel, (int64) rows);
	else if (IsA(statement, RefreshMatViewStmt))
		after_refreshing((RefreshMatViewStmt *) statement);
	else if (IsA(statement, VacuumStmt))
		after_vacuum((VacuumStmt *) statement);
	else if (IsA(statement, ClusterStmt) && may_write_statistics())
		after_rewriting(((ClusterStmt *) statement)->relation);
	else if (IsA(statement, TruncateStmt))
		after_truncating();
}

static void
on_utility(PlannedStmt *planned, const char *text, bool is_read_only, ProcessUtilityContext context,
           ParamListInfo params, QueryEnvironment *environment, DestReceiver *destination,
           QueryCompletion *completion)
{
	QueryCompletion own_completion = {0};
	CommandId command = GetCurrentCommandId(false);
	Node *statement = is_watched(planned->utilityStmt) ? planned->utilityStmt : NULL;

	if (completion == NULL && statement != NULL)
		completion = &own_completion;
	next_utility(planned, text, is_read_only, context, params, environment, destination,
	             completion);
	if (statement != NULL)
		after_utility(statement, command, completion->nprocessed);
}

static void
on_transaction(XactEvent event, void *arg)
{
	if (event != XACT_EVENT_PRE_COMMIT)
		return;

	List *relids = requests_own_tables();

	if (relids != NIL && stats_available() && !XactReadOnly)
		settle_requests(relids);
	settle_rollups();
}

void
autogather_init(void)
{
	next_utility = ProcessUtility_hook != NULL ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = on_utility;
	next_executor_end = ExecutorEnd_hook != NULL ? ExecutorEnd_hook : standard_ExecutorEnd;
	ExecutorEnd_hook = on_executor_end;
	RegisterXactCallback(on_transaction, NULL);
}
