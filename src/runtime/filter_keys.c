/* Sums up the keys of a hash table: their ranges, and an exact bitmap or a Bloom filter. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/hashjoin.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "port/pg_bitutils.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "runtime/filter.h"
#include "runtime/filter_state.h"

/* A bitmap is quicker than a Bloom filter and exact, so it may be a little larger... */
#define BITMAP_BYTES_PER_KEY 4

/* ...and always this large, which stays in the CPU's cache. */
#define SMALL_BITMAP_BYTES 65536.0

/* A set takes at most this share of the memory that its hash table may. */
#define MEMORY_SHARE 0.5

bool
runtime_filter_compares_integers(Oid equality)
{
	switch (get_opcode(equality))
	{
		case F_INT2EQ:
		case F_INT4EQ:
		case F_INT8EQ:
		case F_INT24EQ:
		case F_INT42EQ:
		case F_INT28EQ:
		case F_INT82EQ:
		case F_INT48EQ:
		case F_INT84EQ:
		case F_OIDEQ:
		case F_DATE_EQ:
		case F_TIME_EQ:
		case F_TIMESTAMP_EQ:
		case F_TIMESTAMPTZ_EQ:
			return true;
		default:
			return false;
	}
}

void
key_reader_init(KeyReader *reader, Expr *key, int width, FmgrInfo *hash, Oid collation)
{
	const Var *column = filter_key_column(key);

	*reader = (KeyReader){.width = width, .hash = hash, .collation = collation, .offset = -1};
	if (column != NULL && column->varattno > 0)
		reader->column = column->varattno;
	else
		reader->expression = ExecInitExpr(key, NULL);
}

/* Whether an anonymous record can be hashed depends on the value. */
static bool
hashing_may_fail(Expr *key)
{
	return get_typtype(exprType((Node *) key)) == TYPTYPE_PSEUDO;
}

bool
filter_key_init(FilterKey *key, Oid equality, Oid collation, Expr *build_side)
{
	int build_width = 0;
	Oid probe_side;
	Oid other_side;

	/* The build side's key is computed again, for rows that it has been computed for. */
	if (!op_strict(equality) || contain_mutable_functions((Node *) build_side) ||
	    contain_subplans((Node *) build_side) || hashing_may_fail(build_side))
		return false;
	*key = (FilterKey){.equality = equality, .collation = collation};
	if (runtime_filter_compares_integers(equality))
	{
		op_input_types(equality, &probe_side, &other_side);
		key->probe_width = get_typlen(probe_side);
		build_width = get_typlen(other_side);
	}
	else if (get_op_hash_functions(equality, &probe_side, &other_side))
	{
		fmgr_info(probe_side, &key->probe_hash);
		fmgr_info(other_side, &key->build_hash);
	}
	else
		return false;
	key_reader_init(&key->build, build_side, build_width, &key->build_hash, collation);
	return true;
}

/* The join is being rescanned with a new build side, or ended. */
static void
forget_table(void *argument)
{
	FilterSource *source = argument;
	ListCell *cell;

	source->watches_table = false;
	source->has_pruned = false;
	foreach (cell, source->sets)
	{
		((KeySet *) lfirst(cell))->kind = KEYS_UNREAD;
		((KeySet *) lfirst(cell))->rows_seen = 0;
	}
	foreach (cell, source->filters)
		filtered_scan_reset(((ScanFilter *) lfirst(cell))->scan);
	if (source->must_build_first)
		source->join->hj_OuterNotEmpty = true;
}

/* Only the probe side asks, and that does not run between a table's creation and its completion. */
bool
filter_source_is_ready(FilterSource *source)
{
	HashJoinTable table = source->join->hj_HashTable;

	if (table != NULL && !source->watches_table)
	{
		source->on_table_gone = (MemoryContextCallback){.func = forget_table, .arg = source};
		MemoryContextRegisterResetCallback(table->hashCxt, &source->on_table_gone);
		source->watches_table = true;
	}
	return table != NULL;
}

