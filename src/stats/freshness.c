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
#include "stats/write_counts.h"

/* Past this share of change, planning does better with a sample of blocks. */
#define OUTGROWN_SHARE 0.3

/* What is known of a table now, beside its stored summary. */
typedef struct Evidence
{
	TableSummary summary;
	const FormData_pg_class *class;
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
	                                    [REASON_COLUMN_CHANGED] = "column changed",
	                                    [REASON_COLUMNS_STALE] = "some columns are stale",
	                                    [REASON_NOT_GATHERED] = "not gathered",
	                                    [REASON_UNPOPULATED] = "not populated",
	                                    [REASON_EXCLUDED] = "excluded",
	                                    [REASON_VIRTUAL] = "virtual column"};

	return texts[reason];
}

double
freshness_comparable_pages(const TableStats *stats, double pages)
{
	return pages > 0 && pages < stats->pages ? fmin(pages + stats->spare_pages, stats->pages)
	                                         : pages;
}

/* One page is allowed for: a single row can add it. */
static double
resized_share(const TableStats *stats, double pages)
{
	if (stats->pages == 0)
		return pages;
	pages = freshness_comparable_pages(stats, pages);
	return fmax(fabs(pages - stats->pages) - 1, 0) / fmax(fmin(pages, stats->pages), 1);
}

/* Negative if unknown. */
static double
written_share(const WriteCounts *counts, const WriteMark *mark, double rows)
{
	return write_counts_are_kept() ? write_counts_since(counts, mark, rows) / fmax(rows, 1) : -1;
}

/*
 * Without counts of the writes, only vacuum and ANALYZE hear of deletions. Theirs may be the later
 * count of the rows if it is of as many pages.
 */
static double
recounted_share(const TableStats *stats, const FormData_pg_class *class)
{
	if (class->reltuples < 0 || freshness_comparable_pages(stats, class->relpages) < stats->pages)
		return 0;
	return fabs(class->reltuples - stats->rows) / fmax(stats->rows, 1);
}

bool
freshness_is_outgrown(const TableStats *stats, const FormData_pg_class *class, double pages)
{
	double limit = fmax(OUTGROWN_SHARE, cbo_stale_fraction);

	if (resized_share(stats, pages) > limit)
		return true;

	WriteCounts counts = write_counts_read(stats->relid);
	double written = written_share(&counts, &stats->mark, stats->rows);

	return (written >= 0 ? written : recounted_share(stats, class)) > limit;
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
	/* Nothing tells of the changes to a foreign table. */
	if (!RELKIND_HAS_STORAGE(evidence->class->relkind))
		return (Freshness){FRESHNESS_CURRENT, REASON_NONE, 0};
	if (mark->filenode != evidence->class->relfilenode)
		return stale(REASON_REWRITTEN, 1);

	const TableStats *table = &evidence->summary.stats;
	double written = written_share(&evidence->counts, mark, rows);
	double resized = evidence->pages >= 0 ? resized_share(table, evidence->pages) : 0;

	/* A column can be older than the table's own figures, which have counted the rows since. */
	double changed = fmax(written >= 0 ? written : recounted_share(table, evidence->class),
	                      fabs(table->rows - rows) / fmax(rows, 1));

	if (changed > cbo_stale_fraction)
		return stale(REASON_ROWS_CHANGED, changed);
	if (resized > cbo_stale_fraction)
		return stale(REASON_RESIZED, resized);
	if (written < 0 && write_counts_are_kept())
		return stale(REASON_COUNTERS_RESET, 0);
	return (Freshness){FRESHNESS_CURRENT, REASON_NONE, fmax(changed, resized)};
}

