/*
 * Stored statistics, as planning reads them: from a cache in each backend.
 *
 * Nothing here checks privileges. Counts are free to use; whoever looks at a value, a hash or a
 * sample must first know that the role may read that column.
 */
#ifndef CBO_STATS_STATS_H
#define CBO_STATS_STATS_H

#include "datatype/timestamp.h"
#include "storage/block.h"

#include "stats/sample.h"

/* The server's counts of the rows written to a table, when it was gathered. Has no padding. */
typedef struct WriteMark
{
	int64 inserted;
	int64 updated;
	int64 deleted;
	TimestampTz last_reset;
	Oid database; /* a copy of a database starts counting anew */
	Oid filenode;
} WriteMark;

/* A table, materialized view or leaf partition, without its children. */
typedef struct TableStats
{
	Oid relid;
	double rows;
	BlockNumber pages;       /* of the heap when it was read */
	BlockNumber spare_pages; /* the last of those, which a load added and never used */
	double raw_bytes;
	double total_bytes;
	int sample_rows; /* equal to rows when the sample is the whole table */
	TimestampTz gathered_at;
	WriteMark mark;
	double scanned_fraction; /* 1 unless the figures come from sampled blocks */

	/* The rows that have a value in one of these mostly-null columns have a sample of their own. */
	Bitmapset *sparse_columns;
	double sparse_rows;
	int sparse_sample_rows;
} TableStats;

/* Small, and quick to load: even a cheap query reads it. */
typedef struct ColumnStats
{
	double rows; /* of the table, when this column was read */
	double nulls;
	double ndv; /* of the values that are not null; negative if unknown */
	double avg_width;
	double max_width;
	double max_frequency;  /* rows that hold the most common value */
	double self_join_rows; /* the sum over values of their frequency squared: a measure of skew */
	bool has_range;
	Datum min;
	Datum max;
	TimestampTz gathered_at;
	WriteMark mark;
	uint32 distribution_bytes; /* in memory, which also tells what loading costs */
	uint32 sample_bytes;       /* 0 if there is no sample */
} ColumnStats;

typedef struct ColumnDistribution
{
	int nhot; /* the most frequent first */
	const Datum *hot_values;
	const uint32 *hot_hashes; /* comparable with SampleColumn.hashes */
	const double *hot_counts;
	int nquantiles; /* evenly spaced in rank over all values that are not null; 0 without an order
	                 */
	const Datum *quantiles;
} ColumnDistribution;

/* One partition's column, by the partition's own attribute number. */
typedef struct PartitionColumn
{
	const TableStats *table;
	AttrNumber attnum;
} PartitionColumn;

extern void stats_init(void);

/* Is the extension created in this database? Cheap enough to ask for every statement. */
extern bool stats_available(void);

/*
 * What the functions below return stays valid, whatever is invalidated meanwhile, until the
 * outermost stats_release(). Calls nest. stats_release() is safe while an error is being handled.
 */
extern void stats_hold(void);
extern void stats_release(void);

/* Each returns NULL for what is missing, excluded, damaged or too large for the cache. */
extern const TableStats *stats_table(Oid relid);
extern const ColumnStats *stats_column(const TableStats *table, AttrNumber attnum);
extern const ColumnDistribution *stats_distribution(const TableStats *table, AttrNumber attnum);
extern const SampleColumn *stats_sample(const TableStats *table, AttrNumber attnum);
extern const SampleColumn *stats_sparse_sample(const TableStats *table, AttrNumber attnum);

/* Has the owner kept this column's values out of statistics? Then nothing may sample it. */
extern bool stats_column_excluded(Oid relid, AttrNumber attnum);

/*
 * The statistics of several partitions as one, allocated in the current memory context. Partitions
 * that have none are left out, as the result's rows show; NULL if that is all of them.
 */
extern const ColumnStats *stats_merge_columns(const PartitionColumn *parts, int nparts);
extern const ColumnDistribution *stats_merge_distributions(const PartitionColumn *parts,
                                                           int nparts);

/*
 * Caches something computed from a table's statistics, for as long as they stay cached. On a miss
 * build() runs in a memory context that then belongs to the cache and counts toward its bound.
 */
extern void *stats_derived(const TableStats *table, uint64 key, void *(*build)(void *), void *arg);

#endif
