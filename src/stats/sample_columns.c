/*
 * Turns a sample's packed rows into columns. They are peeled off one at a time, by advancing a
 * pointer into each row, so that only one dictionary exists at once.
 */
#include "postgres.h"

#include "access/tupmacs.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "sketch/mix.h"
#include "stats/packed_rows.h"
#include "stats/value_type.h"

/* Rows may lie anywhere in memory, so they are fetched, and then hashed, this many at a time. */
#define RUN_ROWS 32

#define DICTIONARY_BLOCK_SIZE ((Size) 8 * MAX_KEPT_WIDTH)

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

static inline Datum
unpack_by_value(const char *in, int length)
{
	int16 half;
	int32 word;
	Datum aligned;

	switch (length)
	{
		case sizeof(int32):
			memcpy(&word, in, sizeof(int32));
			return Int32GetDatum(word);
		case sizeof(int16):
			memcpy(&half, in, sizeof(int16));
			return Int16GetDatum(half);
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

	if (dictionary->free_space == NULL || dictionary->free_bytes < space)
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

	Assert(column->by_value || DatumGetPointer(cell->value) != NULL);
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
hash_dictionary(const Dictionary *dictionary, bool must_not_fail, uint32 *hashes)
{
	ValueType type;

	value_type_init(&type, dictionary->column->type, dictionary->column->collation);
	if (must_not_fail && !value_hash_is_plain(&type))
		return false;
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

static SampleColumn *
next_column(SampleBuilder *builder, bool must_not_fail)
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
	                      hash_dictionary(&dictionary, must_not_fail, workspace->hashes));
}

SampleColumn *
sample_builder_next_column(SampleBuilder *builder)
{
	return next_column(builder, false);
}

SampleColumn **
sample_builder_finish(SampleBuilder *builder)
{
	SampleColumn **columns = palloc0((builder->natts + 1) * sizeof(SampleColumn *));

	for (int i = 0; i < builder->ncolumns; i++)
		columns[builder->columns[i].attnum] = next_column(builder, true);
	MemoryContextDelete(builder->row_context);
	pfree(builder->rows);
	pfree(builder->scratch);
	return columns;
}
