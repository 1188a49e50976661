/*
 * The pass over a table.
 *
 * Rows are collected into batches and then sketched column by column, so that each column's
 * sketches stay in the processor's cache while they are used, however many columns there are.
 */
#include "postgres.h"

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
#include "stats/column_sketch.h"
#include "stats/format.h"
#include "stats/freshness.h"
#include "stats/gather.h"
#include "stats/sparse_rows.h"
#include "stats/value_type.h"

/* Shares of maintenance_work_mem. The sample gets what the sketches leave. */
#define SKETCH_SHARE 0.45
#define BATCH_SHARE 0.05
#define SLACK_SHARE 0.1 /* for the allocator, and for finishing a column */

/* The most of the sample's memory that the rows of mostly-null columns may take. */
#define SPARSE_SHARE 0.2

/* Not a power of two, or all columns' batches would compete for the same cache lines. */
#define MAX_BATCH_ROWS 2040
#define MAX_BATCH_BYTES ((Size) 1024 * 1024)

typedef struct PassColumn
{
	AttrNumber attnum;
	int16 length;
	bool by_value;
	int nbatched;
	Datum *batch;
	ColumnSketch *sketch; /* NULL if the column only counts toward the table's size */
} PassColumn;

typedef struct Pass
{
	Relation table;
	TableSummary summary;
	int ncolumns;
	PassColumn *columns;
	Bitmapset *sampled;
	SampleBuilder *sample;
	Size sample_memory;
	SparseRows *sparse;
	MemoryContext scratch;

	int batch_rows;
	int max_batch_rows;
	Size batch_bytes; /* copies of the batch's values that are passed by reference */
	Size max_batch_bytes;
	char *batch_data;
} Pass;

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

static SketchSizes
choose_sketch_sizes(const Pass *pass, double memory, int nsketches)
{
	int precision = sketch_hll_precision(cbo_ndv_error / 100);
	double max_rows = (double) pass->summary.stats.pages * MaxHeapTuplesPerPage;
	SketchSizes sizes =
	    column_sketch_sizes((Size) (memory / Max(nsketches, 1)), precision, max_rows);

	if (sizes.hll_precision < precision)
		ereport(NOTICE,
		        (errmsg("distinct counts of table \"%s\" may be less precise than cbo.ndv_error",
		                RelationGetRelationName(pass->table)),
		         errdetail("Sketches for %d columns do not fit in memory at full size.", nsketches),
		         errhint("Increase maintenance_work_mem, or gather fewer columns at a time.")));
	return sizes;
}

/* Divides maintenance_work_mem, and creates the sketches, the batch and the sample. */
static void
prepare(Pass *pass, const Bitmapset *attnums)
{
	TupleDesc desc = RelationGetDescr(pass->table);
	double memory = maintenance_work_mem * 1024.0;
	double sample_memory = memory * (1 - BATCH_SHARE - SLACK_SHARE);
	int nsketches = bms_num_members(attnums);
	SketchSizes sizes = choose_sketch_sizes(pass, memory * SKETCH_SHARE, nsketches);
	double batch_half = memory * BATCH_SHARE / 2;

	pass->max_batch_rows =
	    (int) Max(1, Min(batch_half / sizeof(Datum) / Max(nsketches, 1), MAX_BATCH_ROWS));
	pass->max_batch_bytes = Min((Size) batch_half, MAX_BATCH_BYTES);
	pass->batch_data = palloc(pass->max_batch_bytes);
	pass->columns = palloc0(desc->natts * sizeof(PassColumn));
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(desc, i);

		if (attribute->attisdropped)
			continue;

		PassColumn *column = &pass->columns[pass->ncolumns++];

		column->attnum = attribute->attnum;
		column->length = attribute->attlen;
		column->by_value = attribute->attbyval;
		if (!bms_is_member(column->attnum, attnums))
			continue;
		column->batch = palloc(pass->max_batch_rows * sizeof(Datum));
		column->sketch = column_sketch_create(attribute, sizes);
		sample_memory -= (double) column_sketch_memory(attribute, sizes);
	}
	pass->sample = sample_builder_create(desc, pass->sampled, cbo_sample_rows);
	pass->sample_memory = (Size) Max(sample_memory, 0);
	sample_builder_limit_memory(pass->sample, pass->sample_memory);
	pass->sparse = sparse_rows_create(desc, pass->sampled, cbo_sample_rows,
	                                  (Size) ((double) pass->sample_memory * SPARSE_SHARE));
}

static void
sample_row(Pass *pass, TupleTableSlot *slot)
{
	if (sparse_rows_add(pass->sparse, slot))
	{
		Size taken = Min(sample_builder_memory(pass->sparse->sample), pass->sample_memory);

		sample_builder_limit_memory(pass->sample, pass->sample_memory - taken);
	}
	sample_builder_add(pass->sample, slot);
}