KeySet *
key_set_for(FilterSource *source, const FilterTarget *target)
{
	KeySet wanted = {.source = source};
	ListCell *cell;

	for (int i = 0; i < source->nkeys; i++)
		if (target->keys[i] != NULL)
			wanted.keys[wanted.nkeys++] = i;
	foreach (cell, source->sets)
	{
		KeySet *set = lfirst(cell);

		if (set->nkeys == wanted.nkeys && memcmp(set->keys, wanted.keys, sizeof(set->keys)) == 0)
			return set;
	}
	source->sets = lappend(source->sets, memcpy(palloc(sizeof(wanted)), &wanted, sizeof(wanted)));
	return llast(source->sets);
}

/* Reads a row's values and widens the ranges to hold them. False for a NULL, which matches none. */
static inline bool
take_values(KeySet *set, TupleTableSlot *row, int64 *values)
{
	for (int i = 0; i < set->nkeys; i++)
	{
		const KeyReader *reader = &set->source->keys[set->keys[i]].build;
		bool is_null;
		Datum datum = key_datum(reader, row, set->source->context, &is_null);

		if (is_null)
			return false;
		values[i] = key_value(reader, datum);
		set->least[i] = Min(set->least[i], values[i]);
		set->greatest[i] = Max(set->greatest[i], values[i]);
	}
	return true;
}

/* Stops when two values of the range would share a bit. */
static bool
add_to_bitmap(void *context, TupleTableSlot *row)
{
	KeySet *set = context;
	int64 values[MAX_FILTER_KEYS] = {0};

	if (!take_values(set, row, values))
		return true;

	uint64 bit = (uint64) values[0] & set->bit_mask;

	set->bitmap[bit / 64] |= UINT64CONST(1) << (bit % 64);
	return (uint64) set->greatest[0] - (uint64) set->least[0] <= set->bit_mask;
}

static bool
add_to_bloom(void *context, TupleTableSlot *row)
{
	KeySet *set = context;
	int64 values[MAX_FILTER_KEYS];

	if (take_values(set, row, values))
		sketch_bloom_add(&set->bloom, key_values_hash(values, set->nkeys));
	return true;
}

static bool
read_as_bitmap(KeySet *set, HashJoinTable table, size_t max_size)
{
	double wanted = Max(table->totalTuples * BITMAP_BYTES_PER_KEY, SMALL_BITMAP_BYTES);
	size_t size = Min(pg_nextpower2_64((uint64) wanted), pg_prevpower2_64(max_size));

	set->bitmap = MemoryContextAllocZero(table->hashCxt, size);
	set->bit_mask = ((uint64) size * BITS_PER_BYTE) - 1;
	if (visit_build_rows(set->source, add_to_bitmap, set))
		return true;
	pfree(set->bitmap);
	return false;
}

static bool
read_as_bloom(KeySet *set, HashJoinTable table, size_t max_size)
{
	size_t size = sketch_bloom_size(table->totalTuples, max_size);

	if (size == 0)
		return false;
	set->bloom = sketch_bloom_init(MemoryContextAlloc(table->hashCxt, size), size);
	return visit_build_rows(set->source, add_to_bloom, set);
}

void
key_set_read(KeySet *set)
{
	HashJoinTable table = set->source->join->hj_HashTable;
	size_t max_size = (size_t) Min((double) get_hash_memory_limit() * MEMORY_SHARE, MaxAllocSize);
	bool is_one_integer = set->nkeys == 1 && set->source->keys[set->keys[0]].probe_width != 0;

	for (int i = 0; i < set->nkeys; i++)
	{
		set->least[i] = PG_INT64_MAX;
		set->greatest[i] = PG_INT64_MIN;
	}
	if (is_one_integer && read_as_bitmap(set, table, max_size))
		set->kind = KEYS_BITMAP;
	else
		set->kind = read_as_bloom(set, table, max_size) ? KEYS_BLOOM : KEYS_UNUSABLE;
}
