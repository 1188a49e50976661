/* What the parts of the runtime filters share. filter.h says what they are for. */
#ifndef CBO_RUNTIME_FILTER_STATE_H
#define CBO_RUNTIME_FILTER_STATE_H

#include "executor/executor.h"
#include "nodes/execnodes.h"

#include "sketch/bloom.h"
#include "sketch/mix.h"

/* A join's further keys take no part in its filters. */
#define MAX_FILTER_KEYS 8

/* How a stored row holds one column. */
typedef struct StoredColumn
{
	int16 length;
	uint16 alignment;
} StoredColumn;

/* One side of a key: how to get it from a row, and how to make 64 bits of it. */
typedef struct KeyReader
{
	AttrNumber column; /* 0 if it is an expression */
	ExprState *expression;
	int width; /* of an integer, which stands for itself; 0 if the key is hashed */
	FmgrInfo *hash;
	Oid collation;
	int offset; /* in a stored row with no NULL up to the column; -1 if that varies */
	const StoredColumn *layout; /* up to the column */
} KeyReader;

/* One equality of the join, with the probe side on its left. */
typedef struct FilterKey
{
	Oid equality;
	Oid collation;
	int probe_width;
	FmgrInfo probe_hash;
	FmgrInfo build_hash;
	KeyReader build;
} FilterKey;

typedef struct FilterCounts
{
	double rows_tested;
	double rows_removed;
	double prunings; /* hash tables that partitions were pruned by */
	double partitions_pruned;
} FilterCounts;

/* A hash join that drops the probe rows which it cannot match. */
typedef struct FilterSource
{
	HashJoinState *join;
	int nkeys;
	FilterKey keys[MAX_FILTER_KEYS];
	bool is_selective; /* by the planner's estimates */
	bool must_build_first;
	bool hides_rows; /* its statement, as plan_hides_rows() says */
	List *filters;   /* ScanFilter */
	List *sets;      /* KeySet */
	List *routers;   /* PartitionRouter */

	bool watches_table; /* the join's present hash table will say when it goes */
	MemoryContextCallback on_table_gone;
	bool has_pruned;
	TupleTableSlot *build_row;
	ExprContext *context;
	FilterCounts counts;
} FilterSource;

typedef enum KeySetKind
{
	KEYS_UNREAD,
	KEYS_UNUSABLE,
	KEYS_BITMAP, /* exact, for one integer key of a narrow range */
	KEYS_BLOOM
} KeySetKind;

/* The values of some of a join's keys in its present hash table. */
typedef struct KeySet
{
	FilterSource *source;
	int nkeys;
	int keys[MAX_FILTER_KEYS];
	double rows_seen; /* by all its scans, while it is unread */

	KeySetKind kind;
	int64 least[MAX_FILTER_KEYS];
	int64 greatest[MAX_FILTER_KEYS];
	uint64 *bitmap; /* a value's bit is given by its low bits */
	uint64 bit_mask;
	Bloom bloom;
} KeySet;

/* When a scan tests a row. */
typedef enum FilterStage
{
	STAGE_PAGE, /* with the rest of its page, where it lies */
	STAGE_BEFORE_QUALS,
	STAGE_AFTER_QUALS
} FilterStage;

#define FILTER_STAGES 3

/* A scan that some of a join's keys come from. */
typedef struct FilterTarget
{
	ScanState *node;
	Expr *keys[MAX_FILTER_KEYS]; /* over the scanned row; NULL for those from elsewhere */
	Bitmapset *path;             /* the plan nodes below the join, down to the scan */
	int joins_between;
	double expected_rows; /* over all loops, and all members of an Append */
	bool is_below_append;
	bool is_behind_store; /* a node above it may read it all to return one row */
	bool is_grouped;      /* the rows of one key must all stay, or all go */
} FilterTarget;

/* One join's filter at one scan. */
typedef struct ScanFilter
{
	FilterSource *source;
	FilterTarget target;
	struct FilteredScan *scan;
	struct PartitionNode *partition; /* NULL unless the keys can rule the whole table out */
	KeySet *set;                     /* NULL unless rows are tested */
	KeyReader readers[MAX_FILTER_KEYS];
	FilterStage stage;

	int64 tested; /* since it was last judged */
	int64 removed;
	double pass_rate;
	int64 wakes_at; /* by the scan's rows_seen */
	int64 pause;
	double total_removed; /* without "removed" */
	double skipped_rows;
} ScanFilter;

/* The values that a top-N filter still wants of its first key, an integer column. NULLs all pass.
 */
typedef struct PageBound
{
	KeyReader reader;
	bool is_set;
	int64 least;
	int64 greatest;
	int64 removed; /* since the filter last looked */
	int pause;     /* pages */
	int idle_pages;
} PageBound;

typedef struct FilteredScan
{
	ExprState as_qual; /* first: it stands in the node as its qual, and so leads here */
	ScanState *node;
	ExprState *qual;
	ExecProcNodeMtd next;
	List *filters;
	bool reads_pages;
	PageBound *bound; /* or NULL */

	int64 rows_seen;
	int64 next_review;
	ScanFilter **active[FILTER_STAGES]; /* each ends with NULL */

	bool may_be_pruned;
	double skipped_loops;
	double removed_by_workers;
} FilteredScan;

