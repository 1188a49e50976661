/* The queue is stored nowhere: the worker and the view both work it out from the tables' state. */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "certificate/refresh.h"
#include "compat.h"
#include "stats/access.h"
#include "stats/format.h"
#include "stats/freshness.h"
#include "stats/tables.h"
#include "updater/choices.h"
#include "updater/failures.h"
#include "updater/queue.h"
#include "updater/updater.h"

PG_FUNCTION_INFO_V1(cbo_auto_analyze_queue);

List *
queue_candidates(void)
{
	List *relids = stats_maintainable_tables();
	ListCell *cell;

	foreach (cell, relids)
		if (get_rel_persistence(lfirst_oid(cell)) == RELPERSISTENCE_TEMP)
			relids = foreach_delete_current(relids, cell);
	return relids;
}

/* A table that is gathered from sampled blocks is too large to be read whole unasked. */
static bool
was_read_whole(Oid relid)
{
	List *pieces = stats_store_read(relid, PIECE_SUMMARY, WHOLE_TABLE);
	TableSummary summary = {0};

	if (pieces != NIL)
		stats_decode_table(linitial(pieces), &summary);
	return summary.stats.scanned_fraction == 1;
}

bool
queue_wants_certificate(Oid relid)
{
	return certificate_wants_refresh(relid) && was_read_whole(relid);
}

static Job
job_by_freshness(Oid relid)
{
	TableFreshness freshness = freshness_of_table(relid);
	Freshness table = freshness.table;
	bool creates = cbo_auto_analyze == AUTO_ANALYZE_ALL && table.reason != REASON_UNPOPULATED;

	if (table.state == FRESHNESS_STALE || (table.state == FRESHNESS_MISSING && creates))
		return (Job){relid, freshness_reason_text(table.reason), table.staleness};
	if (freshness.requested)
		return (Job){relid, "requested by a load or ANALYZE", table.staleness};
	if (creates && freshness.missing_columns != NULL)
		return (Job){relid, "some columns are not gathered", 1};
	if (table.state == FRESHNESS_CURRENT && queue_wants_certificate(relid))
		return (Job){relid, "vacuumed", table.staleness};
	return (Job){relid, NULL, 0};
}

Job
queue_job_of(Oid relid)
{
	Job job = job_by_freshness(relid);

	if (job.reason != NULL && !choices_allow(relid))
		job.reason = NULL;
	return job;
}

static int
compare_jobs(const void *left, const void *right)
{
	const Job *a = left;
	const Job *b = right;

	if (a->staleness != b->staleness)
		return a->staleness > b->staleness ? -1 : 1;
	return (a->relid > b->relid) - (a->relid < b->relid);
}

void
queue_sort(Job *jobs, int count)
{
	qsort(jobs, count, sizeof(Job), compare_jobs);
}

/* Whatever made a table fail may make a look at it fail too, so such a one is only named. */
static int
list_jobs(const List *relids, Job *jobs)
{
	MemoryContext scratch =
	    AllocSetContextCreate(CurrentMemoryContext, "pg_cbo job", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	const ListCell *cell;
	int count = 0;

	foreach (cell, relids)
	{
		Oid relid = lfirst_oid(cell);

		CHECK_FOR_INTERRUPTS();
		jobs[count] =
		    failures_retry_at(relid) != 0 ? (Job){relid, "failed", -1} : queue_job_of(relid);
		count += jobs[count].reason != NULL;
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	return count;
}

Datum
cbo_auto_analyze_queue(PG_FUNCTION_ARGS)
{
	const ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	List *relids = queue_candidates();
	Job *jobs = palloc(list_length(relids) * sizeof(Job));
	int count = list_jobs(relids, jobs);

	InitMaterializedSRF(fcinfo, 0);
	queue_sort(jobs, count);
	for (int i = 0; i < count; i++)
	{
		Datum values[] = {Int32GetDatum(i + 1), ObjectIdGetDatum(jobs[i].relid),
		                  CStringGetTextDatum(jobs[i].reason), Float8GetDatum(jobs[i].staleness)};
		bool nulls[] = {false, false, false, jobs[i].staleness < 0};

		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	return (Datum) 0;
}
