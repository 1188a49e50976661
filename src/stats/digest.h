/*
 * A digest is the state of a gather: the sketches and samples of some rows of a table. It takes
 * rows from anywhere, and merges with a digest of other rows. gather.h reads tables into one and
 * stores it.
 *
 * These functions run those of the columns' types, so call them as the table's owner.
 */
#ifndef CBO_STATS_DIGEST_H
#define CBO_STATS_DIGEST_H

#include "utils/relcache.h"

#include "stats/byte_stream.h"
#include "stats/column_sketch.h"
#include "stats/sparse_rows.h"

typedef struct DigestShape
{
	Bitmapset *sketched; /* the columns that get statistics */
	Bitmapset *sampled;  /* those, and any others that the sample is to hold */
	int sample_rows;
	double max_rows; /* a bound, merges included, that lets sketches be small; may be INFINITY */
	Size memory;
	bool is_partial; /* only a random part of the rows will come; see digest_extrapolate() */

	/* Several digests that take equal parts of the rows can share the memory and sample_rows. */
	int nshares;
	int share; /* from 0, into which the others merge */
} DigestShape;

typedef struct DigestColumn
{
	AttrNumber attnum;
	int16 length;
	bool by_value;
	int nbatched;
	Datum *batch;
	ColumnSketch *sketch; /* NULL if the column only counts toward the table's size */
} DigestColumn;

typedef struct Digest
{
	MemoryContext context; /* holds all of it */
	MemoryContext scratch;
	DigestShape shape;
	int64 rows;
	double fraction;         /* of the table that was read */
	double unsketched_bytes; /* the raw size of the columns that have no sketch */
	int ncolumns;
	DigestColumn *columns;
	SampleBuilder *sample;
	SparseRows *sparse;
	Size sample_memory; /* for both, now */
	Size merged_sample_memory;
	Size sample_row_bytes; /* for both, while other shares are alive */

	uint32 cluster;
	int batch_rows;
	int max_batch_rows;
	Size batch_bytes; /* copies of the batch's values that are passed by reference */
	Size max_batch_bytes;
	char *batch_data;
} Digest;

/* Lives in a child of the current memory context, and keeps no reference to its arguments. */
extern Digest *digest_create(TupleDesc desc, const DigestShape *shape);
extern void digest_free(Digest *digest);

/* Would the distinct counts be as precise as cbo.ndv_error asks? */
extern bool digest_is_precise(const DigestShape *shape);

/* The slot has the table's row type. */
extern void digest_add_row(Digest *digest, TupleTableSlot *slot);

/* Sketches the rows that are still waiting in the batch. */
extern void digest_flush(Digest *digest);

/*
 * For a partial digest: the rows up to the next call were chosen together, as those of one block
 * are. Without this, each row counts as chosen by itself.
 */
extern void digest_begin_cluster(Digest *digest);

/* Scales a partial digest up to the whole table, once all its rows and shares are in. */
extern void digest_extrapolate(Digest *digest, double fraction);

/*
 * The bytes are for a digest of the same columns, on the same architecture and major version. Their
 * structure is checked but the values in them are trusted, so never take them from a user.
 */
extern void digest_serialize(Digest *digest, ByteSink *sink);
extern void digest_merge_serialized(Digest *into, ByteSource *source);

/* The first step of any merge. */
extern void digest_merge_totals(Digest *into, int64 rows, double fraction, double unsketched_bytes);

/*
 * Merges in the table's stored statistics, as a digest of other rows. Returns false, and changes
 * nothing, unless those have all of the digest's columns. Lock the table as for storing.
 */
extern bool digest_merge_stored(Digest *into, Relation table);

#endif
