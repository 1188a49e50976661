/* A gather from start to end: reads a table into a digest, and stores what that has learned. */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "access/tableam.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "settings.h"
#include "stats/freshness.h"
#include "stats/gather.h"
#include "stats/parallel_scan.h"
#include "stats/pieces.h"
#include "stats/progress.h"
#include "stats/rollup.h"

/* From PostgreSQL 16 on, a load extends a table by up to this many pages at a time. */
#define MOST_SPARE_PAGES 64

typedef struct Output
{
	Relation table;
	Digest *digest;
	TableSummary *summary;
} Output;

Bitmapset *
stats_eligible_columns(Relation table)
{
	Bitmapset *attnums = NULL;

	for (AttrNumber attnum = 1; attnum <= RelationGetNumberOfAttributes(table); attnum++)
	{
		Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(table), attnum - 1);

		if (!attribute->attisdropped && !compat_column_is_virtual(attribute) &&
		    !stats_column_excluded(RelationGetRelid(table), attnum))
			attnums = bms_add_member(attnums, attnum);
	}
	return attnums;
}

/* Of the columns that are not gathered now, those whose statistics are still usable. */
static Bitmapset *
columns_to_keep(Relation table, const Bitmapset *gathered)
{
	Bitmapset *others = bms_del_members(stats_eligible_columns(table), gathered);
	Bitmapset *volatile kept = NULL;

	if (bms_is_empty(others))
		return NULL;
	stats_hold();
	PG_TRY();
	{
		const TableStats *old = stats_table(RelationGetRelid(table));
		int attnum = 0;

		while (old != NULL && (attnum = bms_next_member(others, attnum)) > 0)
			if (stats_column(old, (AttrNumber) attnum) != NULL)
				kept = bms_add_member(kept, attnum);
	}
	PG_FINALLY();
	{
		stats_release();
	}
	PG_END_TRY();
	return kept;
}

DigestShape
stats_digest_shape(Relation table, const Bitmapset *attnums)
{
	return (DigestShape){.sketched = bms_copy(attnums),
	                     .sampled = bms_union(attnums, columns_to_keep(table, attnums)),
	                     .sample_rows = stats_sample_budget(table),
	                     .max_rows = INFINITY,
	                     .memory = (Size) maintenance_work_mem * 1024,
	                     .nshares = 1};
}

static BlockNumber
count_spare_pages(Relation table, BlockNumber pages)
{
	BlockNumber spare = 0;

	while (table->rd_tableam == GetHeapamTableAmRoutine() && spare < Min(pages, MOST_SPARE_PAGES))
	{
		Buffer buffer = ReadBuffer(table, pages - spare - 1);

		LockBuffer(buffer, BUFFER_LOCK_SHARE);

		bool is_unused = PageIsNew(BufferGetPage(buffer));

		UnlockReleaseBuffer(buffer);
		if (!is_unused)
			break;
		spare++;
	}
	return spare;
}

TableSummary
stats_begin_summary(Relation table)
{
	TableSummary summary = {.filenode = table->rd_rel->relfilenode,
	                        .natts = RelationGetNumberOfAttributes(table),
	                        .stats.gathered_at = GetCurrentTimestamp()};

	if (!RELKIND_HAS_STORAGE(table->rd_rel->relkind))
		return summary;
	summary.stats.pages = RelationGetNumberOfBlocks(table);
	summary.stats.spare_pages = count_spare_pages(table, summary.stats.pages);
	summary.stats.total_bytes = (double) DatumGetInt64(
	    OidFunctionCall1(F_PG_TABLE_SIZE, ObjectIdGetDatum(RelationGetRelid(table))));
	return summary;
}

static void
summarize(const Digest *digest, TableSummary *summary)
{
	TableStats *stats = &summary->stats;

	stats->rows = (double) digest->rows;
	stats->scanned_fraction = digest->fraction;
	stats->raw_bytes = digest->unsketched_bytes;
	stats->sample_rows = sample_builder_rows(digest->sample);
	summary->sample_sizes = palloc0(summary->natts * sizeof(uint32));
	stats->sparse_columns = sparse_rows_finish(digest->sparse, stats->sample_rows);
	if (stats->sparse_columns == NULL)
		return;
	stats->sparse_rows = (double) digest->sparse->offered_rows;
	stats->sparse_sample_rows = sample_builder_rows(digest->sparse->sample);
	summary->sparse_sample_sizes = palloc0(summary->natts * sizeof(uint32));
}

/* Stores what is in the buffer, and empties it. */
static void
write_piece(const Output *out, PieceKind kind, AttrNumber attnum, StringInfo body)
{
	piece_write(out->table, out->summary->stats.gathered_at, kind, attnum, body);
}

static void
write_column(Output *out, const DigestColumn *column, StringInfo body)
{
	AttrNumber attnum = column->attnum;
	ValueLayout layout = stats_layout_of(TupleDescAttr(RelationGetDescr(out->table), attnum - 1));
	SampleColumn *sample = sample_builder_next_column(out->digest->sample);
	ColumnDistribution distribution;
	ColumnStats stats;

	if (sample->nrows > 0 || out->summary->stats.rows == 0)
	{
		out->summary->sample_sizes[attnum - 1] = stats_encode_sample(body, sample, layout);
		write_piece(out, PIECE_SAMPLE, attnum, body);
	}
	if (out->summary->stats.sparse_sample_rows > 0)
	{
		out->summary->sparse_sample_sizes[attnum - 1] = stats_encode_sample(
		    body, sample_builder_next_column(out->digest->sparse->sample), layout);
		write_piece(out, PIECE_SPARSE_SAMPLE, attnum, body);
	}
	if (column->sketch == NULL)
		return;

	const Hll *hll = column_sketch_hll(column->sketch);
	int hll_size = (int) sketch_hll_encoded_size(hll);

	enlargeStringInfo(body, hll_size);
	sketch_hll_encode(hll, (uint8 *) body->data);
	body->len = hll_size;
	write_piece(out, PIECE_HLL, attnum, body);

	column_sketch_finish(column->sketch, out->summary->stats.rows, sample, &stats, &distribution);
	stats.mark = out->summary->stats.mark;
	stats.distribution_bytes = stats_encode_distribution(body, &distribution, layout);
	write_piece(out, PIECE_DISTRIBUTION, attnum, body);
	stats_encode_column(body, &stats, layout);
	write_piece(out, PIECE_SUMMARY, attnum, body);
	out->summary->stats.raw_bytes += column_sketch_total_width(column->sketch);
}

