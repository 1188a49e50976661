/*
 * A second sample, of the few rows that have a value in a mostly-null column.
 *
 * A filter on such a column keeps too few rows of a uniform sample to show what they join to. Every
 * column counts as mostly null until the rows prove otherwise. The rows offered for a column that
 * is given up stay behind, which lowers the sampling rate but keeps it the same for all rows.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"

#include "stats/sparse_rows.h"

/* The columns together may have a value for every this many rows, and a few more. */
#define ROWS_PER_VALUE 8
#define SPARE_VALUES 256

/* It is stored if a row has this many times the chance to be in it as in the table's sample. */
#define WORTHWHILE_GAIN 2.0

SparseRows *
sparse_rows_create(TupleDesc desc, const Bitmapset *attnums, int max_rows)
{
	SparseRows *sparse = palloc0(sizeof(SparseRows));

	sparse->columns = palloc0(sizeof(SparseColumn) * bms_num_members(attnums));
	for (int attnum = -1; (attnum = bms_next_member(attnums, attnum)) >= 0;)
		sparse->columns[sparse->ncolumns++].attnum = (AttrNumber) attnum;
	sparse->sample = sample_builder_create(desc, attnums, Min(max_rows, MOST_SPARSE_ROWS));
	return sparse;
}

static void
give_up_fullest_column(SparseRows *sparse)
{
	SparseColumn *fullest = sparse->columns;

	for (int i = 1; i < sparse->ncolumns; i++)
		if (sparse->columns[i].values > fullest->values)
			fullest = &sparse->columns[i];
	sparse->values -= fullest->values;
	*fullest = sparse->columns[--sparse->ncolumns];
}

static void
give_up_full_columns(SparseRows *sparse)
{
	while (sparse->values > sparse->table_rows / ROWS_PER_VALUE + SPARE_VALUES)
		give_up_fullest_column(sparse);
}

bool
sparse_rows_add(SparseRows *sparse, TupleTableSlot *slot)
{
	int64 values_before = sparse->values;

	sparse->table_rows++;
	for (int i = 0; i < sparse->ncolumns; i++)
		if (!slot->tts_isnull[sparse->columns[i].attnum - 1])
		{
			sparse->columns[i].values++;
			sparse->values++;
		}
	if (sparse->values == values_before)
		return false;
	sparse->offered_rows++;
	sample_builder_add(sparse->sample, slot);
	give_up_full_columns(sparse);
	return true;
}

void
sparse_rows_scale(SparseRows *sparse, double factor)
{
	sparse->values = 0;
	for (int i = 0; i < sparse->ncolumns; i++)
	{
		sparse->columns[i].values = (int64) rint((double) sparse->columns[i].values * factor);
		sparse->values += sparse->columns[i].values;
	}
	sparse->table_rows = (int64) rint((double) sparse->table_rows * factor);
	sparse->offered_rows = (int64) rint((double) sparse->offered_rows * factor);
	sample_builder_scale(sparse->sample, factor);
}

/* Only a column that neither side gave up has had all its rows offered. */
void
sparse_rows_merge_counts(SparseRows *sparse, const SparseRows *other)
{
	int kept = 0;

	sparse->values = 0;
	for (int i = 0; i < sparse->ncolumns; i++)
	{
		SparseColumn column = sparse->columns[i];

		for (int j = 0; j < other->ncolumns; j++)
		{
			if (other->columns[j].attnum != column.attnum)
				continue;
			column.values += other->columns[j].values;
			sparse->values += column.values;
			sparse->columns[kept++] = column;
			break;
		}
	}
	sparse->ncolumns = kept;
	sparse->table_rows += other->table_rows;
	sparse->offered_rows += other->offered_rows;
	give_up_full_columns(sparse);
}

void
sparse_rows_serialize(const SparseRows *sparse, ByteSink *sink)
{
	SINK_PUT(sink, sparse->table_rows);
	SINK_PUT(sink, sparse->offered_rows);
	SINK_PUT(sink, sparse->ncolumns);
	byte_sink_write(sink, sparse->columns, sparse->ncolumns * sizeof(SparseColumn));
	sample_builder_serialize(sparse->sample, sink);
}

void
sparse_rows_merge_serialized(SparseRows *sparse, ByteSource *source)
{
	SparseRows other = {0};

	SOURCE_GET(source, other.table_rows);
	SOURCE_GET(source, other.offered_rows);
	SOURCE_GET(source, other.ncolumns);
	byte_source_require(other.ncolumns >= 0 && other.ncolumns <= MaxHeapAttributeNumber);
	other.columns = palloc(other.ncolumns * sizeof(SparseColumn));
	byte_source_read(source, other.columns, other.ncolumns * sizeof(SparseColumn));
	sparse_rows_merge_counts(sparse, &other);
	pfree(other.columns);
	sample_builder_merge_serialized(sparse->sample, source);
}

Bitmapset *
sparse_rows_finish(const SparseRows *sparse, int table_sample_rows)
{
	Bitmapset *attnums = NULL;

	if (sparse->values == 0 || table_sample_rows == 0 ||
	    sample_builder_rows(sparse->sample) / (double) sparse->offered_rows <
	        WORTHWHILE_GAIN * table_sample_rows / (double) sparse->table_rows)
		return NULL;
	for (int i = 0; i < sparse->ncolumns; i++)
		attnums = bms_add_member(attnums, sparse->columns[i].attnum);
	return attnums;
}
