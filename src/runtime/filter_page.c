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

#define MOST_IDLE_PAGES 31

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

void
key_reader_locate(KeyReader *reader, TupleDesc columns)
{
	StoredColumn *layout = palloc(reader->column * sizeof(StoredColumn));
	int end = 0;

	for (int i = 0; i < reader->column; i++)
	{
		const FormData_pg_attribute *attribute = TupleDescAttr(columns, i);

		layout[i] = (StoredColumn){attribute->attlen, att_align_nominal(1, attribute->attalign)};
		reader->offset = end >= 0 ? (int) TYPEALIGN(layout[i].alignment, end) : -1;
		end = end >= 0 && attribute->attlen > 0 ? reader->offset + attribute->attlen : -1;
	}
	reader->layout = layout;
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

/* For a row that is older than the column. */
static pg_noinline bool
find_missing_value(const KeyReader *reader, TupleDesc columns, int64 *value)
{
	bool is_null;
	Datum datum = getmissingattr(columns, reader->column, &is_null);

	if (!is_null)
		*value = key_value(reader, datum);
	return !is_null;
}

/* -1 for a NULL. Unlike heap_getattr(), it has the layout worked out already. */
static pg_noinline int
find_offset(const KeyReader *reader, const HeapTupleHeaderData *row)
{
	const char *data = (const char *) row + row->t_hoff;
	bool has_nulls = (row->t_infomask & HEAP_HASNULL) != 0;
	int last = reader->column - 1;
	uintptr_t offset = 0;

	if (has_nulls && att_isnull(last, row->t_bits))
		return -1;
	for (int i = 0; i < last; i++)
	{
		StoredColumn column = reader->layout[i];

		if (has_nulls && att_isnull(i, row->t_bits))
			continue;

		/* A value with a short header has no padding before it, and padding is zeros. */
		if (column.length != -1 || data[offset] == 0)
			offset = TYPEALIGN(column.alignment, offset);
		offset = att_addlength_pointer(offset, column.length, data + offset);
	}
	return (int) TYPEALIGN(reader->layout[last].alignment, offset);
}

/* False for a NULL. */
static pg_attribute_always_inline bool
read_value(const KeyReader *reader, int width, HeapTupleHeader row, TupleDesc columns, int64 *value)
{
	int offset = reader->offset;

	if (unlikely(offset < 0 || !has_first_columns(row, reader->column)))
	{
		int64 found = 0;
		bool is_stored = HeapTupleHeaderGetNatts(row) >= reader->column;
		bool has_default = !is_stored && find_missing_value(reader, columns, &found);

		*value = found;
		offset = is_stored ? find_offset(reader, row) : -1;
		if (offset < 0)
			return has_default;
	}

	const void *stored = (const char *) row + row->t_hoff + offset;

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

/* As sift(). After a page that loses no row it skips some, more each time. */
static int
sift_by_bound(PageBound *bound, PageRows rows)
{
	int kept = 0;

	if (bound->idle_pages > 0)
	{
		bound->idle_pages--;
		return rows.count;
	}
	for (int i = 0; i < rows.count; i++)
	{
		OffsetNumber offset = rows.offsets[i];
		HeapTupleHeader row =
		    (HeapTupleHeader) PageGetItem(rows.page, PageGetItemId(rows.page, offset));
		int64 value;
		bool has_value = read_value(&bound->reader, bound->reader.width, row, rows.columns, &value);

		rows.offsets[kept] = offset;
		kept += !has_value || (value >= bound->least && value <= bound->greatest);
	}
	bound->removed += rows.count - kept;
	bound->pause = kept < rows.count ? 0 : Min(2 * bound->pause + 1, MOST_IDLE_PAGES);
	bound->idle_pages = bound->pause;
	return kept;
}

bool
filter_page(FilteredScan *scan)
{
	HeapScanDesc heap = (HeapScanDesc) scan->node->ss_currentScanDesc;
	int visible = (int) heap->rs_ntuples;
	OffsetNumber first = heap->rs_vistuples[0];
	PageRows rows = {BufferGetPage(heap->rs_cbuf), RelationGetDescr(heap->rs_base.rs_rd),
	                 heap->rs_vistuples, visible};

	if (scan->bound != NULL && scan->bound->is_set)
		rows.count = sift_by_bound(scan->bound, rows);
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