static void
delete_old_pieces(const Output *out)
{
	Bitmapset *kept = bms_difference(out->digest->shape.sampled, out->digest->shape.sketched);
	Oid relid = RelationGetRelid(out->table);

	if (bms_is_empty(kept))
	{
		stats_store_delete(relid, PIECE_ANY, ANY_ATTRIBUTE);
		return;
	}
	for (int attnum = WHOLE_TABLE; attnum <= out->summary->natts; attnum++)
	{
		stats_store_delete(relid, bms_is_member(attnum, kept) ? PIECE_SAMPLE : PIECE_ANY, attnum);
		stats_store_delete(relid, PIECE_SPARSE_SAMPLE, attnum);
	}
}

static void
write_table(Output *out)
{
	StringInfoData body;

	initStringInfo(&body);
	for (int i = 0; i < out->digest->ncolumns; i++)
	{
		if (!bms_is_member(out->digest->columns[i].attnum, out->digest->shape.sampled))
			continue;

		MemoryContext caller = MemoryContextSwitchTo(out->digest->scratch);

		write_column(out, &out->digest->columns[i], &body);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(out->digest->scratch);
	}
	stats_encode_table(&body, out->summary);
	write_piece(out, PIECE_SUMMARY, WHOLE_TABLE, &body);
}

void
stats_store_digest(Relation table, Digest *digest, TableSummary *summary)
{
	Output out = {table, digest, summary};

	digest_flush(digest);
	summarize(digest, summary);
	delete_old_pieces(&out);
	write_table(&out);
	stats_store_publish(RelationGetRelid(table));
}

/* A type's functions are the owner's choice. Any loader gets here, so its path must not count. */
OwnerScope
stats_become_owner(Relation table)
{
	OwnerScope scope;

	GetUserIdAndSecContext(&scope.user, &scope.security);
	SetUserIdAndSecContext(table->rd_rel->relowner, scope.security | SECURITY_RESTRICTED_OPERATION);
	scope.settings_level = NewGUCNestLevel();
	set_config_option("search_path", "pg_catalog, pg_temp", PGC_USERSET, PGC_S_SESSION,
	                  GUC_ACTION_SAVE, true, 0, false);
	return scope;
}

void
stats_leave_owner(OwnerScope scope)
{
	AtEOXact_GUC(false, scope.settings_level);
	SetUserIdAndSecContext(scope.user, scope.security);
}

static void
warn_if_imprecise(Relation table, const DigestShape *shape)
{
	if (!digest_is_precise(shape))
		ereport(NOTICE,
		        (errmsg("distinct counts of table \"%s\" may be less precise than cbo.ndv_error",
		                RelationGetRelationName(table)),
		         errdetail("Sketches for %d columns do not fit in memory at full size.",
		                   bms_num_members(shape->sketched)),
		         errhint("Increase maintenance_work_mem, or gather fewer columns at a time.")));
}

/* By the newest snapshot, as an older one may see a rewritten table as empty. */
static Digest *
read_table(Relation table, DigestShape shape, TableSummary *summary)
{
	PushActiveSnapshot(GetLatestSnapshot());
	summary->stats.mark = freshness_begin_gather(table, GetActiveSnapshot());

	BlockChoice choice = block_scan_choose(table, RelationGetNumberOfBlocks(table));

	/* Another method may fit any number of rows in a page. */
	if (table->rd_tableam == GetHeapamTableAmRoutine())
		shape.max_rows = (double) choice.pages * MaxHeapTuplesPerPage;
	shape.is_partial = choice.chosen_pages < choice.pages;
	warn_if_imprecise(table, &shape);
	progress_begin_scan(shape.is_partial ? PHASE_SAMPLING : PHASE_SCANNING, choice.chosen_pages);

	Digest *digest = parallel_scan(table, &choice, shape);

	PopActiveSnapshot();
	progress_set_phase(PHASE_STORING);
	if (shape.is_partial)
		digest_extrapolate(digest, (double) choice.chosen_pages / choice.pages);
	return digest;
}

void
stats_gather_rows(Relation table, const Bitmapset *attnums, int sample_rows)
{
	MemoryContext context =
	    AllocSetContextCreate(CurrentMemoryContext, "pg_cbo table", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	OwnerScope scope = stats_become_owner(table);
	DigestShape shape = stats_digest_shape(table, attnums);
	TableSummary summary = stats_begin_summary(table);

	shape.sample_rows = sample_rows;
	progress_begin_table(RelationGetRelid(table));
	stats_store_digest(table, read_table(table, shape, &summary), &summary);
	progress_end_table();
	stats_leave_owner(scope);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}

void
stats_gather(Relation table, const Bitmapset *attnums)
{
	stats_gather_rows(table, attnums, stats_sample_budget(table));
}
