/*
 * Builds samples.
 *
 * While rows arrive, each one kept is packed into a string of bytes: for every column a tag, then
 * the value if there is one. Afterwards the columns are peeled off one at a time, by advancing a
 * pointer into each row, so that only one dictionary exists at once.
 */
#include "postgres.h"

#include <math.h>

#include "access/tupmacs.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "sketch/mix.h"
#include "sketch/reservoir.h"
#include "stats/sample.h"
#include "stats/value_type.h"

#define SAMPLE_SEED 1

/* The tags of values not kept are their codes. */
#define TAG_PRESENT SAMPLE_FIRST_CODE

/* What a row costs outside its packed form: pointers to it, and its part of one dictionary. */
#define ROW_OVERHEAD 96

/* While a column is encoded its values exist twice more: in the dictionary and in the output. */
#define COLUMN_COPIES 2

/* Rows lie anywhere in memory, so they are fetched, and then hashed, this many at a time. */
#define RUN_ROWS 32

#define DICTIONARY_BLOCK_SIZE ((Size) 8 * MAX_KEPT_WIDTH)

typedef struct SampledAttribute
{
	AttrNumber attnum;
	int16 length;
	bool by_value;
	Oid type;
	Oid collation;
	double packed_bytes; /* over all the rows ever packed */
} SampledAttribute;

struct SampleBuilder
{
	int natts; /* of the table */
	int ncolumns;
	SampledAttribute *columns;
	Reservoir reservoir;
	int max_rows;
	void **rows;
	MemoryContext row_context;
	char *scratch;
	Size widest_row; /* when packed, which is the size of the scratch space */
	Size memory_limit;
	Size row_bytes;
	double packed_bytes;
	double widest_column_bytes;
	int next_column;
	struct Workspace *workspace;
};

/* A value of a packed row. */
typedef struct Cell
{
	uint16 tag;
	uint16 width;
	uint32 hash;
	Datum value; /* of a type passed by reference, points to the bytes after any header */
} Cell;

typedef struct DictionarySlot
{
	uint16 code;      /* 0 if the slot is free */
	uint16 hash_bits; /* saves looking at most values that differ */
} DictionarySlot;

/* Serves every column in turn. Rows are coded as they lie in memory, and shuffled afterwards. */
typedef struct Workspace
{
	uint16 *order;
	uint16 *codes;
	uint16 *new_codes;
	Datum *values;
	uint32 *hashes;
	DictionarySlot *slots;
	uint32 nslots;
} Workspace;

typedef struct Dictionary
{
	const SampledAttribute *column;
	int ncodes;
	Datum *values;
	DictionarySlot *slots;
	uint32 slot_mask;
	char *free_space; /* for copies of values */
	Size free_bytes;
} Dictionary;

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
	builder->memory_limit = SIZE_MAX;
	builder->row_context = AllocSetContextCreate(CurrentMemoryContext, "pg_cbo sampled rows", 0,
	                                             ALLOCSET_DEFAULT_INITSIZE, (Size) 256 * 1024);
	return builder;
}

