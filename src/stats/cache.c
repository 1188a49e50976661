/*
 * Each backend's cache of statistics.
 *
 * A table is the unit of eviction and invalidation: its summaries come in one read, and its
 * distributions, samples and derived data join them on demand. A table that the current hold has
 * used is pinned; if it is invalidated it leaves the hash table at once, and is freed on release.
 *
 * What is refused as too large depends only on what the current hold has asked for, in sizes that
 * were stored with the statistics, so a plan never depends on what happened to be cached.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "access/transam.h"
#include "access/xact.h"
#include "catalog/pg_class.h"
#include "commands/extension.h"
#include "fmgr.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "settings.h"
#include "sketch/mix.h"
#include "stats/cache.h"
#include "stats/composite.h"
#include "stats/format.h"

PG_FUNCTION_INFO_V1(cbo_stats_cache_bytes);

/* Samples stop short of the bound, to leave room for the far smaller distributions. */
#define SAMPLE_SHARE 0.875

/* A table's place in the hash table and its memory context's bookkeeping, rounded up. */
#define ENTRY_OVERHEAD 64

/* After a rewrite, statistics stay in use if the server counted this nearly the same rows. */
#define REWRITE_ROWS_TOLERANCE 0.1

#define DERIVED_BUCKETS 64

/* Something that is loaded on demand, and charged once to each hold that uses it. */
typedef struct Part
{
	void *data; /* NULL if it is not loaded, or could not be */
	bool tried;
	Size bytes;
	uint64 last_use;
} Part;

typedef struct CachedColumn
{
	Piece *stored;
	bool checked;
	ValueLayout layout;
	ColumnStats *stats; /* NULL if the check failed */
	Part distribution;
	Part sample;
	Part sparse_sample;
} CachedColumn;

typedef struct Derived
{
	struct Derived *next;
	uint64 key;
	Part part;
	List *inputs; /* the table's Parts that building it used */
} Derived;

typedef struct CachedTable
{
	TableSummary summary; /* first, so that the TableStats handed out lead back here */
	Oid relid;
	MemoryContext context;
	dlist_node link; /* in recent_tables, or once retired in retired_tables */
	bool loaded;
	bool present;
	bool rewritten;
	bool retired;
	Size bytes;
	Size derived_bytes;
	Part summaries;
	CachedColumn **columns; /* [summary.natts]; NULL for those without statistics */
	Derived **derived;
} CachedTable;

typedef struct CacheSlot
{
	Oid relid;
	CachedTable *table;
} CacheSlot;

static MemoryContext cache_context = NULL;
static HTAB *tables = NULL;
static dlist_head recent_tables = DLIST_STATIC_INIT(recent_tables); /* the latest first */
static dlist_head retired_tables = DLIST_STATIC_INIT(retired_tables);
static Size cache_bytes = 0;

static int hold_depth = 0;
static uint64 use_clock = 1;
static uint64 hold_start = 1; /* what has been used since then is pinned */
static Size hold_bytes = 0;
static uint64 refusals = 0;
static uint64 invalidations = 1;

static Size
cache_limit(void)
{
	return (Size) cbo_stats_cache_size * 1024;
}

static bool
in_use(const Part *part)
{
	return part->last_use >= hold_start;
}

static void
use(Part *part)
{
	if (!in_use(part))
		hold_bytes += part->bytes;
	part->last_use = ++use_clock;
}

static bool
hold_has_room(Size bytes, double share)
{
	return bytes == 0 || (double) (hold_bytes + bytes) <= (double) cache_limit() * share;
}

static Size
unpaid_bytes(const Part *part)
{
	return in_use(part) ? 0 : part->bytes;
}

static void
free_table(CachedTable *table)
{
	dlist_delete(&table->link);
	cache_bytes -= table->bytes;
	MemoryContextDelete(table->context);
}

static void
retire(CachedTable *table)
{
	if (table->retired)
		return;
	hash_search(tables, &table->relid, HASH_REMOVE, NULL);
	if (!in_use(&table->summaries))
	{
		free_table(table);
		return;
	}
	table->retired = true;
	dlist_delete(&table->link);
	dlist_push_head(&retired_tables, &table->link);
}

static void
evict(void)
{
	while (cache_bytes > cache_limit() && !dlist_is_empty(&recent_tables))
	{
		CachedTable *oldest = dlist_tail_element(CachedTable, link, &recent_tables);

		if (in_use(&oldest->summaries))
			break;
		retire(oldest);
	}
}