/* ---- filter_trace.c ---- */

/* "keys" are over the rows of the join's probe side. Returns FilterTargets. */
extern List *filter_find_targets(HashJoinState *join, const FilterKey *equalities, Expr **keys,
                                 bool may_pass_stores);

/* The column that an expression is, or NULL. */
extern Var *filter_key_column(Expr *key);

/* The name of the scanned column that the key is, or NULL. */
extern const char *filter_column_name(const FilterTarget *target, int key);

/* ---- filter_effects.c ---- */

/* Could running less of the subtree be noticed? "cleared" remembers the nodes where it cannot. */
extern bool plan_has_effects(PlanState *node, Bitmapset **cleared);

/* A subplan may run when a node first reads its result, wherever in the tree it hangs. */
extern bool subplans_have_effects(const EState *estate, Bitmapset **cleared);

/* ---- filter_build_rows.c ---- */

typedef bool (*BuildRowVisitor)(void *context, TupleTableSlot *row);

/* Shows each row of the finished build side, until "visit" returns false. Were all shown? */
extern bool visit_build_rows(FilterSource *source, BuildRowVisitor visit, void *context);

/* ---- filter_keys.c ---- */

/* False if the equality cannot serve a filter. */
extern bool filter_key_init(FilterKey *key, Oid equality, Oid collation, Expr *build_side);
extern void key_reader_init(KeyReader *reader, Expr *key, int width, FmgrInfo *hash, Oid collation);

/* Is the join's hash table complete? If so, all that is made from it will go when it does. */
extern bool filter_source_is_ready(FilterSource *source);

extern KeySet *key_set_for(FilterSource *source, const FilterTarget *target);
extern void key_set_read(KeySet *set);

/* ---- filter_scan.c ---- */

/* NULL unless the node is a scan with filters. */
extern FilteredScan *filtered_scan_of(const PlanState *node);
extern void filtered_scan_add(ScanFilter *filter);

/* For a scan that reads heap pages, and an integer column. */
extern PageBound *filtered_scan_add_bound(ScanState *node, Expr *column);

/* Stops using the filters until their hash tables have been looked at again. */
extern void filtered_scan_reset(FilteredScan *scan);

/* ---- filter_review.c ---- */

/* Decides which filters test the scan's next rows, and in what order. */
extern void filtered_scan_review(FilteredScan *scan);
extern void scan_filter_settle_counts(ScanFilter *filter);

/* ---- filter_page.c ---- */

extern bool scan_reads_heap_pages(const ScanState *node);
extern void key_reader_locate(KeyReader *reader, TupleDesc columns);

/* For a scan at the first row of a page: drops the later rows that fail. Does the first pass? */
extern bool filter_page(FilteredScan *scan);

/* ---- filter_partitions.c ---- */

/* NULL unless the target is a partition that the keys can rule out. */
extern struct PartitionNode *partition_of_target(FilterSource *source, const FilterTarget *target);

/* The source must be ready. */
extern bool partition_is_pruned(FilterSource *source, const struct PartitionNode *partition);

/* ---- filter_report.c ---- */

extern void filter_finish_counts(const EState *estate);

/* ---- For each row ---- */

/* An expression finds the row in "context". */
static inline Datum
key_datum(const KeyReader *reader, TupleTableSlot *row, ExprContext *context, bool *is_null)
{
	if (likely(reader->column != 0))
		return slot_getattr(row, reader->column, is_null);
	return ExecEvalExpr(reader->expression, context, is_null);
}

static inline int64
key_value(const KeyReader *reader, Datum datum)
{
	switch (reader->width)
	{
		case sizeof(int32):
			return DatumGetInt32(datum);
		case sizeof(int64):
			return DatumGetInt64(datum);
		case sizeof(int16):
			return DatumGetInt16(datum);
		default:
			return DatumGetUInt32(FunctionCall1Coll(reader->hash, reader->collation, datum));
	}
}

static inline uint64
key_values_hash(const int64 *values, int nkeys)
{
	uint64 hash = 0;

	for (int i = 0; i < nkeys; i++)
		hash = sketch_mix(hash ^ (uint64) values[i]);
	return hash;
}

/* False only if no row of the hash table has these values. Constant arguments specialise it. */
static pg_attribute_always_inline bool
key_set_may_hold(const KeySet *set, KeySetKind kind, const int64 *values, int nkeys)
{
	bool is_in_range = true;

	for (int i = 0; i < nkeys; i++)
		is_in_range &= (values[i] >= set->least[i]) & (values[i] <= set->greatest[i]);
	if (kind == KEYS_BITMAP)
	{
		uint64 bit = (uint64) values[0] & set->bit_mask;

		return is_in_range & (set->bitmap[bit / 64] >> (bit % 64));
	}
	return is_in_range && sketch_bloom_may_hold(&set->bloom, key_values_hash(values, nkeys));
}

#endif
