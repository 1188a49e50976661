/* Chooses the rows of a sample, packs them, and merges samples. */
#include "postgres.h"

#include <math.h>

#include "access/tupmacs.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "settings.h"
#include "stats/packed_rows.h"
#include "stats/value_type.h"

StaticAssertDecl(MOST_SAMPLE_ROWS <= SAMPLE_MAX_ROWS, "cbo.sample_rows must fit in a sample");

#define SAMPLE_SEED 1

/* What a row costs outside its packed form: pointers to it, and its part of one dictionary. */
#define ROW_OVERHEAD 96

/* While a column is encoded its values exist twice more: in the dictionary and in the output. */
#define COLUMN_COPIES 2

SampleBuilder *
sample_builder_create(TupleDesc desc, const Bitmapset *attnums, int max_rows)
{
	SampleBuilder *builder = palloc0(sizeof(SampleBuilder));
	Size widest_row = sizeof(Datum);
	int attnum = 0;

	max_rows = Max(0, Min(max_rows, SAMPLE_MAX_ROWS));
	builder->natts = desc->natts;
	builder->columns = palloc(bms_num_members(attnums) * sizeof(SampledAttribute));
	while ((attnum = bms_next_member(attnums, attnum)) > 0)
	{
		Form_pg_attribute attribute = TupleDescAttr(desc, attnum - 1);

		builder->columns[builder->ncolumns++] = (SampledAttribute){
		    .attnum = (AttrNumber) attnum,
		    .length = attribute->attlen,
		    .by_value = attribute->attbyval,
		    .type = attribute->atttypid,
		    .collation = attribute->attcollation,
		};
		widest_row += 1 + sizeof(uint16) + (attribute->attbyval ? sizeof(Datum) : MAX_KEPT_WIDTH);
	}
	sketch_reservoir_init(&builder->reservoir, max_rows, SAMPLE_SEED);
	builder->max_rows = max_rows;
	builder->widest_row = widest_row;
	builder->rows = palloc(max_rows * sizeof(void *));
	builder->scratch = palloc(widest_row);
	builder->memory_limit = builder->row_bytes_limit = SIZE_MAX;
	builder->row_context = AllocSetContextCreate(CurrentMemoryContext, "pg_cbo sampled rows", 0,
	                                             ALLOCSET_DEFAULT_INITSIZE, (Size) 256 * 1024);
	return builder;
}

void
sample_builder_limit_memory(SampleBuilder *builder, Size bytes)
{
	builder->memory_limit = bytes;
}

void
sample_builder_limit_row_bytes(SampleBuilder *builder, Size bytes)
{
	builder->row_bytes_limit = bytes;
}

Size
sample_builder_row_bytes(const SampleBuilder *builder)
{
	return builder->row_bytes;
}

static char *
pack_by_value(char *out, int length, Datum value)
{
	Datum aligned = 0;

	store_att_byval(&aligned, value, length);
	memcpy(out, &aligned, sizeof(aligned));
	return out + length;
}

static char *
pack_by_reference(char *out, int length, Datum value, uint16 width)
{
	if (length > 0)
	{
		memcpy(out, DatumGetPointer(value), width);
		return out + width;
	}

	struct varlena *plain = PG_DETOAST_DATUM_PACKED(value);

	memcpy(out, &width, sizeof(width));
	memcpy(out + sizeof(width), VARDATA_ANY(plain), width);
	if (PointerGetDatum(plain) != value)
		pfree(plain);
	return out + sizeof(width) + width;
}

static inline char *
pack_value(SampleBuilder *builder, SampledAttribute *column, char *out, Datum value)
{
	*out = TAG_PRESENT;
	if (column->by_value)
		return pack_by_value(out + 1, column->length, value);

	Size width = value_width(column->length, value);

	if (width > MAX_KEPT_WIDTH)
	{
		*out = SAMPLE_CODE_TOO_WIDE;
		return out + 1;
	}
	column->packed_bytes += (double) width;
	builder->widest_column_bytes = Max(builder->widest_column_bytes, column->packed_bytes);
	return pack_by_reference(out + 1, column->length, value, (uint16) width);
}

