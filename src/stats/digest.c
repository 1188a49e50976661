/*
 * The state of a gather.
 *
 * Rows are collected into batches and then sketched column by column, so that each column's
 * sketches stay in the processor's cache while they are used, however many columns there are.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "utils/memutils.h"

#include "settings.h"
#include "sketch/mix.h"
#include "sketch/recurrence.h"
#include "stats/digest.h"

/* Shares of the memory. The sample gets what the sketches leave. */
#define SKETCH_SHARE 0.45
#define BATCH_SHARE 0.05
#define SLACK_SHARE 0.1 /* for the allocator, and for finishing a column */

/* The most of the sample's memory that the rows of mostly-null columns may take. */
#define SPARSE_SHARE 0.2

/* Not a power of two, or all columns' batches would compete for the same cache lines. */
#define MAX_BATCH_ROWS 8184
#define MAX_BATCH_BYTES ((Size) 1024 * 1024)

/* A share samples a little more than its part, as it may turn out to have more than its rows. */
#define SHARE_MARGIN 1.1

static SketchSizes
sketch_sizes(const DigestShape *shape)
{
	double memory = (double) shape->memory * SKETCH_SHARE / shape->nshares;

	return column_sketch_sizes((Size) (memory / Max(bms_num_members(shape->sketched), 1)),
	                           sketch_hll_precision(cbo_ndv_error / 100), shape->max_rows,
	                           shape->is_partial);
}

bool
digest_is_precise(const DigestShape *shape)
{
	return sketch_sizes(shape).hll_precision == sketch_hll_precision(cbo_ndv_error / 100);
}

/* Creates the batch and the sketches, and returns the memory that the sketches may come to take. */
static double
create_columns(Digest *digest, TupleDesc desc)
{
	const DigestShape *shape = &digest->shape;
	SketchSizes sizes = sketch_sizes(shape);
	int nsketches = Max(bms_num_members(shape->sketched), 1);
	double batch_half = (double) shape->memory / shape->nshares * BATCH_SHARE / 2;
	double memory = 0;

	digest->max_batch_rows =
	    (int) Max(1, Min(batch_half / sizeof(Datum) / nsketches, MAX_BATCH_ROWS));
	digest->max_batch_bytes = Min((Size) batch_half, MAX_BATCH_BYTES);
	digest->batch_data = palloc(digest->max_batch_bytes);
	digest->columns = palloc0(desc->natts * sizeof(DigestColumn));
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(desc, i);

		if (attribute->attisdropped)
			continue;

		DigestColumn *column = &digest->columns[digest->ncolumns++];

		column->attnum = attribute->attnum;
		column->length = attribute->attlen;
		column->by_value = attribute->attbyval;
		if (!bms_is_member(column->attnum, shape->sketched))
			continue;
		column->batch = palloc(digest->max_batch_rows * sizeof(Datum));
		column->sketch = column_sketch_create(attribute, sizes);
		memory += (double) column_sketch_memory(attribute, sizes);
	}
	return memory;
}

/* The table's sample gets what the sparse one leaves. */
static void
limit_sample_memory(Digest *digest)
{
	SampleBuilder *sparse = digest->sparse->sample;
	Size memory = digest->sample_memory;
	Size row_bytes = digest->sample_row_bytes;

	sample_builder_limit_memory(sparse, (Size) ((double) memory * SPARSE_SHARE));
	sample_builder_limit_row_bytes(sparse, (Size) ((double) row_bytes * SPARSE_SHARE));
	sample_builder_limit_memory(digest->sample,
	                            memory - Min(sample_builder_memory(sparse), memory));
	sample_builder_limit_row_bytes(digest->sample,
	                               row_bytes - Min(sample_builder_row_bytes(sparse), row_bytes));
}

static int
share_of_rows(const DigestShape *shape, int rows)
{
	return Min(rows, (int) ceil(rows * SHARE_MARGIN / shape->nshares));
}

/*
 * The merged sample is finished when the other shares and their sketches are gone. Until then only
 * its rows need room, but those of the share that is being merged need it twice.
 */
