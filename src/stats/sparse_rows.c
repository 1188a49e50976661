/*
 * A second sample, of the few rows that have a value in a mostly-null column.
 *
 * A filter on such a column keeps too few rows of a uniform sample to show what they join to. Every
 * column counts as mostly null until the rows prove otherwise. The rows offered for a column that
 * is given up stay behind, which lowers the sampling rate but keeps it the same for all rows.
 */
#include "postgres.h"

#include "stats/sparse_rows.h"

/* The columns together may have a value for every this many rows, and a few more. */
#define ROWS_PER_VALUE 8
#define SPARE_VALUES 256

#define MOST_SPARSE_ROWS 16000

/* It is stored if a row has this many times the chance to be in it as in the table's sample. */
#define WORTHWHILE_GAIN 2.0

SparseRows *
sparse_rows_create(TupleDesc desc, const Bitmapset *attnums, int max_rows, Size memory)
{
	SparseRows *sparse = palloc0(sizeof(SparseRows));

	sparse->columns = palloc0(sizeof(SparseColumn) * bms_num_members(attnums));
	for (int attnum = -1; (attnum = bms_next_member(attnums, attnum)) >= 0;)
		sparse->columns[sparse->ncolumns++].attnum = (AttrNumber) attnum;
	sparse->sample = sample_builder_create(desc, attnums, Min(max_rows, MOST_SPARSE_ROWS));
	sample_builder_limit_memory(sparse->sample, memory);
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
	while (sparse->values > sparse->table_rows / ROWS_PER_VALUE + SPARE_VALUES)
		give_up_fullest_column(sparse);
	return true;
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