/* Packs the row into the scratch space, and returns its size. */
static Size
pack_row(SampleBuilder *builder, TupleTableSlot *slot)
{
	char *out = builder->scratch;

	if (builder->ncolumns > 0)
		slot_getsomeattrs(slot, builder->columns[builder->ncolumns - 1].attnum);
	for (int i = 0; i < builder->ncolumns; i++)
	{
		SampledAttribute *column = &builder->columns[i];

		if (slot->tts_isnull[column->attnum - 1])
			*out++ = SAMPLE_CODE_NULL;
		else
			out = pack_value(builder, column, out, slot->tts_values[column->attnum - 1]);
	}
	return out - builder->scratch;
}

static void
keep_packed_row(SampleBuilder *builder, int position, Size size)
{
	void *row = MemoryContextAlloc(builder->row_context, size);

	builder->rows[position] = memcpy(row, builder->scratch, size);
	builder->row_bytes += GetMemoryChunkSpace(row);
	builder->packed_bytes += (double) size;
}

static void
free_row(SampleBuilder *builder, void *row)
{
	builder->row_bytes -= GetMemoryChunkSpace(row);
	pfree(row);
}

/* The most that the rows will need, which is when their widest column is encoded. */
Size
sample_builder_memory(const SampleBuilder *builder)
{
	double widest_share = builder->widest_column_bytes / Max(builder->packed_bytes, 1);

	return (Size) ((double) builder->row_bytes * (1 + COLUMN_COPIES * widest_share)) +
	       (Size) builder->reservoir.size * ROW_OVERHEAD;
}

static void
shrink_to_memory(SampleBuilder *builder)
{
	while (builder->reservoir.size > 1 && (sample_builder_memory(builder) > builder->memory_limit ||
	                                       builder->row_bytes > builder->row_bytes_limit))
		free_row(builder, sketch_reservoir_shrink(&builder->reservoir, builder->rows));
}

void
sample_builder_add(SampleBuilder *builder, TupleTableSlot *slot)
{
	int old_size = builder->reservoir.size;
	int position = sketch_reservoir_offer(&builder->reservoir);

	if (position == RESERVOIR_SKIP)
		return;
	if (position < old_size)
		free_row(builder, builder->rows[position]);
	keep_packed_row(builder, position, pack_row(builder, slot));
	shrink_to_memory(builder);
}

int
sample_builder_rows(const SampleBuilder *builder)
{
	return builder->reservoir.size;
}

void
sample_builder_reseed(SampleBuilder *builder, int stream)
{
	sketch_reservoir_init(&builder->reservoir, builder->max_rows, SAMPLE_SEED + stream);
}

void
sample_builder_allow_rows(SampleBuilder *builder, int max_rows)
{
	builder->max_rows = Max(builder->max_rows, Min(max_rows, SAMPLE_MAX_ROWS));
	builder->rows = repalloc(builder->rows, builder->max_rows * sizeof(void *));
}

void
sample_builder_scale(SampleBuilder *builder, double factor)
{
	builder->reservoir.seen = (int64) rint((double) builder->reservoir.seen * factor);
	builder->reservoir.capacity = builder->reservoir.size;
}

/* Another sample, whose rows can be had one after the other. */
typedef struct OtherSample
{
	int nrows;
	int64 population;
	double row_memory; /* on average; 0 if unknown */
	Size (*pack_next)(SampleBuilder *builder, void *arg, int row);
	void *arg;
} OtherSample;

