/*
 * Judges statistics by what their table has been through since the gather.
 *
 * There are three witnesses, none of which needs the library in the writing session: the server's
 * counts of written rows, the table's size, and the catalogs. The store is read past the cache,
 * which has no place for statistics that are of no more use.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/tableam.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "compat.h"
#include "settings.h"
#include "stats/format.h"
#include "stats/freshness.h"
#include "stats/requests.h"
#include "stats/write_counts.h"

/* Planning sets stale statistics aside past this share of change: a sample of blocks does better.
 */
#define OUTGROWN_SHARE 0.3

/* What is known of a table now, beside its stored summary. */
typedef struct Evidence
{
	TableSummary summary;
	bool rewritten;
	double pages; /* negative if unknown */
	WriteCounts counts;
} Evidence;

const char *
freshness_state_name(FreshnessState state)
{
	static const char *const names[] = {[FRESHNESS_CURRENT] = "current",
	                                    [FRESHNESS_STALE] = "stale",
	                                    [FRESHNESS_MISSING] = "missing"};

	return names[state];
}

const char *
freshness_reason_text(FreshnessReason reason)
{
	static const char *const texts[] = {[REASON_NONE] = NULL,
	                                    [REASON_ROWS_CHANGED] = "rows changed",
	                                    [REASON_RESIZED] = "size changed",
	                                    [REASON_COUNTERS_RESET] = "counts of writes were reset",
	                                    [REASON_REWRITTEN] = "truncated or rewritten",
	                                    [REASON_TYPE_CHANGED] = "type changed",
	                                    [REASON_COLUMNS_STALE] = "some columns are stale",
	                                    [REASON_NOT_GATHERED] = "not gathered",
	                                    [REASON_UNPOPULATED] = "not populated"};

	return texts[reason];
}

/* One page is allowed for: a single row can add it. */
static double
resized_share(const TableStats *stats, double pages)
{
	if (stats->pages == 0)
		return pages;
	return fmax(fabs(pages - stats->pages) - 1, 0) / fmax(fmin(pages, stats->pages), 1);
}

/* Negative if unknown. */
static double
written_share(const WriteCounts *counts, const WriteMark *mark, double rows)
{
	return write_counts_are_kept() ? write_counts_since(counts, mark, rows) / fmax(rows, 1) : 0;
}

bool
freshness_is_outgrown(const TableStats *stats, double pages, bool count_writes)
{
	double limit = fmax(OUTGROWN_SHARE, cbo_stale_fraction);

	if (resized_share(stats, pages) > limit)
		return true;
	if (!count_writes)
		return false;

	WriteCounts counts = write_counts_read(stats->relid);

	return written_share(&counts, &stats->mark, stats->rows) > limit;
}

static Freshness
stale(FreshnessReason reason, double share)
{
	return (Freshness){FRESHNESS_STALE, reason,
	                   fmax(share, nextafter(cbo_stale_fraction, INFINITY))};
}

static Freshness
missing(FreshnessReason reason)
{
	return (Freshness){FRESHNESS_MISSING, reason, 1};
}

static Freshness
judge(const Evidence *evidence, const WriteMark *mark, double rows)
{
	if (evidence->rewritten)
		return stale(REASON_REWRITTEN, 1);

	const TableStats *table = &evidence->summary.stats;
	double written = written_share(&evidence->counts, mark, rows);
	double resized = evidence->pages >= 0 ? resized_share(table, evidence->pages) : 0;

	/* A column can be older than the table's own figures, which have counted the rows since. */
	if (written >= 0)
		written = fmax(written, fabs(table->rows - rows) / fmax(rows, 1));
	if (written > cbo_stale_fraction)
		return stale(REASON_ROWS_CHANGED, written);
	if (resized > cbo_stale_fraction)
		return stale(REASON_RESIZED, resized);
	if (written < 0)
		return stale(REASON_COUNTERS_RESET, 0);
	return (Freshness){FRESHNESS_CURRENT, REASON_NONE, write_counts_are_kept() ? written : resized};
}