static void
account_for_growth(CachedTable *table)
{
	cache_bytes -= table->bytes;
	table->bytes =
	    ENTRY_OVERHEAD + MemoryContextMemAllocated(table->context, false) + table->derived_bytes;
	cache_bytes += table->bytes;
	evict();
}

/* ALTER TYPE invalidates a composite, and not the tables whose cached values are of it. */
static List *watched_composites;

static void
invalidate_relation(Datum arg, Oid relid)
{
	invalidations++;
	if (stats_store_invalidate(relid) || list_member_oid(watched_composites, relid))
	{
		while (!dlist_is_empty(&recent_tables))
			retire(dlist_head_element(CachedTable, link, &recent_tables));
		return;
	}

	CacheSlot *slot = tables != NULL ? hash_search(tables, &relid, HASH_FIND, NULL) : NULL;

	if (slot != NULL)
		retire(slot->table);
}

uint64
stats_invalidations(void)
{
	return invalidations;
}

void
stats_init(void)
{
	CacheRegisterRelcacheCallback(invalidate_relation, (Datum) 0);
}

bool
stats_available(void)
{
	return !creating_extension && !IsBinaryUpgrade && IsNormalProcessingMode() &&
	       IsTransactionState() && OidIsValid(MyDatabaseId) && OidIsValid(stats_store_oid());
}

static void
unpin_all(void)
{
	hold_start = ++use_clock;
	hold_bytes = 0;
	while (!dlist_is_empty(&retired_tables))
		free_table(dlist_head_element(CachedTable, link, &retired_tables));
	evict();
}

void
stats_hold(void)
{
	if (hold_depth++ == 0)
		unpin_all();
}

void
stats_release(void)
{
	if (hold_depth > 0 && --hold_depth == 0)
		unpin_all();
}

static void
create_cache(void)
{
	HASHCTL options = {.keysize = sizeof(Oid), .entrysize = sizeof(CacheSlot)};

	if (cache_context == NULL)
		cache_context =
		    AllocSetContextCreate(TopMemoryContext, "pg_cbo statistics", ALLOCSET_SMALL_SIZES);
	options.hcxt = cache_context;
	tables = hash_create("pg_cbo tables", 64, &options, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
}

/* The entry exists before anything is read, so that no invalidation can be missed. */
static CachedTable *
enter_table(Oid relid)
{
	MemoryContext context =
	    AllocSetContextCreate(CurrentMemoryContext, "pg_cbo table", ALLOCSET_SMALL_SIZES);
	CachedTable *table = MemoryContextAllocZero(context, sizeof(CachedTable));
	CacheSlot *slot = hash_search(tables, &relid, HASH_ENTER, NULL);

	MemoryContextSetParent(context, cache_context);
	slot->table = table;
	table->relid = relid;
	table->context = context;
	dlist_push_head(&recent_tables, &table->link);
	use(&table->summaries);
	return table;
}

/*
 * Do the statistics describe the table as it is? A new file means TRUNCATE or a rewrite. Rewrites
 * count the rows, and TRUNCATE resets that count, which tells whether the same rows may be there.
 */
static bool
check_table(CachedTable *table, const PieceLabel *label)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(table->relid));
	TableStats *stats = &table->summary.stats;

	if (!HeapTupleIsValid(tuple))
		return false;

	Form_pg_class class = (Form_pg_class) GETSTRUCT(tuple);
	bool usable = class->reltype == label->row_type && class->relispopulated;

	table->rewritten = class->relfilenode != table->summary.filenode;
	if (table->rewritten)
	{
		usable = usable && class->reltuples > 0 &&
		         fabs(class->reltuples - stats->rows) <= REWRITE_ROWS_TOLERANCE * stats->rows;
		if (usable)
			stats->pages = (BlockNumber) ceil(class->relpages * stats->rows / class->reltuples);
	}
	ReleaseSysCache(tuple);
	return usable;
}

static void
keep_column_summary(CachedTable *table, const Piece *piece)
{
	int index = piece->label.attnum - 1;
	Size size = offsetof(Piece, data) + piece->size;

	if (index < 0 || index >= table->summary.natts)
		return;

	CachedColumn *column = MemoryContextAllocZero(table->context, sizeof(CachedColumn));

	column->stored = memcpy(MemoryContextAlloc(table->context, size), piece, size);
	column->sample.bytes = table->summary.sample_sizes[index];
	if (table->summary.sparse_sample_sizes != NULL)
		column->sparse_sample.bytes = table->summary.sparse_sample_sizes[index];
	table->columns[index] = column;
}

