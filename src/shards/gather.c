/*
 * Gathers a foreign table's statistics: on its server if that has pg_cbo, and otherwise from the
 * sample that its wrapper takes for ANALYZE. As there, the owner's user mapping is used.
 */
#include "postgres.h"

#include "commands/vacuum.h"
#include "executor/tuptable.h"
#include "foreign/fdwapi.h"
#include "foreign/foreign.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "shards/gather.h"
#include "shards/import.h"
#include "stats/gather.h"
#include "stats/rollup.h"

/* What ANALYZE takes by default. Distinct counts need that many, however few rows are kept. */
#define FEWEST_FETCHED_ROWS 30000

static void
digest_rows(Digest *digest, Relation table, HeapTuple *rows, int nrows)
{
	TupleTableSlot *slot = MakeSingleTupleTableSlot(RelationGetDescr(table), &TTSOpsHeapTuple);

	for (int i = 0; i < nrows; i++)
	{
		CHECK_FOR_INTERRUPTS();
		digest_add_row(digest, ExecStoreHeapTuple(rows[i], slot, true));
	}
	ExecDropSingleTupleTableSlot(slot);
}

static bool
sample_through_wrapper(Relation table, DigestShape shape)
{
	FdwRoutine *wrapper = GetFdwRoutineForRelation(table, false);
	TableSummary summary = stats_begin_summary(table);
	AcquireSampleRowsFunc acquire;

	if (wrapper->AnalyzeForeignTable == NULL ||
	    !wrapper->AnalyzeForeignTable(table, &acquire, &summary.stats.pages))
		return false;

	int wanted = Max(shape.sample_rows, FEWEST_FETCHED_ROWS);
	HeapTuple *rows = palloc(wanted * sizeof(HeapTuple));
	double all_rows = 0;
	double dead_rows = 0;
	int nrows = acquire(table, DEBUG2, rows, wanted, &all_rows, &dead_rows);

	shape.max_rows = nrows;
	shape.is_partial = nrows > 0 && nrows < all_rows;

	Digest *digest = digest_create(RelationGetDescr(table), &shape);

	digest_rows(digest, table, rows, nrows);
	if (shape.is_partial)
		digest_extrapolate(digest, nrows / all_rows);
	summary.stats.total_bytes = (double) summary.stats.pages * BLCKSZ;
	stats_store_digest(table, digest, &summary);
	return true;
}

static void
name_table_in_error(void *name)
{
	errcontext("gathering statistics of foreign table \"%s\"", (const char *) name);
}

bool
foreign_gather(Relation table, const Bitmapset *attnums)
{
	MemoryContext context =
	    AllocSetContextCreate(CurrentMemoryContext, "pg_cbo foreign table", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	ErrorContextCallback where = {error_context_stack, name_table_in_error,
	                              pstrdup(RelationGetRelationName(table))};
	OwnerScope scope = stats_become_owner(table);
	DigestShape shape = stats_digest_shape(table, attnums);
	bool is_gathered = true;

	shape.sample_rows = stats_sample_budget(table);
	error_context_stack = &where;
	if (shard_can_export(table))
		shard_import(table, shape.sampled, shape.sample_rows);
	else
		is_gathered = sample_through_wrapper(table, shape);
	error_context_stack = where.previous;
	stats_leave_owner(scope);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	if (!is_gathered)
		ereport(WARNING, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		                  errmsg("skipping foreign table \"%s\"", RelationGetRelationName(table)),
		                  errdetail("Its foreign-data wrapper cannot sample it.")));
	return is_gathered;
}
