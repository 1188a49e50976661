/* Brings a table's statistics up to date, by merging new rows into them if that is enough. */
#include "postgres.h"

#include <math.h>

#include "access/xact.h"
#include "optimizer/plancat.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "settings.h"
#include "stats/block_scan.h"
#include "stats/gather.h"
#include "stats/loaded_rows.h"
#include "stats/progress.h"
#include "stats/refresh.h"
#include "stats/requests.h"
#include "stats/rollup.h"
#include "stats/write_counts.h"

/* A merge saves little once the new rows are this many times the old, and a gather is more exact.
 */
#define MOST_MERGED_FACTOR 4

/* The new rows get a little more than their part of the sample, as their number is only a bound. */
#define SAMPLE_MARGIN 1.1
#define SPARE_SAMPLE_ROWS 100

typedef struct Demand
{
	double rows;
	bool only_loads; /* into the table's present file */
	bool with_columns;
} Demand;

static Demand
sum_requests(Relation table, const List *requests)
{
	Demand demand = {.only_loads = true};
	const ListCell *cell;

	foreach (cell, requests)
	{
		const Request *request = lfirst(cell);

		demand.rows += (double) request->rows;
		demand.with_columns |= request->with_columns != 0;
		demand.only_loads &=
		    TransactionIdIsValid(request->xid) && request->filenode == table->rd_rel->relfilenode;
	}
	return demand;
}

double
refresh_estimate_rows(Relation table)
{
	BlockNumber pages;
	double rows;
	double all_visible;

	estimate_rel_size(table, NULL, &pages, &rows, &all_visible);
	return rows;
}

/* Whoever gathered only some columns gets just those. Whoever gathered all gets added ones too. */
static Bitmapset *
columns_to_refresh(Relation table, const TableFreshness *freshness, bool wants_columns)
{
	Bitmapset *all = stats_eligible_columns(table);
	Bitmapset *existing = bms_difference(all, freshness->missing_columns);

	if (bms_is_empty(existing))
		return wants_columns ? all : NULL;
	return bms_next_member(freshness->missing_columns, 0) > freshness->stored_natts ? all
	                                                                                : existing;
}

/* None, if it is the table's own figures that are stale. */
static Bitmapset *
columns_still_current(const TableFreshness *freshness)
{
	Bitmapset *attnums = NULL;

	if (freshness->table.state != FRESHNESS_CURRENT &&
	    freshness->table.reason != REASON_COLUMNS_STALE)
		return NULL;
	for (int attnum = 1; attnum <= freshness->natts; attnum++)
		if (freshness->columns[attnum - 1].state == FRESHNESS_CURRENT)
			attnums = bms_add_member(attnums, attnum);
	return attnums;
}

/* Would the statistics be current after a merge of this many rows? */
static bool
merge_suffices(Relation table, const Refresh *refresh)
{
	const TableFreshness *freshness = &refresh->freshness;
	double old_rows = freshness->stored.rows;
	double new_rows = refresh->requested_rows;

	return freshness->is_mergeable && block_scan_is_divisible(table) &&
	       !bms_overlap(refresh->columns, freshness->missing_columns) &&
	       new_rows <= old_rows * MOST_MERGED_FACTOR &&
	       freshness->changed_rows - new_rows <= cbo_stale_fraction * (old_rows + new_rows);
}

Refresh
refresh_plan(Relation table, bool create_missing)
{
	Refresh refresh = {.freshness = freshness_of_table(RelationGetRelid(table)),
	                   .sample_rows = stats_sample_budget(table)};
	const TableFreshness *freshness = &refresh.freshness;

	if (!RelationIsPopulated(table))
		return refresh;

	Demand demand =
	    sum_requests(table, freshness->requested ? requests_read(RelationGetRelid(table)) : NIL);
	bool is_missing = freshness->table.state == FRESHNESS_MISSING;

	refresh.requested_rows = demand.rows;
	refresh.table_rows = refresh_estimate_rows(table);
	refresh.columns = create_missing ? stats_eligible_columns(table)
	                                 : columns_to_refresh(table, freshness, demand.with_columns);
	if (freshness->requested && demand.only_loads && merge_suffices(table, &refresh))
		refresh.method = REFRESH_MERGE;
	else if (freshness->requested || freshness->table.state == FRESHNESS_STALE ||
	         (create_missing && (is_missing || freshness->missing_columns != NULL)))
		refresh.method = REFRESH_GATHER;
	if (freshness->requested && !demand.with_columns && !create_missing)
		refresh.columns = NULL;
	if (!freshness->requested && refresh.method == REFRESH_GATHER)
		refresh.columns = bms_del_members(refresh.columns, columns_still_current(freshness));
	return refresh;
}

/*
 * Planning takes the rows to have grown with the pages. Rows that are neither stored nor merged
 * must therefore keep their part of the pages.
 */
