/*
 * Reads a few of a table's rows while planning, where stored statistics do not suffice.
 *
 * Rows are read with SnapshotSelf: the committed ones and this transaction's own. It waits for
 * nobody, works in parallel mode and on a standby, and, being no MVCC snapshot, takes no predicate
 * locks. Every read is capped, dead rows included.
 */
#include "postgres.h"

#include <math.h>

#include "access/genam.h"
#include "access/heapam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/pg_am.h"
#include "common/pg_prng.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "estimate/live_sample.h"

/* Neighbouring rows are alike, so a sample takes few rows from each of many blocks... */
#define FEWEST_ROWS_PER_BLOCK 8

/* ...but a block may have to come from disk. */
#define MAX_SAMPLED_BLOCKS 300

/* Opens the table if planning may read it. Detoasting a value needs an active snapshot. */
static Relation
open_heap(PlannerInfo *root, RelOptInfo *rel)
{
	Relation table = table_open(planner_rt_fetch(rel->relid, root)->relid, NoLock);

	if (table->rd_rel->relam == HEAP_TABLE_AM_OID && RelationIsPopulated(table) &&
	    !RELATION_IS_OTHER_TEMP(table) && ActiveSnapshotSet())
		return table;
	table_close(table, NoLock);
	return NULL;
}

static RelSample *
finish_sample(SampleBuilder *builder, int nrows, double rate)
{
	RelSample *sample = palloc0(sizeof(RelSample));

	sample->columns = (const SampleColumn **) sample_builder_finish(builder);
	sample->nrows = nrows;
	sample->npassing = nrows;
	sample->rate = rate;
	return sample;
}

typedef struct BlockReader
{
	Relation table;
	TupleTableSlot *slot;
	SampleBuilder *builder;
	pg_prng_state random;
	double keep_rate;
	double progress; /* toward the next row to keep */
	int capacity;
	int kept;
	double seen;
} BlockReader;

static int
list_visible_rows(Relation table, Buffer buffer, HeapTupleData *tuples)
{
	Page page = BufferGetPage(buffer);
	int count = 0;

	LockBuffer(buffer, BUFFER_LOCK_SHARE);

	OffsetNumber last = PageGetMaxOffsetNumber(page);

	for (OffsetNumber offset = FirstOffsetNumber; offset <= last; offset++)
	{
		ItemId item = PageGetItemId(page, offset);
		HeapTuple tuple = &tuples[count];

		if (!ItemIdIsNormal(item))
			continue;
		tuple->t_data = (HeapTupleHeader) PageGetItem(page, item);
		tuple->t_len = ItemIdGetLength(item);
		tuple->t_tableOid = RelationGetRelid(table);
		ItemPointerSet(&tuple->t_self, BufferGetBlockNumber(buffer), offset);
		if (HeapTupleSatisfiesVisibility(tuple, SnapshotSelf, buffer))
			count++;
	}
	LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
	return count;
}

static void
read_block(BlockReader *reader, BlockNumber block, double rows_per_block)
{
	HeapTupleData tuples[MaxHeapTuplesPerPage + 1];
	Buffer buffer = ReadBuffer(reader->table, block);
	int count = list_visible_rows(reader->table, buffer, tuples);

	/* The first block that holds rows sets the rate for all, so that rows have equal chances. */
	if (reader->keep_rate == 0 && count > 0)
		reader->keep_rate = Min(rows_per_block / count, 1);
	reader->seen += count;
	reader->progress += count * reader->keep_rate;

	/* The pin keeps the tuples in place. A fixed stride would resonate with periodic data. */
	for (; reader->progress >= 1 && count > 0 && reader->kept < reader->capacity; count--)
	{
		int chosen = (int) pg_prng_uint64_range(&reader->random, 0, count - 1);

		ExecStoreHeapTuple(&tuples[chosen], reader->slot, false);
		sample_builder_add(reader->builder, reader->slot);
		ExecClearTuple(reader->slot);
		tuples[chosen] = tuples[count - 1];
		reader->progress--;
		reader->kept++;
	}
	ReleaseBuffer(buffer);
}

