/*
 * Encodes statistics as they lie in memory, so that loading is little more than copying. Like the
 * heap around it, the format belongs to one architecture.
 */
#include "postgres.h"

#include "access/tupmacs.h"
#include "catalog/pg_type.h"

#include "compat.h"
#include "stats/format.h"

#define MAX_ONE_BYTE_CODES 256

typedef struct Reader
{
	const char *at;
	const char *end;
} Reader;

#define PUT(out, field) put_bytes(out, &(field), sizeof(field))
#define GET(reader, field) memcpy(&(field), take(reader, sizeof(field)), sizeof(field))

static char *
reserve(StringInfo out, Size size)
{
	enlargeStringInfo(out, (int) size);
	out->len += (int) size;
	return out->data + out->len - size;
}

static void
put_bytes(StringInfo out, const void *bytes, Size size)
{
	if (size > 0)
		memcpy(reserve(out, size), bytes, size);
}

static Reader
reader_of(const Piece *piece)
{
	return (Reader){piece->data, piece->data + piece->size};
}

/* The checksum has passed, so this guards only against a fault in this file, or a forged row. */
static void
require(bool is_well_formed)
{
	if (!is_well_formed)
		ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED), errmsg("stored statistics are malformed"),
		                errhint("Remove them with cbo.drop_stats().")));
}

static const char *
take(Reader *reader, Size size)
{
	require(size <= (Size) (reader->end - reader->at));
	reader->at += size;
	return reader->at - size;
}

static bool
take_flag(Reader *reader)
{
	return *take(reader, 1) != 0;
}

/* A count of things that follow, of a byte at least each. */
static int
take_count(Reader *reader)
{
	int count;

	GET(reader, count);
	require(count >= 0 && count <= reader->end - reader->at);
	return count;
}

static void *
take_copy(Reader *reader, Size size)
{
	const char *bytes = take(reader, size);

	return memcpy(palloc(size), bytes, size);
}

static inline Size
size_of(ValueLayout layout, const char *value)
{
	return layout.length > 0 ? (Size) layout.length : VARSIZE(value);
}

static inline Size
padded(ValueLayout layout, Size size)
{
	return layout.alignment == TYPALIGN_DOUBLE ? MAXALIGN(size) : INTALIGN(size);
}

/* Values passed by value take four bytes where that is enough. */
static bool
is_narrow(ValueLayout layout)
{
	return layout.length <= (int) sizeof(int32);
}

static void
put_immediate_values(StringInfo out, const Datum *values, int count, ValueLayout layout)
{
	if (!is_narrow(layout))
	{
		put_bytes(out, values, count * sizeof(Datum));
		return;
	}

	char *at = reserve(out, count * sizeof(int32));

	for (int i = 0; i < count; i++)
	{
		int32 narrow = DatumGetInt32(values[i]);

		memcpy(at + i * sizeof(int32), &narrow, sizeof(int32));
	}
}

static void
get_immediate_values(Reader *reader, Datum *values, int count, ValueLayout layout)
{
	if (!is_narrow(layout))
	{
		memcpy(values, take(reader, count * sizeof(Datum)), count * sizeof(Datum));
		return;
	}

	const char *at = take(reader, count * sizeof(int32));

	for (int i = 0; i < count; i++)
	{
		int32 narrow;

		memcpy(&narrow, at + i * sizeof(int32), sizeof(int32));
		values[i] = Int32GetDatum(narrow);
	}
}

/* The values must be plain: not toasted, and with full headers. Returns their size in memory. */
static Size
put_values(StringInfo out, const Datum *values, int count, ValueLayout layout)
{
	uint32 total = 0;

	if (layout.by_value)
	{
		put_immediate_values(out, values, count, layout);
		return count * sizeof(Datum);
	}
	for (int i = 0; i < count; i++)
		total += padded(layout, size_of(layout, DatumGetPointer(values[i])));
	PUT(out, total);

	char *at = memset(reserve(out, total), 0, total);

	for (int i = 0; i < count; i++)
	{
		Size size = size_of(layout, DatumGetPointer(values[i]));

		memcpy(at, DatumGetPointer(values[i]), size);
		at += padded(layout, size);
	}
	return count * sizeof(Datum) + total;
}

