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

static bool
gather(Relation table, bool only_stale)
{
	stats_store_wait(RelationGetRelid(table));
	if (only_stale)
		return freshness_refresh(table, true);
	stats_gather(table, stats_eligible_columns(table));
	return true;
}

/* The list is from an earlier transaction: the table may be gone, or someone else's. */
static void
analyze_table(Oid relid, bool only_stale)
{
	Relation table = try_relation_open(relid, ShareUpdateExclusiveLock);

	if (table == NULL)
		return;
	if (!RELATION_IS_OTHER_TEMP(table) && RelationIsPopulated(table) && stats_may_maintain(relid) &&
	    gather(table, only_stale) && !block_scan_would_sample(table))
		certificate_refresh(table, NULL);
	relation_close(table, NoLock);
}

Datum
cbo_analyze_database(PG_FUNCTION_ARGS)
{
	bool only_stale = !PG_ARGISNULL(0) && PG_GETARG_BOOL(0);
	ListCell *cell;

	require_own_transactions(fcinfo);
	SPI_connect_ext(SPI_OPT_NONATOMIC);

	/* The lists are in the procedure's memory, which outlasts the commits. */
	List *tables = stats_maintainable_tables();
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