static void
load_summaries(CachedTable *table)
{
	List *pieces = stats_store_read(table->relid, PIECE_SUMMARY, ANY_ATTRIBUTE);
	const Piece *first = pieces != NIL ? linitial(pieces) : NULL;
	ListCell *cell;

	if (first != NULL && first->label.attnum == WHOLE_TABLE)
	{
		MemoryContext caller = MemoryContextSwitchTo(table->context);

		stats_decode_table(first, &table->summary);
		table->columns = palloc0(table->summary.natts * sizeof(CachedColumn *));
		MemoryContextSwitchTo(caller);
		table->present = check_table(table, &first->label);
	}
	if (table->present)
		foreach (cell, pieces)
			keep_column_summary(table, lfirst(cell));
	list_free_deep(pieces);
	table->loaded = true;
	account_for_growth(table);
	table->summaries.bytes = table->bytes;
	hold_bytes += table->bytes;
}

const TableStats *
stats_table(Oid relid)
{
	if (tables == NULL)
		create_cache();

	CacheSlot *slot = hash_search(tables, &relid, HASH_FIND, NULL);
	CachedTable *table = slot != NULL ? slot->table : NULL;

	if (table != NULL && table->loaded)
	{
		dlist_move_head(&recent_tables, &table->link);
		use(&table->summaries);
	}
	else
	{
		/* An error interrupted its loading. */
		if (table != NULL)
			retire(table);
		table = enter_table(relid);
		load_summaries(table);
	}
	return table->present ? &table->summary.stats : NULL;
}

static CachedTable *
entry_of(const TableStats *table)
{
	return (CachedTable *) table;
}

static void
watch_composites(Oid type)
{
	List *composites = composites_in(type);
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	watched_composites = list_concat_unique_oid(watched_composites, composites);
	MemoryContextSwitchTo(caller);
}

/* Were the values gathered from a column of the type that this one has now? */
static bool
check_column(const CachedTable *table, CachedColumn *column)
{
	const PieceLabel *label = &column->stored->label;
	HeapTuple tuple = SearchSysCacheAttNum(table->relid, label->attnum);

	if (!HeapTupleIsValid(tuple))
		return false;

	Form_pg_attribute attribute = (Form_pg_attribute) GETSTRUCT(tuple);

	watch_composites(attribute->atttypid);

	bool same = stats_label_fits(label, attribute);

	column->layout = stats_layout_of(attribute);
	ReleaseSysCache(tuple);

	/* Between two rewrites the column may have let go of its type, and a composite been altered. */
	if (same && table->rewritten && !column->layout.by_value)
		same = getBaseType(label->type) < FirstNormalObjectId;
	return same && !stats_column_excluded(table->relid, label->attnum);
}

static CachedColumn *
usable_column(const TableStats *stats, AttrNumber attnum)
{
	CachedTable *table = entry_of(stats);

	if (table == NULL || attnum < 1 || attnum > table->summary.natts)
		return NULL;

	CachedColumn *column = table->columns[attnum - 1];

	if (column != NULL && !column->checked)
	{
		if (check_column(table, column))
		{
			MemoryContext caller = MemoryContextSwitchTo(table->context);

			column->stats = stats_decode_column(column->stored, column->layout);
			column->stats->sample_bytes = column->sample.bytes;
			column->distribution.bytes = column->stats->distribution_bytes;
			MemoryContextSwitchTo(caller);
			account_for_growth(table);
		}
		column->checked = true;
	}
	return column != NULL && column->stats != NULL ? column : NULL;
}

const ColumnStats *
stats_column(const TableStats *table, AttrNumber attnum)
{
	CachedColumn *column = usable_column(table, attnum);

	return column != NULL ? column->stats : NULL;
}

const PieceLabel *
stats_column_label(const TableStats *table, AttrNumber attnum)
{
	return &usable_column(table, attnum)->stored->label;
}

ValueLayout
stats_column_layout(const TableStats *table, AttrNumber attnum)
{
	return usable_column(table, attnum)->layout;
}

/* A piece of a gather that committed after the summaries were read has another label. */
Piece *
stats_read_piece(const TableStats *table, AttrNumber attnum, PieceKind kind)
{
	PieceLabel label = *stats_column_label(table, attnum);

	label.kind = (int16) kind;
	if (kind == PIECE_SAMPLE || kind == PIECE_SPARSE_SAMPLE)
		label.gathered_at = table->gathered_at;
	return stats_store_fetch(&label);
}