static Datum *
get_values(Reader *reader, Datum *values, int count, ValueLayout layout)
{
	uint32 total;

	if (layout.by_value)
	{
		get_immediate_values(reader, values, count, layout);
		return values;
	}
	GET(reader, total);

	const char *start = take_copy(reader, total);
	Reader copy = {start, start + total};

	for (int i = 0; i < count; i++)
	{
		require(layout.length > 0 || (copy.end - copy.at >= VARHDRSZ && VARATT_IS_4B_U(copy.at) &&
		                              VARSIZE(copy.at) >= VARHDRSZ));
		values[i] = PointerGetDatum(take(&copy, padded(layout, size_of(layout, copy.at))));
	}
	return values;
}

void
stats_encode_table(StringInfo out, const TableSummary *summary)
{
	PUT(out, summary->stats.rows);
	PUT(out, summary->stats.pages);
	PUT(out, summary->stats.spare_pages);
	PUT(out, summary->stats.raw_bytes);
	PUT(out, summary->stats.total_bytes);
	PUT(out, summary->stats.sample_rows);
	PUT(out, summary->stats.mark);
	PUT(out, summary->stats.scanned_fraction);
	PUT(out, summary->filenode);
	PUT(out, summary->natts);
	put_bytes(out, summary->sample_sizes, summary->natts * sizeof(uint32));
	PUT(out, summary->stats.sparse_sample_rows);
	if (summary->stats.sparse_sample_rows == 0)
		return;
	PUT(out, summary->stats.sparse_rows);
	put_bytes(out, summary->sparse_sample_sizes, summary->natts * sizeof(uint32));
	for (int attnum = 1; attnum <= summary->natts; attnum++)
		appendStringInfoCharMacro(out, bms_is_member(attnum, summary->stats.sparse_columns));
}

void
stats_decode_table(const Piece *piece, TableSummary *summary)
{
	Reader reader = reader_of(piece);

	summary->stats.relid = piece->label.relid;
	summary->stats.gathered_at = piece->label.gathered_at;
	GET(&reader, summary->stats.rows);
	GET(&reader, summary->stats.pages);
	GET(&reader, summary->stats.spare_pages);
	GET(&reader, summary->stats.raw_bytes);
	GET(&reader, summary->stats.total_bytes);
	GET(&reader, summary->stats.sample_rows);
	GET(&reader, summary->stats.mark);
	GET(&reader, summary->stats.scanned_fraction);
	GET(&reader, summary->filenode);
	summary->natts = take_count(&reader);
	summary->sample_sizes = take_copy(&reader, summary->natts * sizeof(uint32));
	GET(&reader, summary->stats.sparse_sample_rows);
	if (summary->stats.sparse_sample_rows == 0)
		return;
	GET(&reader, summary->stats.sparse_rows);
	summary->sparse_sample_sizes = take_copy(&reader, summary->natts * sizeof(uint32));
	for (int attnum = 1; attnum <= summary->natts; attnum++)
		if (take_flag(&reader))
			summary->stats.sparse_columns = bms_add_member(summary->stats.sparse_columns, attnum);
}

void
stats_encode_column(StringInfo out, const ColumnStats *column, ValueLayout layout)
{
	Datum range[2] = {column->min, column->max};

	PUT(out, column->rows);
	PUT(out, column->mark);
	PUT(out, column->nulls);
	PUT(out, column->ndv);
	PUT(out, column->avg_width);
	PUT(out, column->max_width);
	PUT(out, column->max_frequency);
	PUT(out, column->self_join_rows);
	PUT(out, column->distribution_bytes);
	PUT(out, column->has_range);
	if (column->has_range)
		put_values(out, range, lengthof(range), layout);
}

ColumnStats
stats_decode_column_counts(const Piece *piece)
{
	Reader reader = reader_of(piece);
	ColumnStats column = {0};

	GET(&reader, column.rows);
	GET(&reader, column.mark);
	return column;
}

ColumnStats *
stats_decode_column(const Piece *piece, ValueLayout layout)
{
	Reader reader = reader_of(piece);
	ColumnStats *column = palloc0(sizeof(ColumnStats));
	Datum range[2] = {0};

	column->gathered_at = piece->label.gathered_at;
	GET(&reader, column->rows);
	GET(&reader, column->mark);
	GET(&reader, column->nulls);
	GET(&reader, column->ndv);
	GET(&reader, column->avg_width);
	GET(&reader, column->max_width);
	GET(&reader, column->max_frequency);
	GET(&reader, column->self_join_rows);
	GET(&reader, column->distribution_bytes);
	column->has_range = take_flag(&reader);
	if (column->has_range)
		get_values(&reader, range, lengthof(range), layout);
	column->min = range[0];
	column->max = range[1];
	return column;
}