RelSample *
live_sample_blocks(PlannerInfo *root, RelOptInfo *rel, const Bitmapset *attnums,
                   BlockNumber first_block, int max_rows, double *rows)
{
	Relation table = open_heap(root, rel);

	if (table == NULL)
		return NULL;

	BlockNumber end = RelationGetNumberOfBlocks(table);
	double span = end > first_block ? end - first_block : 0;
	int nblocks = (int) Min(span, Min(max_rows / FEWEST_ROWS_PER_BLOCK + 1, MAX_SAMPLED_BLOCKS));
	BlockReader reader = {.table = table, .capacity = Min(2 * max_rows, SAMPLE_MAX_ROWS)};

	reader.slot = MakeSingleTupleTableSlot(RelationGetDescr(table), &TTSOpsHeapTuple);
	reader.builder = sample_builder_create(RelationGetDescr(table), attnums, reader.capacity);

	/* Two relations of a query must not draw the same rows, or their join would look too large. */
	pg_prng_seed(&reader.random, rel->relid);
	for (int i = 0; i < nblocks && reader.kept < reader.capacity; i++)
	{
		uint64 from = (uint64) (span * i / nblocks);
		uint64 to = (uint64) (span * (i + 1) / nblocks) - 1;

		CHECK_FOR_INTERRUPTS();
		read_block(&reader, first_block + pg_prng_uint64_range(&reader.random, from, to),
		           (double) max_rows / nblocks);
		*rows = reader.seen * span / (i + 1);
	}
	if (nblocks == 0)
		*rows = 0;
	ExecDropSingleTupleTableSlot(reader.slot);
	table_close(table, NoLock);
	return finish_sample(reader.builder, reader.kept, *rows > 0 ? reader.kept / *rows : 1);
}

/* Fills in a scan key for "column op constant" or "column op ANY (constant)". */
static bool
make_scan_key(IndexOptInfo *index, int column, Expr *clause, ScanKey key)
{
	bool is_list = IsA(clause, ScalarArrayOpExpr);

	if (!is_list && !IsA(clause, OpExpr))
		return false;

	ScalarArrayOpExpr *list = (ScalarArrayOpExpr *) clause;
	OpExpr *comparison = (OpExpr *) clause;
	Oid opno = is_list ? list->opno : comparison->opno;
	Const *value = llast(is_list ? list->args : comparison->args);
	int strategy;
	Oid left_type;
	Oid right_type;

	if (!IsA(value, Const) || value->constisnull)
		return false;
	get_op_opfamily_properties(opno, index->opfamily[column], false, &strategy, &left_type,
	                           &right_type);
	ScanKeyEntryInitialize(key, is_list ? SK_SEARCHARRAY : 0, (AttrNumber) (column + 1), strategy,
	                       right_type, is_list ? list->inputcollid : comparison->inputcollid,
	                       get_opcode(opno), value->constvalue);
	return true;
}

/* Returns 0 unless every condition of the path became a key, the first column's among them. */
static int
make_scan_keys(IndexPath *path, ScanKey keys, int capacity)
{
	int nkeys = 0;
	ListCell *cell;

	foreach (cell, path->indexclauses)
	{
		IndexClause *clause = lfirst(cell);
		ListCell *qual;

		foreach (qual, clause->indexquals)
			if (nkeys == capacity ||
			    !make_scan_key(path->indexinfo, clause->indexcol,
			                   lfirst_node(RestrictInfo, qual)->clause, &keys[nkeys++]))
				return 0;
	}
	return nkeys > 0 && keys[0].sk_attno == 1 ? nkeys : 0;
}

/* Returns the number of rows read, or -1 if the index has more than max_rows entries for them. */
static int
read_through_index(IndexScanDesc scan, SampleBuilder *builder, int max_rows)
{
	TupleTableSlot *slot = table_slot_create(scan->heapRelation, NULL);
	int entries = 0;
	int nrows = 0;

	while (index_getnext_tid(scan, ForwardScanDirection) != NULL && ++entries <= max_rows)
	{
		CHECK_FOR_INTERRUPTS();
		if (index_fetch_heap(scan, slot))
		{
			sample_builder_add(builder, slot);
			nrows++;
		}

		/* One version of a row is enough. */
		scan->xs_heap_continue = false;
	}
	ExecDropSingleTupleTableSlot(slot);
	return entries <= max_rows ? nrows : -1;
}

RelSample *
live_sample_index(PlannerInfo *root, IndexPath *path, const Bitmapset *attnums, int max_rows)
{
	ScanKeyData keys[INDEX_MAX_KEYS];

	if (path->indexinfo->relam != BTREE_AM_OID || path->indexinfo->hypothetical)
		return NULL;

	int nkeys = make_scan_keys(path, keys, lengthof(keys));
	Relation table = nkeys > 0 ? open_heap(root, path->path.parent) : NULL;

	if (table == NULL)
		return NULL;

	Relation index = index_open(path->indexinfo->indexoid, NoLock);
	SampleBuilder *builder = sample_builder_create(RelationGetDescr(table), attnums, max_rows);
	IndexScanDesc scan = compat_index_beginscan(table, index, SnapshotSelf, nkeys);

	index_rescan(scan, keys, nkeys, NULL, 0);

	int nrows = read_through_index(scan, builder, max_rows);

	index_endscan(scan);
	index_close(index, NoLock);
	table_close(table, NoLock);
	if (nrows < 0)
		return NULL;

	RelSample *sample = finish_sample(builder, nrows, 1);

	sample->is_prefiltered = true;
	return sample;
}