static void
finish_samples(Pass *pass)
{
	TableStats *stats = &pass->summary.stats;

	stats->sample_rows = sample_builder_rows(pass->sample);
	stats->sparse_columns = sparse_rows_finish(pass->sparse, stats->sample_rows);
	if (stats->sparse_columns == NULL)
		return;
	stats->sparse_rows = (double) pass->sparse->offered_rows;
	stats->sparse_sample_rows = sample_builder_rows(pass->sparse->sample);
	pass->summary.sparse_sample_sizes = palloc0(pass->summary.natts * sizeof(uint32));
}

static void
flush_batch(Pass *pass)
{
	MemoryContext caller = MemoryContextSwitchTo(pass->scratch);

	for (int i = 0; i < pass->ncolumns; i++)
	{
		PassColumn *column = &pass->columns[i];

		if (column->sketch != NULL)
			column_sketch_add(column->sketch, column->batch, column->nbatched);
		column->nbatched = 0;
	}
	MemoryContextSwitchTo(caller);
	pass->batch_rows = 0;
	pass->batch_bytes = 0;
}

/* The value lies in a buffer that the scan will leave, so the batch needs its own copy. */
static inline void
batch_by_reference(Pass *pass, PassColumn *column, Datum value)
{
	Size size = column->length > 0 ? (Size) column->length : VARSIZE_ANY(DatumGetPointer(value));

	if (pass->batch_bytes + size > pass->max_batch_bytes)
	{
		column->batch[column->nbatched++] = value;
		flush_batch(pass);
		return;
	}

	char *copy = pass->batch_data + pass->batch_bytes;

	memcpy(copy, DatumGetPointer(value), size);
	pass->batch_bytes += MAXALIGN(size);
	column->batch[column->nbatched++] = PointerGetDatum(copy);
}

static void
batch_row(Pass *pass, TupleTableSlot *slot)
{
	PassColumn *end = pass->columns + pass->ncolumns;

	slot_getallattrs(slot);
	for (PassColumn *column = pass->columns; column < end; column++)
	{
		Datum value = slot->tts_values[column->attnum - 1];

		if (slot->tts_isnull[column->attnum - 1])
			continue;
		if (column->sketch == NULL)
			pass->summary.stats.raw_bytes += (double) value_width(column->length, value);
		else if (column->by_value)
			column->batch[column->nbatched++] = value;
		else
			batch_by_reference(pass, column, value);
	}
	if (++pass->batch_rows == pass->max_batch_rows)
		flush_batch(pass);
}

/*
 * The newest snapshot, as an older one may see a rewritten table as empty; and from the first
 * block, as the sample depends on the order of the rows.
 */
static void
scan_table(Pass *pass)
{
	PushActiveSnapshot(GetLatestSnapshot());
	pass->summary.stats.mark = freshness_begin_gather(pass->table, GetActiveSnapshot());

	TableScanDesc scan =
	    table_beginscan_strat(pass->table, GetActiveSnapshot(), 0, NULL, true, false);
	TupleTableSlot *slot = table_slot_create(pass->table, NULL);
	int64 rows = 0;

	for (; table_scan_getnextslot(scan, ForwardScanDirection, slot); rows++)
	{
		CHECK_FOR_INTERRUPTS();
		batch_row(pass, slot);
		sample_row(pass, slot);
	}
	flush_batch(pass);
	ExecDropSingleTupleTableSlot(slot);
	table_endscan(scan);
	PopActiveSnapshot();
	pass->summary.stats.rows = (double) rows;
	finish_samples(pass);
}

/* Stores what is in the buffer, and empties it. */
static void
write_piece(const Pass *pass, PieceKind kind, AttrNumber attnum, StringInfo body)
{
	PieceLabel label = {.gathered_at = pass->summary.stats.gathered_at,
	                    .relid = RelationGetRelid(pass->table),
	                    .row_type = pass->table->rd_rel->reltype,
	                    .attnum = attnum,
	                    .kind = (int16) kind};

	if (attnum != WHOLE_TABLE)
	{
		Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(pass->table), attnum - 1);

		label.type = attribute->atttypid;
		label.typmod = attribute->atttypmod;
		label.collation = attribute->attcollation;
	}
	stats_store_write(&label, body);
	resetStringInfo(body);
}

