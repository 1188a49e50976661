/* The size of a foreign table. */
#include "postgres.h"

#include "access/table.h"
#include "fmgr.h"
#include "utils/fmgrprotos.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "estimate/foreign_rows.h"
#include "estimate/table.h"
#include "estimate/table_rows.h"
#include "settings.h"

static bool
was_analyzed_since(Oid relid, TimestampTz time)
{
	LOCAL_FCINFO(call, 1);

	InitFunctionCallInfoData(*call, NULL, 1, InvalidOid, NULL, NULL);
	call->args[0] = (NullableDatum){.value = ObjectIdGetDatum(relid)};

	Datum analyzed_at = pg_stat_get_last_analyze_time(call);

	return !call->isnull && DatumGetTimestampTz(analyzed_at) > time;
}

bool
foreign_stats_are_outdated(const TableStats *stats)
{
	Relation table = table_open(stats->relid, NoLock);
	double counted = table->rd_rel->reltuples;

	table_close(table, NoLock);
	return counted >= 0 && !table_sizes_are_close(counted, stats->rows) &&
	       was_analyzed_since(stats->relid, stats->gathered_at);
}

void
foreign_set_size(PlannerInfo *root, RelOptInfo *rel)
{
	if (cbo_estimator == ESTIMATOR_POSTGRES || !table_is_foreign(root, rel))
		return;

	const TableStats *stats = table_current_stats(root, rel, &rel->tuples);

	if (stats != NULL)
		rel->pages = stats->pages;
}