Size
stats_encode_distribution(StringInfo out, const ColumnDistribution *distribution,
                          ValueLayout layout)
{
	int nhot = distribution->nhot;
	Size memory = sizeof(ColumnDistribution) + nhot * (sizeof(uint32) + sizeof(double));

	PUT(out, distribution->nhot);
	PUT(out, distribution->nquantiles);
	put_bytes(out, distribution->hot_hashes, nhot * sizeof(uint32));
	put_bytes(out, distribution->hot_counts, nhot * sizeof(double));
	memory += put_values(out, distribution->hot_values, nhot, layout);
	memory += put_values(out, distribution->quantiles, distribution->nquantiles, layout);
	return memory;
}

ColumnDistribution *
stats_decode_distribution(const Piece *piece, ValueLayout layout)
{
	Reader reader = reader_of(piece);
	ColumnDistribution *distribution = palloc(sizeof(ColumnDistribution));
	int nhot = take_count(&reader);
	int nquantiles = take_count(&reader);

	distribution->nhot = nhot;
	distribution->nquantiles = nquantiles;
	distribution->hot_hashes = take_copy(&reader, nhot * sizeof(uint32));
	distribution->hot_counts = take_copy(&reader, nhot * sizeof(double));
	distribution->hot_values = get_values(&reader, palloc(nhot * sizeof(Datum)), nhot, layout);
	distribution->quantiles =
	    get_values(&reader, palloc(nquantiles * sizeof(Datum)), nquantiles, layout);
	return distribution;
}

static void
put_codes(StringInfo out, const SampleColumn *sample)
{
	if (sample->ncodes > MAX_ONE_BYTE_CODES)
	{
		put_bytes(out, sample->codes, sample->nrows * sizeof(uint16));
		return;
	}

	uint8 *narrow = (uint8 *) reserve(out, sample->nrows);

	for (int row = 0; row < sample->nrows; row++)
		narrow[row] = (uint8) sample->codes[row];
}

static uint16 *
get_codes(Reader *reader, int nrows, int ncodes)
{
	if (ncodes > MAX_ONE_BYTE_CODES)
		return take_copy(reader, nrows * sizeof(uint16));

	const uint8 *narrow = (const uint8 *) take(reader, nrows);
	uint16 *codes = palloc(nrows * sizeof(uint16));

	for (int row = 0; row < nrows; row++)
		codes[row] = narrow[row];
	return codes;
}

static int
highest_code(const SampleColumn *sample)
{
	uint16 highest = 0;

	for (int row = 0; row < sample->nrows; row++)
		highest = Max(highest, sample->codes[row]);
	return highest;
}

Size
stats_encode_sample(StringInfo out, const SampleColumn *sample, ValueLayout layout)
{
	bool hashed = sample->hashes != NULL;
	Size hash_bytes = hashed ? sample->ncodes * sizeof(uint32) : 0;

	PUT(out, sample->nrows);
	PUT(out, sample->ncodes);
	PUT(out, hashed);
	put_codes(out, sample);
	put_bytes(out, sample->hashes, hash_bytes);
	return sizeof(SampleColumn) + sample->nrows * sizeof(uint16) + hash_bytes +
	       put_values(out, sample->values + SAMPLE_FIRST_CODE, sample->ncodes - SAMPLE_FIRST_CODE,
	                  layout);
}

SampleColumn *
stats_decode_sample(const Piece *piece, ValueLayout layout)
{
	Reader reader = reader_of(piece);
	SampleColumn *sample = palloc(sizeof(SampleColumn));

	sample->nrows = take_count(&reader);
	GET(&reader, sample->ncodes);
	require(sample->ncodes >= SAMPLE_FIRST_CODE && sample->ncodes <= PG_UINT16_MAX + 1);

	bool hashed = take_flag(&reader);

	sample->codes = get_codes(&reader, sample->nrows, sample->ncodes);
	require(highest_code(sample) < sample->ncodes);
	sample->hashes = hashed ? take_copy(&reader, sample->ncodes * sizeof(uint32)) : NULL;

	Datum *values = palloc(sample->ncodes * sizeof(Datum));

	values[SAMPLE_CODE_NULL] = values[SAMPLE_CODE_TOO_WIDE] = (Datum) 0;
	get_values(&reader, values + SAMPLE_FIRST_CODE, sample->ncodes - SAMPLE_FIRST_CODE, layout);
	sample->values = values;
	return sample;
}
