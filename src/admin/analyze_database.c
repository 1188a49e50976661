/* The procedure cbo.analyze_database, which commits after each table. */
#include "postgres.h"

#include "access/relation.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "certificate/refresh.h"
#include "shards/gather.h"
#include "stats/access.h"
#include "stats/block_scan.h"
#include "stats/freshness.h"
#include "stats/gather.h"
#include "stats/progress.h"
#include "stats/rollup.h"
#include "stats/tables.h"

PG_FUNCTION_INFO_V1(cbo_analyze_database);

static void
require_own_transactions(FunctionCallInfo fcinfo)
{
	PreventCommandDuringRecovery("cbo.analyze_database()");
	PreventCommandIfReadOnly("cbo.analyze_database()");
	if (fcinfo->context == NULL || !IsA(fcinfo->context, CallContext) ||
	    castNode(CallContext, fcinfo->context)->atomic)
		ereport(ERROR, (errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
		                errmsg("cbo.analyze_database() cannot run inside a transaction block"),
		                errhint("Call it by itself, or use cbo.analyze().")));
}

static void
gather_local(Relation table, bool only_stale)
{
	if (!only_stale)
		stats_gather(table, stats_eligible_columns(table));
	else if (!freshness_refresh(table, true))
		return;
	if (!block_scan_would_sample(table))
		certificate_refresh(table, NULL);
}

static void
gather_shard(Relation table, bool only_stale)
{
	if (!only_stale || freshness_of_table(RelationGetRelid(table)).table.state != FRESHNESS_CURRENT)
		(void) foreign_gather(table, stats_eligible_columns(table));
}

/* The list is from an earlier transaction: the table may be gone, or someone else's. */
static void
analyze_table(Oid relid, bool only_stale)
{
	Relation table = try_relation_open(relid, ShareUpdateExclusiveLock);

	if (table == NULL)
		return;
	if (!RELATION_IS_OTHER_TEMP(table) && RelationIsPopulated(table) && stats_may_maintain(relid))
	{
		stats_store_wait(relid);
		if (table->rd_rel->relkind == RELKIND_FOREIGN_TABLE)
			gather_shard(table, only_stale);
		else
			gather_local(table, only_stale);
	}
	relation_close(table, NoLock);
}

Datum
cbo_analyze_database(PG_FUNCTION_ARGS)
{
	bool only_stale = !PG_ARGISNULL(0) && PG_GETARG_BOOL(0);
	ListCell *cell;

	require_own_transactions(fcinfo);
	SPI_connect_ext(SPI_OPT_NONATOMIC);

	/*
	 * The lists are in the procedure's memory, which outlasts the commits. Shards come last, so
	 * that one that is down does not keep local tables from their turn.
	 */
	List *tables = list_concat(stats_maintainable_tables(), stats_maintainable_shards());
	List *parents = stats_maintainable_partitioned_tables();

	stats_store_sweep();
	foreach (cell, list_concat_copy(tables, parents))
	{
		int done = foreach_current_index(cell);

		SPI_commit();

		MemoryContext procedure = MemoryContextSwitchTo(CurTransactionContext);

		progress_count_tables(Min(done, list_length(tables)), list_length(tables));
		PushActiveSnapshot(GetTransactionSnapshot());
		if (done < list_length(tables))
			analyze_table(lfirst_oid(cell), only_stale);
		else
			stats_rollups_renew(list_make1_oid(lfirst_oid(cell)));
		PopActiveSnapshot();
		MemoryContextSwitchTo(procedure);
	}
	progress_count_tables(0, 0);
	SPI_finish();
	PG_RETURN_VOID();
}
