/* A second sample, of the few rows that have a value in a mostly-null column. */
#ifndef CBO_STATS_SPARSE_ROWS_H
#define CBO_STATS_SPARSE_ROWS_H

#include "stats/sample.h"

#define MOST_SPARSE_ROWS 16000

typedef struct SparseColumn
{
	AttrNumber attnum;
	int64 values;
} SparseColumn;

typedef struct SparseRows
{
	int ncolumns;
	SparseColumn *columns; /* those that are mostly null so far */
	int64 values;          /* in all of them */
	int64 table_rows;
	int64 offered_rows; /* among them are all that have a value in one of the columns */
	SampleBuilder *sample;
} SparseRows;

extern SparseRows *sparse_rows_create(TupleDesc desc, const Bitmapset *attnums, int max_rows);

/* The slot must be fully deformed. Returns whether the sample was offered the row. */
extern bool sparse_rows_add(SparseRows *sparse, TupleTableSlot *slot);

extern void sparse_rows_scale(SparseRows *sparse, double factor);
extern void sparse_rows_serialize(const SparseRows *sparse, ByteSink *sink);
extern void sparse_rows_merge_serialized(SparseRows *sparse, ByteSource *source);

/* Merges the counts of other rows of the table. The caller merges their sample. */
extern void sparse_rows_merge_counts(SparseRows *sparse, const SparseRows *other);

/* The mostly-null columns, or NULL if the table's own sample serves them about as well. */
extern Bitmapset *sparse_rows_finish(const SparseRows *sparse, int table_sample_rows);

#endif