/* Negative if that would mean waiting, or the table is foreign or another session's. */
static double
count_pages(Oid relid)
{
	if (!ConditionalLockRelationOid(relid, AccessShareLock))
		return -1;

	Relation table = try_relation_open(relid, AccessShareLock);
	double pages = -1;

	if (table != NULL)
	{
		if (RELKIND_HAS_STORAGE(table->rd_rel->relkind) && !RELATION_IS_OTHER_TEMP(table))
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

/* A rewrite of a column's values deletes its pieces, but the table's summary remembers it. */
static Freshness
judge_absent_column(const TableSummary *summary, AttrNumber attnum)
{
	return attnum <= summary->natts && summary->sample_sizes[attnum - 1] > 0
	           ? stale(REASON_COLUMN_CHANGED, 1)
	           : missing(REASON_NOT_GATHERED);
}

static Freshness
judge_column(TableFreshness *result, const Evidence *evidence, const Piece *piece,
             const FormData_pg_attribute *attribute)
{
	if (piece == NULL)
		return judge_absent_column(&evidence->summary, attribute->attnum);
	if (!stats_label_fits(&piece->label, attribute))
		return stale(REASON_COLUMN_CHANGED, 1);

	ColumnStats counts = stats_decode_column_counts(piece);

	if (counts.rows != result->stored.rows ||
	    memcmp(&counts.mark, &result->stored.mark, sizeof(WriteMark)) != 0)
		result->is_mergeable = false;
	return judge(evidence, &counts.mark, counts.rows);
}

static void
note_column(TableFreshness *result, AttrNumber attnum, Freshness column)
{
	result->columns[attnum - 1] = column;
	if (column.state == FRESHNESS_MISSING)
		result->missing_columns = bms_add_member(result->missing_columns, attnum);
	if (column.state != FRESHNESS_STALE)
		return;
	result->stale_columns = bms_add_member(result->stale_columns, attnum);
	if (column.reason == REASON_COLUMN_CHANGED)
		result->is_mergeable = false;
	if (result->table.state == FRESHNESS_CURRENT)
		result->table = stale(REASON_COLUMNS_STALE, column.staleness);
}

static void
judge_columns(TableFreshness *result, const Evidence *evidence, const List *pieces)
{
	Oid relid = evidence->class->oid;

	result->natts = evidence->class->relnatts;
	result->columns = palloc(result->natts * sizeof(Freshness));
	for (AttrNumber attnum = 1; attnum <= evidence->class->relnatts; attnum++)
	{
		HeapTuple tuple = SearchSysCacheCopyAttNum(relid, attnum);
		Form_pg_attribute attribute = tuple != NULL ? (Form_pg_attribute) GETSTRUCT(tuple) : NULL;

		if (attribute == NULL || stats_column_excluded(relid, attnum))
			result->columns[attnum - 1] = missing(REASON_EXCLUDED);
		else if (compat_column_is_virtual(attribute))
			result->columns[attnum - 1] = missing(REASON_VIRTUAL);
		else if (result->table.state == FRESHNESS_MISSING)
			note_column(result, attnum, result->table);
		else
			note_column(result, attnum,
			            judge_column(result, evidence, find_summary(pieces, attnum), attribute));
	}
}

static void
judge_table(TableFreshness *result, Evidence *evidence, const Piece *summary)
{
	const TableStats *stats = &evidence->summary.stats;

	stats_decode_table(summary, &evidence->summary);
	evidence->counts = write_counts_read(stats->relid);
	result->table = judge(evidence, &stats->mark, stats->rows);
	result->stored = *stats;
	result->stored_natts = evidence->summary.natts;
	if (write_counts_are_kept())
		result->changed_rows = write_counts_since(&evidence->counts, &stats->mark, stats->rows);
	result->is_mergeable = result->table.reason != REASON_REWRITTEN && result->changed_rows >= 0;
}

TableFreshness
freshness_of_table(Oid relid)
{
	TableFreshness result = {.table = missing(REASON_NOT_GATHERED)};
	List *pieces = stats_store_read(relid, PIECE_SUMMARY, ANY_ATTRIBUTE);
	const Piece *summary = find_summary(pieces, WHOLE_TABLE);
	Evidence evidence = {.pages = summary != NULL ? count_pages(relid) : -1};
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));

	if (!HeapTupleIsValid(tuple))
		return result;
	evidence.class = (Form_pg_class) GETSTRUCT(tuple);
	if (!evidence.class->relispopulated)
		result.table = missing(REASON_UNPOPULATED);
	else if (summary != NULL && summary->label.row_type == evidence.class->reltype)
		judge_table(&result, &evidence, summary);
	result.requested = evidence.class->relispopulated && stats_store_has_requests(relid);
	judge_columns(&result, &evidence, pieces);
	list_free_deep(pieces);
	return result;
}