void
sample_builder_limit_memory(SampleBuilder *builder, Size bytes)
{
	builder->memory_limit = bytes;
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
	while (builder->reservoir.size > 1 && sample_builder_memory(builder) > builder->memory_limit)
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

static inline Datum
unpack_by_value(const char *in, int length)
{
	Datum aligned = 0;

	switch (length)
	{
		case sizeof(int32):
			memcpy(&aligned, in, sizeof(int32));
			return fetch_att(&aligned, true, sizeof(int32));
		case sizeof(int16):
			memcpy(&aligned, in, sizeof(int16));
			return fetch_att(&aligned, true, sizeof(int16));
		case sizeof(char):
			return CharGetDatum(*in);
		default:
			memcpy(&aligned, in, sizeof(Datum));
			return aligned;
	}
}

/* Reads a row's next value, and moves the row's pointer past it. */
static inline Cell
take_cell(const SampledAttribute *column, void **row)
{
	char *in = *row;
	Cell cell = {.tag = (uint8) *in++, .width = (uint16) column->length};

	*row = in;
	if (cell.tag != TAG_PRESENT)
		return cell;
	if (column->length == -1)
	{
		memcpy(&cell.width, in, sizeof(cell.width));
		in += sizeof(cell.width);
	}
	*row = in + cell.width;
	cell.value = column->by_value ? unpack_by_value(in, cell.width) : PointerGetDatum(in);
	cell.hash =
	    (uint32) (column->by_value ? sketch_mix(cell.value) : value_hash_bytes(in, cell.width, 0));
	return cell;
}

static inline Size
header_size(const SampledAttribute *column)
{
	return column->length == -1 ? VARHDRSZ : 0;
}

static inline bool
cell_equals(const SampledAttribute *column, const Cell *cell, Datum value)
{
	if (column->by_value)
		return cell->value == value;

	const char *bytes = DatumGetPointer(value);
	Size header = header_size(column);

	return (header == 0 || VARSIZE(bytes) == header + cell->width) &&
	       memcmp(bytes + header, DatumGetPointer(cell->value), cell->width) == 0;
}

static Datum
copy_cell(Dictionary *dictionary, const Cell *cell)
{
	Size header = header_size(dictionary->column);
	Size space = MAXALIGN(header + cell->width);

	if (dictionary->free_bytes < space)
	{
		dictionary->free_space = palloc(DICTIONARY_BLOCK_SIZE);
		dictionary->free_bytes = DICTIONARY_BLOCK_SIZE;
	}

	char *copy = dictionary->free_space;

	dictionary->free_space += space;
	dictionary->free_bytes -= space;
	if (header != 0)
		SET_VARSIZE(copy, header + cell->width);
	memcpy(copy + header, DatumGetPointer(cell->value), cell->width);
	return PointerGetDatum(copy);
}

static inline uint16
code_of(Dictionary *dictionary, const Cell *cell)
{
	const SampledAttribute *column = dictionary->column;
	uint16 hash_bits = (uint16) (cell->hash >> 16);
	uint32 at = cell->hash & dictionary->slot_mask;

	for (; dictionary->slots[at].code != 0; at = (at + 1) & dictionary->slot_mask)
	{
		DictionarySlot slot = dictionary->slots[at];

		if (slot.hash_bits == hash_bits && cell_equals(column, cell, dictionary->values[slot.code]))
			return slot.code;
	}

	uint16 code = (uint16) dictionary->ncodes++;

	dictionary->values[code] = column->by_value ? cell->value : copy_cell(dictionary, cell);
	dictionary->slots[at] = (DictionarySlot){code, hash_bits};
	return code;
}

static void
code_rows(Dictionary *dictionary, void **rows, int nrows, uint16 *codes)
{
	Cell cells[RUN_ROWS];

	for (int start = 0; start < nrows; start += RUN_ROWS)
	{
		int run = Min(RUN_ROWS, nrows - start);

		for (int row = start + run; row < Min(start + 2 * RUN_ROWS, nrows); row++)
			__builtin_prefetch(rows[row]);
		for (int i = 0; i < run; i++)
		{
			cells[i] = take_cell(dictionary->column, &rows[start + i]);
			__builtin_prefetch(&dictionary->slots[cells[i].hash & dictionary->slot_mask]);
		}
		for (int i = 0; i < run; i++)
			codes[start + i] =
			    cells[i].tag == TAG_PRESENT ? code_of(dictionary, &cells[i]) : cells[i].tag;
	}
}

/* Returns whether the type has a hash. */
static bool
hash_dictionary(const Dictionary *dictionary, uint32 *hashes)
{
	ValueType type;

	value_type_init(&type, dictionary->column->type, dictionary->column->collation);
	if (type.hashable)
		value_family_hashes(&type, dictionary->values + SAMPLE_FIRST_CODE,
		                    dictionary->ncodes - SAMPLE_FIRST_CODE, hashes + SAMPLE_FIRST_CODE);
	return type.hashable;
}

static Workspace *
create_workspace(SampleBuilder *builder)
{
	MemoryContext caller = MemoryContextSwitchTo(builder->row_context);
	int nrows = builder->reservoir.size;
	Workspace *workspace = palloc(sizeof(Workspace));
	uint32 nslots = pg_nextpower2_32(2 * nrows + 1);

	*workspace = (Workspace){.order = palloc(nrows * sizeof(uint16)),
	                         .codes = palloc(nrows * sizeof(uint16)),
	                         .new_codes = palloc((nrows + SAMPLE_FIRST_CODE) * sizeof(uint16)),
	                         .values = palloc((nrows + SAMPLE_FIRST_CODE) * sizeof(Datum)),
	                         .hashes = palloc((nrows + SAMPLE_FIRST_CODE) * sizeof(uint32)),
	                         .slots = palloc(nslots * sizeof(DictionarySlot)),
	                         .nslots = nslots};
	sketch_reservoir_shuffle(&builder->reservoir, workspace->order);
	MemoryContextSwitchTo(caller);
	return workspace;
}

/* Puts the rows in their random order, and numbers the values as they then first appear. */
static SampleColumn *
shuffle_column(const Workspace *workspace, int nrows, int ncodes, bool is_hashed)
{
	SampleColumn *sample = palloc(sizeof(SampleColumn));
	uint16 *codes = palloc(nrows * sizeof(uint16));
	Datum *values = palloc(ncodes * sizeof(Datum));
	uint32 *hashes = is_hashed ? palloc(ncodes * sizeof(uint32)) : NULL;
	uint16 *new_codes = memset(workspace->new_codes, 0, ncodes * sizeof(uint16));
	uint16 next_code = SAMPLE_FIRST_CODE;

	new_codes[SAMPLE_CODE_TOO_WIDE] = SAMPLE_CODE_TOO_WIDE;
	for (int row = 0; row < nrows; row++)
	{
		uint16 code = workspace->codes[workspace->order[row]];

		if (code >= SAMPLE_FIRST_CODE && new_codes[code] == 0)
			new_codes[code] = next_code++;
		codes[row] = new_codes[code];
	}
	for (int code = 0; code < ncodes; code++)
	{
		values[new_codes[code]] = code >= SAMPLE_FIRST_CODE ? workspace->values[code] : 0;
		if (is_hashed)
			hashes[new_codes[code]] = code >= SAMPLE_FIRST_CODE ? workspace->hashes[code] : 0;
	}
	*sample = (SampleColumn){nrows, ncodes, codes, values, hashes};
	return sample;
}

SampleColumn *
sample_builder_next_column(SampleBuilder *builder)
{
	if (builder->workspace == NULL)
		builder->workspace = create_workspace(builder);

	const Workspace *workspace = builder->workspace;
	int nrows = builder->reservoir.size;
	Dictionary dictionary = {
	    .column = &builder->columns[builder->next_column++],
	    .ncodes = SAMPLE_FIRST_CODE,
	    .values = workspace->values,
	    .slots = memset(workspace->slots, 0, workspace->nslots * sizeof(DictionarySlot)),
	    .slot_mask = workspace->nslots - 1,
	};

	CHECK_FOR_INTERRUPTS();
	code_rows(&dictionary, builder->rows, nrows, workspace->codes);
	return shuffle_column(workspace, nrows, dictionary.ncodes,
	                      hash_dictionary(&dictionary, workspace->hashes));
}

SampleColumn **
sample_builder_finish(SampleBuilder *builder)
{
	SampleColumn **columns = palloc0((builder->natts + 1) * sizeof(SampleColumn *));

	for (int i = 0; i < builder->ncolumns; i++)
		columns[builder->columns[i].attnum] = sample_builder_next_column(builder);
	MemoryContextDelete(builder->row_context);
	pfree(builder->rows);
	pfree(builder->scratch);
	return columns;
}