static void
create_samples(Digest *digest, TupleDesc desc, double sketch_memory)
{
	const DigestShape *shape = &digest->shape;
	double memory = (double) shape->memory * (1 - BATCH_SHARE - SLACK_SHARE);
	double shared_memory = fmax(memory - sketch_memory * shape->nshares, 0);

	digest->merged_sample_memory = (Size) fmax(memory - sketch_memory, 0);
	digest->sample_memory = digest->merged_sample_memory / shape->nshares;
	digest->sample_row_bytes =
	    shape->nshares > 1 ? (Size) (shared_memory / (shape->nshares + 1)) : SIZE_MAX;
	digest->sample =
	    sample_builder_create(desc, shape->sampled, share_of_rows(shape, shape->sample_rows));
	digest->sparse = sparse_rows_create(
	    desc, shape->sampled, share_of_rows(shape, Min(shape->sample_rows, MOST_SPARSE_ROWS)));
	sample_builder_reseed(digest->sample, shape->share);
	sample_builder_reseed(digest->sparse->sample, shape->share);
	limit_sample_memory(digest);
}

Digest *
digest_create(TupleDesc desc, const DigestShape *shape)
{
	/* Blocks stay small, so that little of the memory is allocated and unused. */
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "pg_cbo gather", 0,
	                                              ALLOCSET_DEFAULT_INITSIZE, (Size) 64 * 1024);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Digest *digest = palloc(sizeof(Digest));

	*digest = (Digest){
	    .context = context, .shape = *shape, .fraction = 1, .cluster = RECURRENCE_NO_CLUSTER};
	digest->shape.sketched = bms_copy(shape->sketched);
	digest->shape.sampled = bms_union(shape->sampled, shape->sketched);
	digest->scratch = AllocSetContextCreate(context, "pg_cbo column", ALLOCSET_DEFAULT_SIZES);
	create_samples(digest, desc, create_columns(digest, desc));
	MemoryContextSwitchTo(caller);
	return digest;
}

void
digest_free(Digest *digest)
{
	MemoryContextDelete(digest->context);
}

void
digest_flush(Digest *digest)
{
	MemoryContext caller = MemoryContextSwitchTo(digest->scratch);

	for (int i = 0; i < digest->ncolumns; i++)
	{
		DigestColumn *column = &digest->columns[i];

		if (column->sketch != NULL)
			column_sketch_add(column->sketch, column->batch, column->nbatched, digest->cluster);
		column->nbatched = 0;
	}
	MemoryContextSwitchTo(caller);
	digest->batch_rows = 0;
	digest->batch_bytes = 0;
}

/* The value lies in a buffer that the scan will leave, so the batch needs its own copy. */
static inline void
batch_by_reference(Digest *digest, DigestColumn *column, Datum value)
{
	Size size = column->length > 0 ? (Size) column->length : VARSIZE_ANY(DatumGetPointer(value));

	if (digest->batch_bytes + size > digest->max_batch_bytes ||
	    (column->length == -1 && VARATT_IS_EXTERNAL(DatumGetPointer(value)) &&
	     !VARATT_IS_EXTERNAL_ONDISK(DatumGetPointer(value))))
	{
		column->batch[column->nbatched++] = value;
		digest_flush(digest);
		return;
	}

	char *copy = digest->batch_data + digest->batch_bytes;

	memcpy(copy, DatumGetPointer(value), size);
	digest->batch_bytes += MAXALIGN(size);
	column->batch[column->nbatched++] = PointerGetDatum(copy);
}

static void
batch_row(Digest *digest, TupleTableSlot *slot)
{
	DigestColumn *end = digest->columns + digest->ncolumns;

	slot_getallattrs(slot);
	for (DigestColumn *column = digest->columns; column < end; column++)
	{
		Datum value = slot->tts_values[column->attnum - 1];

		if (slot->tts_isnull[column->attnum - 1])
			continue;
		if (column->sketch == NULL)
			digest->unsketched_bytes += (double) value_width(column->length, value);
		else if (column->by_value)
			column->batch[column->nbatched++] = value;
		else
			batch_by_reference(digest, column, value);
	}
	if (++digest->batch_rows == digest->max_batch_rows)
		digest_flush(digest);
}