static BlockNumber
pages_of_merged_rows(const TableSummary *summary, double rows)
{
	WriteCounts counts = write_counts_read(summary->stats.relid);
	double other_rows = write_counts_inserts_since(&counts, &summary->stats.mark, rows);

	return (BlockNumber) ceil(summary->stats.pages * rows / fmax(rows + other_rows, 1));
}

static Digest *
digest_loads(Relation table, const Refresh *refresh, const List *loads, double rows)
{
	DigestShape shape = stats_digest_shape(table, refresh->columns);
	const TableStats *stored = &refresh->freshness.stored;

	/* The merged sample is uniform, so it can be no denser than the stored one. */
	double rate =
	    fmin(refresh->sample_rows / (rows + stored->rows), stored->sample_rows / stored->rows);

	shape.sample_rows =
	    (int) fmin(rows * rate * SAMPLE_MARGIN + SPARE_SAMPLE_ROWS, refresh->sample_rows);

	Digest *digest = digest_create(RelationGetDescr(table), &shape);

	loaded_rows_digest(table, loads, digest);
	digest->shape.sample_rows = refresh->sample_rows;
	return digest;
}

/* Fails if a stored piece is damaged, or a request for more than a merge has just come. */
static bool
merge_loads(Relation table, const Refresh *refresh)
{
	List *loads = requests_take(RelationGetRelid(table), GetActiveSnapshot());
	Demand demand = sum_requests(table, loads);

	CommandCounterIncrement();
	if (loads == NIL || !demand.only_loads)
		return false;

	TableSummary summary = stats_begin_summary(table);

	progress_begin_table(RelationGetRelid(table));
	progress_begin_scan(PHASE_SCANNING,
	                    (BlockNumber) (summary.stats.pages * demand.rows /
	                                   (demand.rows + refresh->freshness.stored.rows)));

	Digest *digest = digest_loads(table, refresh, loads, demand.rows);

	progress_set_phase(PHASE_MERGING);
	summary.stats.relid = RelationGetRelid(table);
	summary.stats.mark = refresh->freshness.stored.mark;
	summary.stats.mark.inserted += digest->rows;

	bool is_merged = digest_merge_stored(digest, table);

	if (is_merged)
	{
		summary.stats.pages = pages_of_merged_rows(&summary, (double) digest->rows);
		stats_store_digest(table, digest, &summary);
	}
	digest_free(digest);
	progress_end_table();
	return is_merged;
}

static void
gather_without_predicate_locks(Relation table, const Refresh *refresh)
{
	TableSummary summary = stats_begin_summary(table);
	DigestShape shape = stats_digest_shape(table, refresh->columns);

	shape.sample_rows = refresh->sample_rows;
	summary.stats.mark = freshness_begin_gather(table, GetActiveSnapshot());

	Digest *digest = digest_create(RelationGetDescr(table), &shape);

	loaded_rows_digest_all(table, digest);
	stats_store_digest(table, digest, &summary);
}

/* Storing deletes them with the rest, though they hold for each zone that has not changed. */
static void
restore_certificates(Relation table, const Refresh *refresh, const List *pieces)
{
	Bitmapset *columns = stats_eligible_columns(table);
	const ListCell *cell;

	if (pieces == NIL || refresh->freshness.table.reason == REASON_REWRITTEN)
		return;
	stats_store_delete(RelationGetRelid(table), PIECE_CERTIFICATE, ANY_ATTRIBUTE);
	foreach (cell, pieces)
	{
		Piece *piece = lfirst(cell);

		if (piece->label.attnum == WHOLE_TABLE || bms_is_member(piece->label.attnum, columns))
			stats_store_write(&piece->label,
			                  &(StringInfoData){.data = piece->data, .len = (int) piece->size});
	}
	stats_store_publish(RelationGetRelid(table));
}

/* The requests and the rows are read by one snapshot, so no load is missed or counted twice. */
void
refresh_run(Relation table, const Refresh *refresh)
{
	if (refresh->method == REFRESH_NOTHING)
		return;

	MemoryContext context =
	    AllocSetContextCreate(CurrentMemoryContext, "pg_cbo refresh", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	OwnerScope scope = stats_become_owner(table);
	List *certificates =
	    stats_store_read(RelationGetRelid(table), PIECE_CERTIFICATE, ANY_ATTRIBUTE);

	PushActiveSnapshot(GetLatestSnapshot());
	if (refresh->method == REFRESH_GATHER || !merge_loads(table, refresh))
	{
		if (IsolationIsSerializable() && block_scan_is_divisible(table))
			gather_without_predicate_locks(table, refresh);
		else
			stats_gather_rows(table, refresh->columns, refresh->sample_rows);
	}
	PopActiveSnapshot();
	restore_certificates(table, refresh, certificates);
	stats_leave_owner(scope);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}

bool
freshness_refresh(Relation table, bool create_missing)
{
	Refresh refresh = refresh_plan(table, create_missing);

	refresh_run(table, &refresh);
	return refresh.method != REFRESH_NOTHING;
}
