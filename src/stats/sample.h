/*
 * A sample of a table's rows, held column by column with a dictionary of each column's values.
 *
 * A filter on one column then runs once for each distinct value, join keys come already hashed,
 * and a query loads only the columns that it names.
 *
 * Rows are in random order, the same in every column, so any prefix is a uniform sample too. Codes
 * are given in order of first appearance, so a prefix of the rows uses a prefix of the dictionary.
 */
#ifndef CBO_STATS_SAMPLE_H
#define CBO_STATS_SAMPLE_H

#include "executor/tuptable.h"
#include "nodes/bitmapset.h"

#include "stats/byte_stream.h"

/* Codes and row numbers fit in 16 bits, with room for the reserved ones. */
#define SAMPLE_MAX_ROWS 65000

#define SAMPLE_CODE_NULL 0
#define SAMPLE_CODE_TOO_WIDE 1 /* not null, but the value was not kept */
#define SAMPLE_FIRST_CODE 2

typedef struct SampleColumn
{
	int nrows;
	int ncodes;           /* the reserved codes included */
	const uint16 *codes;  /* [nrows] */
	const Datum *values;  /* [ncodes]; distinct as bytes, never toasted or compressed */
	const uint32 *hashes; /* [ncodes], by the type's hash family; NULL if it has none */
} SampleColumn;

/* Builds sample columns, in the current memory context, from rows that the caller reads. */
typedef struct SampleBuilder SampleBuilder;

extern SampleBuilder *sample_builder_create(TupleDesc desc, const Bitmapset *attnums, int max_rows);
extern void sample_builder_add(SampleBuilder *builder, TupleTableSlot *slot);

/*
 * Shuffles the rows, always in the same way. The result is indexed by attribute number. This is for
 * planning, so a column has no hashes if computing them could fail.
 */
extern SampleColumn **sample_builder_finish(SampleBuilder *builder);

/* Offered more rows than max_rows, or than fit this limit, a builder keeps a uniform sample. */
extern void sample_builder_limit_memory(SampleBuilder *builder, Size bytes);
extern int sample_builder_rows(const SampleBuilder *builder);
extern Size sample_builder_memory(const SampleBuilder *builder);

/* The above include what finishing needs. These concern the rows alone, as they are held before. */
extern void sample_builder_limit_row_bytes(SampleBuilder *builder, Size bytes);
extern Size sample_builder_row_bytes(const SampleBuilder *builder);

/* For builders that see different rows of one table. Call it before the first row. */
extern void sample_builder_reseed(SampleBuilder *builder, int stream);

/* Makes room for merges to bring the sample up to this many rows. */
extern void sample_builder_allow_rows(SampleBuilder *builder, int max_rows);

/* Takes each row that was offered so far to stand for this many. */
extern void sample_builder_scale(SampleBuilder *builder, double factor);

/* A merge leaves a uniform sample of the rows that both were offered, which have the same columns.
 */
extern void sample_builder_serialize(const SampleBuilder *builder, ByteSink *sink);
extern void sample_builder_merge_serialized(SampleBuilder *builder, ByteSource *source);

/* The columns, by attribute number, are a finished sample of "nrows" rows out of "population". */
extern void sample_builder_merge_columns(SampleBuilder *builder, SampleColumn *const *columns,
                                         int nrows, int64 population);

/* Instead of finishing at once: one column with each call, in order of attribute number. */
extern SampleColumn *sample_builder_next_column(SampleBuilder *builder);

#endif