/* Negative if that would mean waiting, or the table is another session's. */
static double
count_pages(Oid relid)
{
	if (!ConditionalLockRelationOid(relid, AccessShareLock))
		return -1;

	Relation table = try_relation_open(relid, AccessShareLock);
	double pages = -1;

	if (table != NULL)
	{
		if (!RELATION_IS_OTHER_TEMP(table))
			pages = RelationGetNumberOfBlocks(table);
		relation_close(table, AccessShareLock);
	}
	UnlockRelationOid(relid, AccessShareLock);
	return pages;
}

static const Piece *
find_summary(const List *pieces, AttrNumber attnum)
{
	const ListCell *cell;

	foreach (cell, pieces)
		if (((const Piece *) lfirst(cell))->label.attnum == attnum)
			return lfirst(cell);
	return NULL;
}

static Freshness
judge_column(const Evidence *evidence, const Piece *piece, const FormData_pg_attribute *attribute)
{
	if (piece == NULL)
		return missing(REASON_NOT_GATHERED);
	if (!stats_label_fits(&piece->label, attribute))
		return stale(REASON_TYPE_CHANGED, 1);

	ColumnStats counts = stats_decode_column_counts(piece);

	return judge(evidence, &counts.mark, counts.rows);
}

static void
judge_columns(TableFreshness *result, Oid relid, const Evidence *evidence, const List *pieces)
{
	for (AttrNumber attnum = 1; attnum <= result->natts; attnum++)
	{
		HeapTuple tuple = SearchSysCacheCopyAttNum(relid, attnum);
		Form_pg_attribute attribute = tuple != NULL ? (Form_pg_attribute) GETSTRUCT(tuple) : NULL;
		Freshness *column = &result->columns[attnum - 1];

		*column = missing(pieces != NIL ? REASON_NOT_GATHERED : result->table.reason);
		if (attribute == NULL || compat_column_is_virtual(attribute) ||
		    stats_column_excluded(relid, attnum))
			continue;
		if (pieces != NIL)
			*column = judge_column(evidence, find_summary(pieces, attnum), attribute);
		if (column->state == FRESHNESS_MISSING)
			result->missing_columns = bms_add_member(result->missing_columns, attnum);
		if (column->state != FRESHNESS_STALE)
			continue;
		result->stale_columns = bms_add_member(result->stale_columns, attnum);
		if (result->table.state == FRESHNESS_CURRENT)
			result->table = stale(REASON_COLUMNS_STALE, column->staleness);
	}
}

TableFreshness
freshness_of_table(Oid relid)
{
	TableFreshness result = {.table = missing(REASON_NOT_GATHERED)};
	List *pieces = stats_store_read(relid, PIECE_SUMMARY, ANY_ATTRIBUTE);
	const Piece *first = find_summary(pieces, WHOLE_TABLE);
	Evidence evidence = {.pages = first != NULL ? count_pages(relid) : -1};
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));

	if (!HeapTupleIsValid(tuple))
		return result;

	Form_pg_class class = (Form_pg_class) GETSTRUCT(tuple);

	if (!class->relispopulated)
		result.table = missing(REASON_UNPOPULATED);
	else if (first != NULL && first->label.row_type == class->reltype)
	{
		stats_decode_table(first, &evidence.summary);
		evidence.rewritten = class->relfilenode != evidence.summary.filenode;
		evidence.counts = write_counts_read(relid);
		result.table = judge(&evidence, &evidence.summary.stats.mark, evidence.summary.stats.rows);
	}
	result.requested = class->relispopulated && requests_read(relid) != NIL;
	result.natts = class->relnatts;
	result.columns = palloc(result.natts * sizeof(Freshness));
	judge_columns(&result, relid, &evidence,
	              result.table.state != FRESHNESS_MISSING ? pieces : NIL);
	list_free_deep(pieces);
	return result;
}