static void
load_part(CachedTable *table, AttrNumber attnum, PieceKind kind, Part *part)
{
	Piece *piece = stats_read_piece(&table->summary.stats, attnum, kind);
	ValueLayout layout = table->columns[attnum - 1]->layout;

	if (piece != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(table->context);

		if (kind == PIECE_DISTRIBUTION)
			part->data = stats_decode_distribution(piece, layout);
		else
			part->data = stats_decode_sample(piece, layout);
		MemoryContextSwitchTo(caller);
		pfree(piece);
		account_for_growth(table);
	}
	part->tried = true;
}

static void *
get_part(const TableStats *table, AttrNumber attnum, PieceKind kind)
{
	CachedColumn *column = usable_column(table, attnum);

	if (column == NULL)
		return NULL;

	Part *part = kind == PIECE_DISTRIBUTION ? &column->distribution
	             : kind == PIECE_SAMPLE     ? &column->sample
	                                        : &column->sparse_sample;

	if (part->bytes == 0)
		return NULL;
	if (!hold_has_room(unpaid_bytes(part), kind == PIECE_DISTRIBUTION ? 1 : SAMPLE_SHARE))
	{
		refusals++;
		return NULL;
	}
	use(part);
	if (!part->tried)
		load_part(entry_of(table), attnum, kind, part);
	return part->data;
}

const ColumnDistribution *
stats_distribution(const TableStats *table, AttrNumber attnum)
{
	return get_part(table, attnum, PIECE_DISTRIBUTION);
}

const SampleColumn *
stats_sample(const TableStats *table, AttrNumber attnum)
{
	return get_part(table, attnum, PIECE_SAMPLE);
}

const SampleColumn *
stats_sparse_sample(const TableStats *table, AttrNumber attnum)
{
	return get_part(table, attnum, PIECE_SPARSE_SAMPLE);
}

static List *
parts_used_since(const CachedTable *table, uint64 time)
{
	List *parts = NIL;

	for (int i = 0; i < table->summary.natts; i++)
	{
		CachedColumn *column = table->columns[i];

		if (column != NULL && column->distribution.last_use > time)
			parts = lappend(parts, &column->distribution);
		if (column != NULL && column->sample.last_use > time)
			parts = lappend(parts, &column->sample);
	}
	for (int i = 0; i < DERIVED_BUCKETS; i++)
		for (Derived *derived = table->derived[i]; derived != NULL; derived = derived->next)
			if (derived->part.last_use > time)
				parts = lappend(parts, &derived->part);
	return parts;
}

/* The context joins the cache only after build() has returned, so an error leaves nothing. */
static Derived *
build_derived(CachedTable *table, void *(*build)(void *), void *arg)
{
	MemoryContext context =
	    AllocSetContextCreate(CurrentMemoryContext, "pg_cbo derived", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Derived *derived = palloc0(sizeof(Derived));
	uint64 start = use_clock;
	uint64 refusals_before = refusals;

	derived->part.data = build(arg);
	derived->inputs = parts_used_since(table, start);
	derived->part.bytes = MemoryContextMemAllocated(context, true);
	MemoryContextSwitchTo(caller);
	MemoryContextSetParent(context, table->context);
	table->derived_bytes += derived->part.bytes;
	account_for_growth(table);

	/* What was built without something it asked for must not outlive this hold. */
	if (refusals != refusals_before)
		retire(table);
	return derived;
}

/* If building it now would be refused an input, a copy from an earlier hold must not serve. */
static bool
inputs_fit(const Derived *derived)
{
	Size bytes = 0;
	ListCell *cell;

	foreach (cell, derived->inputs)
		bytes += unpaid_bytes(lfirst(cell));
	return hold_has_room(bytes, SAMPLE_SHARE);
}

void *
stats_derived(const TableStats *table, uint64 key, void *(*build)(void *), void *arg)
{
	CachedTable *entry = entry_of(table);
	ListCell *cell;

	if (entry->derived == NULL)
		entry->derived =
		    MemoryContextAllocZero(entry->context, DERIVED_BUCKETS * sizeof(Derived *));

	Derived **bucket = &entry->derived[sketch_mix(key) % DERIVED_BUCKETS];
	Derived *derived = *bucket;

	while (derived != NULL && derived->key != key)
		derived = derived->next;
	if (derived == NULL || !inputs_fit(derived))
	{
		derived = build_derived(entry, build, arg);
		derived->key = key;
		derived->next = *bucket;
		*bucket = derived;
	}

	/* A hit costs the hold what the miss did. */
	foreach (cell, derived->inputs)
		use(lfirst(cell));
	use(&derived->part);
	return derived->part.data;
}

Datum
cbo_stats_cache_bytes(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64((int64) cache_bytes);
}