static void
merge_sample(SampleBuilder *builder, const OtherSample *other)
{
	Reservoir *reservoir = &builder->reservoir;
	double row_memory =
	    ((double) sample_builder_memory(builder) + other->row_memory * other->nrows) /
	    Max(1, reservoir->size + (other->row_memory > 0 ? other->nrows : 0));
	double fitting = fmax((double) builder->memory_limit / fmax(row_memory, 1), 1);
	int wanted;
	int kept = sketch_reservoir_plan_merge(reservoir, other->nrows, other->population,
	                                       (int) fmin(builder->max_rows, fitting), &wanted);

	while (reservoir->size > kept)
		free_row(builder, sketch_reservoir_shrink(reservoir, builder->rows));
	for (int row = 0; row < other->nrows; row++)
	{
		Size size = other->pack_next(builder, other->arg, row);

		CHECK_FOR_INTERRUPTS();
		if (!sketch_reservoir_takes(reservoir, wanted, other->nrows - row))
			continue;
		keep_packed_row(builder, reservoir->size++, size);
		wanted--;
	}
	reservoir->seen += other->population;

	/* Once a sample has left rows out it cannot grow, or later rows would have a better chance. */
	reservoir->capacity = reservoir->size == reservoir->seen ? builder->max_rows : reservoir->size;
	shrink_to_memory(builder);
}

/* Stops early at the limit, which only a damaged row passes. */
static uint32
packed_size(const SampleBuilder *builder, const char *row, Size limit)
{
	uint32 size = 0;

	for (int i = 0; i < builder->ncolumns && size <= limit; i++)
	{
		uint16 width = (uint16) builder->columns[i].length;

		if (row[size++] != TAG_PRESENT)
			continue;
		if (builder->columns[i].length == -1)
		{
			memcpy(&width, row + size, sizeof(width));
			size += sizeof(width);
		}
		size += width;
	}
	return size;
}

void
sample_builder_serialize(const SampleBuilder *builder, ByteSink *sink)
{
	double row_memory = (double) sample_builder_memory(builder) / Max(builder->reservoir.size, 1);

	SINK_PUT(sink, builder->reservoir.size);
	SINK_PUT(sink, builder->reservoir.seen);
	SINK_PUT(sink, row_memory);
	for (int row = 0; row < builder->reservoir.size; row++)
	{
		uint32 size = packed_size(builder, builder->rows[row], builder->widest_row);

		SINK_PUT(sink, size);
		byte_sink_write(sink, builder->rows[row], size);
	}
}

static Size
read_packed_row(SampleBuilder *builder, void *arg, int row)
{
	uint32 size;

	SOURCE_GET(arg, size);
	byte_source_require(size <= builder->widest_row - sizeof(Datum));
	byte_source_read(arg, builder->scratch, size);
	byte_source_require(packed_size(builder, builder->scratch, size) == size);
	return size;
}

void
sample_builder_merge_serialized(SampleBuilder *builder, ByteSource *source)
{
	OtherSample other = {.pack_next = read_packed_row, .arg = source};

	SOURCE_GET(source, other.nrows);
	SOURCE_GET(source, other.population);
	SOURCE_GET(source, other.row_memory);
	byte_source_require(other.nrows >= 0 && other.nrows <= other.population);
	merge_sample(builder, &other);
}

static Size
pack_coded_row(SampleBuilder *builder, void *arg, int row)
{
	SampleColumn *const *columns = arg;
	char *out = builder->scratch;

	for (int i = 0; i < builder->ncolumns; i++)
	{
		const SampleColumn *sample = columns[builder->columns[i].attnum];
		uint16 code = sample->codes[row];

		if (code < SAMPLE_FIRST_CODE)
			*out++ = (char) code;
		else
			out = pack_value(builder, &builder->columns[i], out, sample->values[code]);
	}
	return out - builder->scratch;
}

void
sample_builder_merge_columns(SampleBuilder *builder, SampleColumn *const *columns, int nrows,
                             int64 population)
{
	merge_sample(builder, &(OtherSample){.nrows = nrows,
	                                     .population = population,
	                                     .pack_next = pack_coded_row,
	                                     .arg = (void *) columns});
}
