/*
 * Tests the integer keys of a heap page's rows where they lie, before the scan takes any apart.
 *
 * A sequential scan lists a page's visible rows when it arrives there, and then returns them one by
 * one. Striking a row from that list costs a few nanoseconds, and spares it all further work.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/htup_details.h"
#include "access/tableam.h"
#include "pgstat.h"
#include "storage/bufmgr.h"
#include "utils/snapmgr.h"

#include "runtime/filter_state.h"

typedef struct PageRows
{
	Page page;
	TupleDesc columns;
	OffsetNumber *offsets;
	int count;
} PageRows;

bool
scan_reads_heap_pages(const ScanState *node)
{
	return IsA(node, SeqScanState) &&
	       node->ss_currentRelation->rd_tableam == GetHeapamTableAmRoutine() &&
	       node->ps.state->es_snapshot != NULL && IsMVCCSnapshot(node->ps.state->es_snapshot);
}

int
stored_column_offset(TupleDesc columns, AttrNumber column)
{
	size_t offset = 0;

	for (int i = 0;; i++)
	{
		const FormData_pg_attribute *attribute = TupleDescAttr(columns, i);

		if (attribute->attlen < 0)
			return -1;
		offset = att_align_nominal(offset, attribute->attalign);
		if (i + 1 == column)
			return (int) offset;
		offset += attribute->attlen;
	}
}

/* Are this many first columns all stored, and none of them NULL? */
static inline bool
has_first_columns(const HeapTupleHeaderData *row, int count)
{
	if (HeapTupleHeaderGetNatts(row) < count)
		return false;
	if ((row->t_infomask & HEAP_HASNULL) == 0)
		return true;

	const bits8 *present = row->t_bits;

	for (; count > BITS_PER_BYTE; count -= BITS_PER_BYTE)
		if (*present++ != UCHAR_MAX)
			return false;
	return (~*present & ((1 << count) - 1)) == 0;
}

static pg_noinline bool
find_value(const KeyReader *reader, HeapTupleHeader row, TupleDesc columns, int64 *value)
{
	HeapTupleData tuple = {.t_data = row};
	bool is_null;
	Datum datum = heap_getattr(&tuple, reader->column, columns, &is_null);

	if (!is_null)
		*value = key_value(reader, datum);
	return !is_null;
}

/* False for a NULL. */
static pg_attribute_always_inline bool
read_value(const KeyReader *reader, int width, HeapTupleHeader row, TupleDesc columns, int64 *value)
{
	if (unlikely(reader->offset < 0 || !has_first_columns(row, reader->column)))
	{
		int64 found = 0;
		bool is_found = find_value(reader, row, columns, &found);

		*value = found;
		return is_found;
	}

	const void *stored = (const char *) row + row->t_hoff + reader->offset;

	*value = width == sizeof(int32)   ? *(const int32 *) stored
	         : width == sizeof(int64) ? *(const int64 *) stored
	                                  : *(const int16 *) stored;
	return true;
}

/* The arguments after "rows" are constants at most calls. A width of 0 stands for any. */
static pg_attribute_always_inline int
sift_as(const ScanFilter *filter, PageRows rows, KeySetKind kind, int nkeys, int width)
{
	int kept = 0;

	for (int i = 0; i < rows.count; i++)
	{
		OffsetNumber offset = rows.offsets[i];
		HeapTupleHeader row =
		    (HeapTupleHeader) PageGetItem(rows.page, PageGetItemId(rows.page, offset));
		int64 values[MAX_FILTER_KEYS];
		bool has_values = true;

		for (int key = 0; key < nkeys; key++)
			has_values &=
			    read_value(&filter->readers[key], width != 0 ? width : filter->readers[key].width,
			               row, rows.columns, &values[key]);

		/* Without a branch, which would be mispredicted for many of the rows that pass. */
		rows.offsets[kept] = offset;
		kept += has_values & key_set_may_hold(filter->set, kind, values, nkeys);
	}
	return kept;
}

/* Moves the rows that pass to the front, and returns their number. */
static int
sift(const ScanFilter *filter, PageRows rows)
{
	bool is_int32 = filter->readers[0].width == sizeof(int32);

	if (filter->set->kind == KEYS_BITMAP)
		return is_int32 ? sift_as(filter, rows, KEYS_BITMAP, 1, sizeof(int32))
		                : sift_as(filter, rows, KEYS_BITMAP, 1, 0);
	if (filter->set->nkeys == 1)
		return sift_as(filter, rows, KEYS_BLOOM, 1, 0);
	return sift_as(filter, rows, KEYS_BLOOM, filter->set->nkeys, 0);
}

bool
filter_page(FilteredScan *scan)
{
	HeapScanDesc heap = (HeapScanDesc) scan->node->ss_currentScanDesc;
	int visible = (int) heap->rs_ntuples;
	OffsetNumber first = heap->rs_vistuples[0];
	PageRows rows = {BufferGetPage(heap->rs_cbuf), RelationGetDescr(heap->rs_base.rs_rd),
	                 heap->rs_vistuples, visible};

	for (ScanFilter **filter = scan->active[STAGE_PAGE]; *filter != NULL; filter++)
	{
		int kept = sift(*filter, rows);

		(*filter)->tested += rows.count;
		(*filter)->removed += rows.count - kept;
		rows.count = kept;
	}

	bool first_passes = rows.count > 0 && rows.offsets[0] == first;

	/* The scan stands on the first row, and will go on with the second. */
	if (!first_passes)
	{
		memmove(rows.offsets + 1, rows.offsets, rows.count++ * sizeof(OffsetNumber));
		rows.offsets[0] = first;
	}
	heap->rs_ntuples = rows.count;

	/* For a table, this is the counter of rows read by sequential scans. */
	pgstat_count_index_tuples(heap->rs_base.rs_rd, visible - rows.count);
	return first_passes;
}
