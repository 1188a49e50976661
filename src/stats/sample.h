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

/* Shuffles the rows, always in the same way. The result is indexed by attribute number. */
extern SampleColumn **sample_builder_finish(SampleBuilder *builder);

/* Offered more rows than max_rows, or than fit this limit, a builder keeps a uniform sample. */
extern void sample_builder_limit_memory(SampleBuilder *builder, Size bytes);
extern int sample_builder_rows(const SampleBuilder *builder);
extern Size sample_builder_memory(const SampleBuilder *builder);

/* Instead of finishing at once: one column with each call, in order of attribute number. */
extern SampleColumn *sample_builder_next_column(SampleBuilder *builder);

#endif