void
digest_add_row(Digest *digest, TupleTableSlot *slot)
{
	digest->rows++;
	batch_row(digest, slot);
	if (sparse_rows_add(digest->sparse, slot))
		limit_sample_memory(digest);
	sample_builder_add(digest->sample, slot);
}

void
digest_begin_cluster(Digest *digest)
{
	digest_flush(digest);
	digest->cluster++;
}

void
digest_extrapolate(Digest *digest, double fraction)
{
	Assert(digest->shape.is_partial && fraction > 0);
	if (fraction >= 1)
		return;
	digest_flush(digest);
	digest->fraction = fraction;
	digest->rows = (int64) rint((double) digest->rows / fraction);
	digest->unsketched_bytes /= fraction;
	for (int i = 0; i < digest->ncolumns; i++)
		if (digest->columns[i].sketch != NULL)
			column_sketch_extrapolate(digest->columns[i].sketch, fraction);
	sample_builder_scale(digest->sample, 1 / fraction);
	sparse_rows_scale(digest->sparse, 1 / fraction);
}

/* Tells digests of different columns apart. */
static uint64
signature_of(const Digest *digest)
{
	uint64 signature = 0;

	for (int i = 0; i < digest->ncolumns; i++)
	{
		const DigestColumn *column = &digest->columns[i];
		int32 facts[] = {column->length, column->by_value, column->sketch != NULL};

		if (bms_is_member(column->attnum, digest->shape.sampled))
			signature = sketch_mix(signature ^
			                       value_hash_bytes((char *) facts, sizeof(facts), column->attnum));
	}
	return signature;
}

void
digest_serialize(Digest *digest, ByteSink *sink)
{
	uint64 signature = signature_of(digest);

	digest_flush(digest);
	SINK_PUT(sink, signature);
	SINK_PUT(sink, digest->rows);
	SINK_PUT(sink, digest->fraction);
	SINK_PUT(sink, digest->unsketched_bytes);
	for (int i = 0; i < digest->ncolumns; i++)
		if (digest->columns[i].sketch != NULL)
			column_sketch_serialize(digest->columns[i].sketch, sink);
	sparse_rows_serialize(digest->sparse, sink);
	sample_builder_serialize(digest->sample, sink);
}

void
digest_merge_totals(Digest *into, int64 rows, double fraction, double unsketched_bytes)
{
	double rows_read = (double) into->rows * into->fraction + (double) rows * fraction;

	digest_flush(into);
	into->rows += rows;
	into->fraction = into->rows > 0 ? rows_read / (double) into->rows : 1;
	into->unsketched_bytes += unsketched_bytes;
	into->sample_memory = into->merged_sample_memory;
	sample_builder_allow_rows(into->sample, into->shape.sample_rows);
	sample_builder_allow_rows(into->sparse->sample, Min(into->shape.sample_rows, MOST_SPARSE_ROWS));
	into->sample_row_bytes = SIZE_MAX;
	limit_sample_memory(into);
}

void
digest_merge_serialized(Digest *into, ByteSource *source)
{
	uint64 signature;
	int64 rows;
	double fraction;
	double unsketched_bytes;

	SOURCE_GET(source, signature);
	byte_source_require(signature == signature_of(into));
	SOURCE_GET(source, rows);
	SOURCE_GET(source, fraction);
	SOURCE_GET(source, unsketched_bytes);
	digest_merge_totals(into, rows, fraction, unsketched_bytes);
	for (int i = 0; i < into->ncolumns; i++)
	{
		if (into->columns[i].sketch == NULL)
			continue;

		MemoryContext caller = MemoryContextSwitchTo(into->scratch);

		CHECK_FOR_INTERRUPTS();
		column_sketch_merge_serialized(into->columns[i].sketch, source);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(into->scratch);
	}
	sparse_rows_merge_serialized(into->sparse, source);
	limit_sample_memory(into);
	sample_builder_merge_serialized(into->sample, source);
}