static void
write_column(Pass *pass, const PassColumn *column, StringInfo body)
{
	AttrNumber attnum = column->attnum;
	ValueLayout layout = stats_layout_of(TupleDescAttr(RelationGetDescr(pass->table), attnum - 1));
	SampleColumn *sample = sample_builder_next_column(pass->sample);
	ColumnDistribution distribution;
	ColumnStats stats;

	if (sample->nrows > 0 || pass->summary.stats.rows == 0)
	{
		pass->summary.sample_sizes[attnum - 1] = stats_encode_sample(body, sample, layout);
		write_piece(pass, PIECE_SAMPLE, attnum, body);
	}
	if (pass->summary.stats.sparse_sample_rows > 0)
	{
		pass->summary.sparse_sample_sizes[attnum - 1] =
		    stats_encode_sample(body, sample_builder_next_column(pass->sparse->sample), layout);
		write_piece(pass, PIECE_SPARSE_SAMPLE, attnum, body);
	}
	if (column->sketch == NULL)
		return;

	const Hll *hll = column_sketch_hll(column->sketch);
	int hll_size = (int) sketch_hll_encoded_size(hll);

	enlargeStringInfo(body, hll_size);
	sketch_hll_encode(hll, (uint8 *) body->data);
	body->len = hll_size;
	write_piece(pass, PIECE_HLL, attnum, body);

	column_sketch_finish(column->sketch, pass->summary.stats.rows, sample, &stats, &distribution);
	stats.mark = pass->summary.stats.mark;
	stats.distribution_bytes = stats_encode_distribution(body, &distribution, layout);
	write_piece(pass, PIECE_DISTRIBUTION, attnum, body);
	stats_encode_column(body, &stats, layout);
	write_piece(pass, PIECE_SUMMARY, attnum, body);
	pass->summary.stats.raw_bytes += column_sketch_total_width(column->sketch);
}

static void
delete_old_pieces(const Pass *pass, const Bitmapset *kept)
{
	Oid relid = RelationGetRelid(pass->table);

	if (bms_is_empty(kept))
	{
		stats_store_delete(relid, PIECE_ANY, ANY_ATTRIBUTE);
		return;
	}
	for (int attnum = WHOLE_TABLE; attnum <= pass->summary.natts; attnum++)
	{
		stats_store_delete(relid, bms_is_member(attnum, kept) ? PIECE_SAMPLE : PIECE_ANY, attnum);
		stats_store_delete(relid, PIECE_SPARSE_SAMPLE, attnum);
	}
}

static void
write_table(Pass *pass)
{
	StringInfoData body;

	initStringInfo(&body);
	for (int i = 0; i < pass->ncolumns; i++)
	{
		if (!bms_is_member(pass->columns[i].attnum, pass->sampled))
			continue;

		MemoryContext caller = MemoryContextSwitchTo(pass->scratch);

		write_column(pass, &pass->columns[i], &body);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(pass->scratch);
	}
	stats_encode_table(&body, &pass->summary);
	write_piece(pass, PIECE_SUMMARY, WHOLE_TABLE, &body);
}

static void
gather_table(Relation table, const Bitmapset *attnums)
{
	Oid relid = RelationGetRelid(table);
	Bitmapset *kept = columns_to_keep(table, attnums);
	Pass pass = {.table = table, .sampled = bms_union(attnums, kept)};
	TableSummary *summary = &pass.summary;

	pass.scratch =
	    AllocSetContextCreate(CurrentMemoryContext, "pg_cbo column", ALLOCSET_DEFAULT_SIZES);
	summary->filenode = table->rd_rel->relfilenode;
	summary->natts = RelationGetNumberOfAttributes(table);
	summary->sample_sizes = palloc0(summary->natts * sizeof(uint32));
	summary->stats.gathered_at = GetCurrentTimestamp();
	summary->stats.scanned_fraction = 1;
	summary->stats.pages = RelationGetNumberOfBlocks(table);
	summary->stats.total_bytes =
	    (double) DatumGetInt64(OidFunctionCall1(F_PG_TABLE_SIZE, ObjectIdGetDatum(relid)));

	prepare(&pass, attnums);
	scan_table(&pass);
	delete_old_pieces(&pass, kept);
	write_table(&pass);
	stats_store_publish(relid);
}

void
stats_gather(Relation table, const Bitmapset *attnums)
{
	/* Blocks stay small, so that little of maintenance_work_mem is allocated and unused. */
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "pg_cbo gather", 0,
	                                              ALLOCSET_DEFAULT_INITSIZE, (Size) 64 * 1024);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Oid user;
	int security;

	/* A type's functions are the owner's choice. An error restores all this by aborting. */
	GetUserIdAndSecContext(&user, &security);
	SetUserIdAndSecContext(table->rd_rel->relowner, security | SECURITY_RESTRICTED_OPERATION);

	int settings_level = NewGUCNestLevel();

	compat_restrict_search_path();
	gather_table(table, attnums);
	AtEOXact_GUC(false, settings_level);
	SetUserIdAndSecContext(user, security);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}
