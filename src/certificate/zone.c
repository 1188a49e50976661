/* Reads a zone's stamps and rows. */
#include "postgres.h"

#include "access/heapam.h"
#include "access/htup_details.h"
#include "access/transam.h"
#include "access/visibilitymap.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "port/pg_bswap.h"
#include "storage/bufmgr.h"
#include "storage/predicate.h"
#include "storage/procarray.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "certificate/zone.h"
#include "sketch/mix.h"

/* The visibility map's layout: after the page header, two bits for each block, lowest first. */
#define MAP_BYTES (BLCKSZ - MAXALIGN(SizeOfPageHeaderData))
#define BLOCKS_PER_MAP_BYTE (BITS_PER_BYTE / BITS_PER_HEAPBLOCK)
#define BLOCKS_PER_MAP_PAGE (MAP_BYTES * BLOCKS_PER_MAP_BYTE)
#define WORD_ALL_VISIBLE UINT64CONST(0x5555555555555555)

/* No snapshot is later. */
#define END_OF_TIME ((Moment){.xmax = PG_UINT64_MAX})

#define HASH_LANES 4
#define HASH_STRIDE (HASH_LANES * sizeof(uint64))

StaticAssertDecl(BITS_PER_HEAPBLOCK == 2 && VISIBILITYMAP_ALL_VISIBLE == 1 &&
                     BLOCKS_PER_MAP_PAGE % MIN_ZONE_BLOCKS == 0,
                 "the visibility map has another layout");

typedef struct MapPage
{
	BlockNumber number;
	XLogRecPtr lsn; /* invalid if the page is absent or was never logged */
	uint64 words[MAP_BYTES / sizeof(uint64)];
} MapPage;

/* What the headers of a zone's pages have shown so far. */
typedef struct PageStamps
{
	uint64 hash;
	bool has_unlogged_rows;
	bool has_changed_page; /* one that is not marked all-visible */
} PageStamps;

typedef struct ZoneScan
{
	const ZoneReader *reader;
	Relation table;
	PageStamps stamps;
	bool is_unsettled;
	TransactionId last_finished; /* rows in a row mostly come from one transaction */
	Zone zone;
	int nvisible; /* of the current page */
	OffsetNumber visible[MaxHeapTuplesPerPage];
} ZoneScan;

/* For an xid within 2^31 of the other, as is each that still matters on a page. */
static uint64
with_epoch(TransactionId xid, uint64 near)
{
	return near + (int32) (xid - (TransactionId) near);
}

/*
 * A server's snapshots are ordered in time, and xmax never falls, so a larger xmax means later. For
 * equal ones, the same running transactions mean the same finished ones. A standby lists them all
 * as subtransactions.
 */
Moment
moment_of(Snapshot snapshot)
{
	uint64 next_xid = U64FromFullTransactionId(ReadNextFullTransactionId());
	Moment moment = {.xmax = with_epoch(snapshot->xmax, next_xid)};

	for (uint32 i = 0; i < snapshot->xcnt; i++)
		moment.running += sketch_mix(snapshot->xip[i]);
	for (int32 i = 0; snapshot->takenDuringRecovery && i < snapshot->subxcnt; i++)
		moment.running += sketch_mix(snapshot->subxip[i]);
	return moment;
}

bool
is_finished_for(Snapshot snapshot, TransactionId xid)
{
	return !XidInMVCCSnapshot(xid, snapshot) && !TransactionIdIsCurrentTransactionId(xid);
}

/*
 * A logical replication slot makes its snapshot from the WAL, where commits can have another order
 * than that in which sessions see them. Nothing tells a snapshot that was imported from there.
 */
static bool
may_have_snapshot_of_slot(void)
{
	return IsolationUsesXactSnapshot() && XLogLogicalInfoActive();
}

void
zone_reader_init(ZoneReader *reader, Snapshot snapshot)
{
	*reader = (ZoneReader){.snapshot = snapshot,
	                       .moment = moment_of(snapshot),
	                       .is_in_order = !may_have_snapshot_of_slot()};
	reader->xmin = with_epoch(snapshot->xmin, reader->moment.xmax);
	reader->scratch =
	    AllocSetContextCreate(CurrentMemoryContext, "pg_cbo zone", ALLOCSET_DEFAULT_SIZES);
}

static uint64
finish_stamp(uint64 hash, BlockRange blocks)
{
	uint64 stamp = sketch_mix(hash ^ (blocks.end - blocks.first));

	return stamp != NO_STAMP ? stamp : 1;
}

/* Bits and LSN change together under the exclusive lock, so they are copied under the shared. */
static void
copy_map_page(Relation table, BlockNumber number, BlockNumber nblocks, MapPage *map)
{
	BlockNumber first = number * BLOCKS_PER_MAP_PAGE;
	Size nwords = (Min(nblocks - first, BLOCKS_PER_MAP_PAGE) - 1) / MIN_ZONE_BLOCKS + 1;
	Buffer buffer = InvalidBuffer;

	CHECK_FOR_INTERRUPTS();
	map->number = number;
	map->lsn = InvalidXLogRecPtr;
	(void) visibilitymap_get_status(table, first, &buffer);
	if (!BufferIsValid(buffer))
		return;
	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	map->lsn = PageGetLSN(BufferGetPage(buffer));
	memcpy(map->words, PageGetContents(BufferGetPage(buffer)), nwords * sizeof(uint64));
	UnlockReleaseBuffer(buffer);
}

/* The blocks start at one of the map's words, and end in it. */
static bool
are_all_visible(const MapPage *map, BlockNumber first, BlockNumber count)
{
	const uint64 *word = &map->words[first % BLOCKS_PER_MAP_PAGE / MIN_ZONE_BLOCKS];
	const uint8 *bytes = (const uint8 *) word;

	if (count == MIN_ZONE_BLOCKS)
		return (*word & WORD_ALL_VISIBLE) == WORD_ALL_VISIBLE;
	for (BlockNumber i = 0; i < count; i++)
	{
		int bits = bytes[i / BLOCKS_PER_MAP_BYTE] >> (i % BLOCKS_PER_MAP_BYTE * BITS_PER_HEAPBLOCK);

		if ((bits & VISIBILITYMAP_ALL_VISIBLE) == 0)
			return false;
	}
	return true;
}

/* A write clears its page's bit, and setting any bit moves the map page's LSN. */
static uint64
map_stamp_of(Relation table, BlockRange blocks, BlockNumber nblocks, MapPage *map)
{
	uint64 hash = 0;

	for (BlockNumber block = blocks.first, count; block < blocks.end; block += count)
	{
		count = Min(blocks.end - block, MIN_ZONE_BLOCKS);
		if (block / BLOCKS_PER_MAP_PAGE != map->number)
			copy_map_page(table, block / BLOCKS_PER_MAP_PAGE, nblocks, map);
		if (map->lsn == InvalidXLogRecPtr || !are_all_visible(map, block, count))
			return NO_STAMP;
		if (block == blocks.first || block % BLOCKS_PER_MAP_PAGE == 0)
			hash = sketch_mix(hash ^ map->lsn);
	}
	return finish_stamp(hash, blocks);
}

uint64 *
zone_map_stamps(Relation table, BlockNumber nblocks, BlockNumber zone_blocks)
{
	uint64 *stamps = palloc((nblocks / zone_blocks + 1) * sizeof(uint64));
	BlockRange blocks = {0, 0};
	MapPage map;

	map.number = InvalidBlockNumber;
	map.lsn = InvalidXLogRecPtr;
	for (int i = 0; blocks.end < nblocks; i++)
	{
		blocks = (BlockRange){blocks.end, blocks.end + Min(nblocks - blocks.end, zone_blocks)};
		stamps[i] = map_stamp_of(table, blocks, nblocks, &map);
	}
	return stamps;
}

static Buffer
lock_page(const ZoneReader *reader, Relation table, BlockNumber block)
{
	Buffer buffer = ReadBufferExtended(table, MAIN_FORKNUM, block, RBM_NORMAL, reader->strategy);

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	return buffer;
}

static void
leave_page(const ZoneReader *reader, Buffer buffer)
{
	ReleaseBuffer(buffer);
	CHECK_FOR_INTERRUPTS();
	if (reader->pause != NULL)
		reader->pause();
}

/* Every logged change to a page moves its LSN. Rows that were never logged have no such witness. */
static void
stamp_page(PageStamps *stamps, Buffer buffer)
{
	Page page = BufferGetPage(buffer);
	XLogRecPtr lsn = BufferGetLSNAtomic(buffer);

	stamps->hash = sketch_mix(stamps->hash ^ lsn);
	stamps->has_unlogged_rows |= lsn == InvalidXLogRecPtr && PageGetMaxOffsetNumber(page) > 0;
	stamps->has_changed_page |= !PageIsAllVisible(page);
}

static uint64
page_stamp_of(const PageStamps *stamps, BlockRange blocks)
{
	return stamps->has_unlogged_rows ? NO_STAMP : finish_stamp(stamps->hash, blocks);
}

/* A writer clears the map's bit only if the page's own flag is set, so the two must agree. */
static uint64
confirmed_map_stamp(const PageStamps *stamps, uint64 map_stamp)
{
	return stamps->has_changed_page ? NO_STAMP : map_stamp;
}

bool
zone_check_pages(const ZoneReader *reader, Relation table, BlockRange blocks, uint64 map_stamp,
                 Zone *zone)
{
	PageStamps stamps = {0};

	Assert(zone->page_stamp != NO_STAMP);
	for (BlockNumber block = blocks.first; block < blocks.end; block++)
	{
		Buffer buffer = lock_page(reader, table, block);

		stamp_page(&stamps, buffer);
		LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
		leave_page(reader, buffer);
	}
	if (page_stamp_of(&stamps, blocks) != zone->page_stamp)
		return false;
	zone->map_stamp = confirmed_map_stamp(&stamps, map_stamp);
	return true;
}

/* A commit changes no page, so no stamp would notice it. */
static void
require_finished(ZoneScan *scan, TransactionId xid)
{
	const ZoneReader *reader = scan->reader;

	if (!TransactionIdIsNormal(xid) || xid == scan->last_finished)
		return;
	if (!is_finished_for(reader->snapshot, xid) ||
	    (!reader->is_in_order && TransactionIdIsInProgress(xid)))
	{
		scan->is_unsettled = true;
		return;
	}
	scan->last_finished = xid;
	scan->zone.newest_xid = Max(scan->zone.newest_xid, with_epoch(xid, reader->moment.xmax));
}

static void
require_writers_finished(ZoneScan *scan, HeapTupleHeader row)
{
	if (HeapTupleHeaderXminInvalid(row))
		return;
	require_finished(scan, HeapTupleHeaderGetXmin(row));
	if ((row->t_infomask & HEAP_XMAX_INVALID) == 0 && !HEAP_XMAX_IS_LOCKED_ONLY(row->t_infomask))
		require_finished(scan, HeapTupleHeaderGetUpdateXid(row));
}

static inline bool
is_plainly_visible(const ZoneScan *scan, HeapTupleHeader row)
{
	return (row->t_infomask & HEAP_XMAX_INVALID) != 0 && HeapTupleHeaderXminCommitted(row) &&
	       (HeapTupleHeaderXminFrozen(row) ||
	        HeapTupleHeaderGetRawXmin(row) == scan->last_finished);
}

static inline HeapTupleData
row_at(const ZoneScan *scan, Page page, BlockNumber block, OffsetNumber offset)
{
	ItemId item = PageGetItemId(page, offset);
	HeapTupleData row = {.t_len = ItemIdGetLength(item),
	                     .t_tableOid = RelationGetRelid(scan->table),
	                     .t_data = (HeapTupleHeader) PageGetItem(page, item)};

	ItemPointerSet(&row.t_self, block, offset);
	return row;
}

static bool
is_visible(ZoneScan *scan, Buffer buffer, HeapTupleData row)
{
	Snapshot snapshot = scan->reader->snapshot;
	bool visible = HeapTupleSatisfiesVisibility(&row, snapshot, buffer);

	if (scan->reader->reports_conflicts)
		HeapCheckForSerializableConflictOut(visible, scan->table, &row, buffer, snapshot);
	require_writers_finished(scan, row.t_data);
	return visible;
}

static void
find_visible_rows(ZoneScan *scan, Buffer buffer, BlockNumber block)
{
	Page page = BufferGetPage(buffer);
	OffsetNumber last = PageGetMaxOffsetNumber(page);
	int nvisible = 0;

	for (OffsetNumber offset = FirstOffsetNumber; offset <= last; offset++)
	{
		ItemId item = PageGetItemId(page, offset);

		if (ItemIdIsNormal(item) &&
		    (is_plainly_visible(scan, (HeapTupleHeader) PageGetItem(page, item)) ||
		     is_visible(scan, buffer, row_at(scan, page, block, offset))))
			scan->visible[nvisible++] = offset;
	}
	scan->nvisible = nvisible;

	/* Last, since setting a hint bit can move the LSN. */
	stamp_page(&scan->stamps, buffer);
}

static inline uint64
word_at(const char *bytes)
{
	uint64 word;

	memcpy(&word, bytes, sizeof(word));
	return word;
}

static inline uint64
hash_word(uint64 hash, uint64 word)
{
	hash = (hash ^ word) * SKETCH_GOLDEN_RATIO;
	return hash ^ (hash >> 32);
}

/* Several words at a time, since each step waits for the last one's multiplication. */
static uint64
hash_strides(uint64 seed, const char *bytes, uint32 nstrides)
{
	uint64 lanes[HASH_LANES] = {seed};
	uint64 hash = 0;

	for (uint32 i = 0; i < nstrides; i++, bytes += sizeof(lanes))
	{
		lanes[0] = hash_word(lanes[0], word_at(bytes));
		lanes[1] = hash_word(lanes[1], word_at(bytes + sizeof(uint64)));
		lanes[2] = hash_word(lanes[2], word_at(bytes + 2 * sizeof(uint64)));
		lanes[3] = hash_word(lanes[3], word_at(bytes + 3 * sizeof(uint64)));
	}
	for (int lane = 0; lane < HASH_LANES; lane++)
		hash = hash_word(hash, lanes[lane]);
	return hash;
}

/*
 * Covers what vacuum, freezing and locks leave alone. Position and xmin would not be enough: both
 * come back after a TRUNCATE in the transaction that created the file, after a crash has emptied an
 * unlogged table, and after wraparound.
 */
static inline uint64
hash_row(HeapTupleHeader row, uint32 length, BlockNumber block, OffsetNumber offset)
{
	const char *bytes = (const char *) row;
	uint64 hash = hash_word(0, (uint64) block << 32 | HeapTupleHeaderGetRawXmin(row));
	uint32 at = SizeofHeapTupleHeader;
	uint32 nstrides = (length - at) / HASH_STRIDE;

	hash = hash_word(hash,
	                 (uint64) offset << 48 | (uint64) HeapTupleHeaderGetNatts(row) << 32 | length);
	if (nstrides > 1)
	{
		hash = hash_strides(hash, bytes + at, nstrides);
		at += nstrides * HASH_STRIDE;
	}
	for (; at + sizeof(uint64) < length; at += sizeof(uint64))
		hash = hash_word(hash, word_at(bytes + at));

	/* The last word overlaps the one before, or in a short row the header, which must not count. */
	int header_bytes = Max((int) (SizeofHeapTupleHeader + sizeof(uint64) - length), 0);
	uint64 last = pg_hton64(word_at(bytes + length - sizeof(uint64)));

	return sketch_mix(hash ^ (last << (header_bytes * BITS_PER_BYTE)));
}

static void
fingerprint_rows(ZoneScan *scan, Page page, BlockNumber block)
{
	uint64 sum = 0;

	/* Pages fill from the end, so this reads memory forwards. */
	for (int i = scan->nvisible - 1; i >= 0; i--)
	{
		ItemId item = PageGetItemId(page, scan->visible[i]);

		sum += hash_row((HeapTupleHeader) PageGetItem(page, item), ItemIdGetLength(item), block,
		                scan->visible[i]);
	}
	scan->zone.rows += scan->nvisible;
	scan->zone.fingerprint += sum;
}

static pg_attribute_always_inline void
add_value(CertifiedColumn *column, ZoneValues *values, Datum value)
{
	for (Bound bound = 0; bound < NBOUNDS; bound++)
	{
		if (!column->wanted[bound])
			continue;
		values->bounds[bound] =
		    values->count > 0 ? certified_column_choose(column, bound, values->bounds[bound], value)
		                      : value;
	}
	values->count++;
}

/* The chosen value may lie in a buffer, in scratch memory or in a TOAST table. */
static void
keep_bound(const CertifiedColumn *column, ZoneValues *values, Bound bound, Datum chosen)
{
	Datum old = values->bounds[bound];

	if (values->has_bound[bound] && chosen == old)
		return;
	if (column->length == -1)
		values->bounds[bound] = PointerGetDatum(PG_DETOAST_DATUM_COPY(chosen));
	else
		values->bounds[bound] = datumCopy(chosen, column->by_value, column->length);
	if (values->has_bound[bound] && !column->by_value)
		pfree(DatumGetPointer(old));
	values->has_bound[bound] = true;
}

static void
keep_values(const CertifiedColumn *column, ZoneValues *values, const ZoneValues *chosen)
{
	values->count = chosen->count;
	for (Bound bound = 0; bound < NBOUNDS; bound++)
	{
		if (column->wanted[bound] && chosen->count > 0)
			keep_bound(column, values, bound, chosen->bounds[bound]);
	}
}

void
zone_values_add(const ZoneReader *reader, CertifiedColumn *column, ZoneValues *earlier,
                const ZoneValues *later)
{
	if (later->count == 0)
		return;

	ZoneValues chosen = *later;
	MemoryContext caller = MemoryContextSwitchTo(reader->scratch);

	for (Bound bound = 0; earlier->count > 0 && bound < NBOUNDS; bound++)
	{
		if (column->wanted[bound])
			chosen.bounds[bound] = certified_column_choose(column, bound, earlier->bounds[bound],
			                                               later->bounds[bound]);
	}
	chosen.count += earlier->count;
	MemoryContextSwitchTo(caller);
	keep_values(column, earlier, &chosen);
	MemoryContextReset(reader->scratch);
}

typedef struct ValueScan
{
	CertifiedColumn *columns;
	int ncolumns;
	AttrNumber last_attnum;
	TupleTableSlot *slot;
	ZoneValues *kept;
	ZoneValues *chosen; /* as kept, but the bounds may be borrowed */
} ValueScan;

static void
keep_chosen(ValueScan *values, MemoryContext scratch)
{
	for (int i = 0; i < values->ncolumns; i++)
	{
		keep_values(&values->columns[i], &values->kept[i], &values->chosen[i]);
		values->chosen[i] = values->kept[i];
	}
	MemoryContextReset(scratch);
}

static void
read_values(const ZoneScan *scan, ValueScan *values, Page page, BlockNumber block)
{
	MemoryContext scratch = scan->reader->scratch;
	TupleTableSlot *slot = values->slot;

	for (int i = 0; i < scan->nvisible; i++)
	{
		HeapTupleData row = row_at(scan, page, block, scan->visible[i]);
		MemoryContext caller = MemoryContextSwitchTo(scratch);

		ExecStoreHeapTuple(&row, slot, false);
		slot_getsomeattrs(slot, values->last_attnum);
		for (int c = 0; c < values->ncolumns; c++)
		{
			CertifiedColumn *column = &values->columns[c];

			if (!slot->tts_isnull[column->attnum - 1])
				add_value(column, &values->chosen[c], slot->tts_values[column->attnum - 1]);
		}
		MemoryContextSwitchTo(caller);

		/* One page can point to gigabytes of values. */
		if (HeapTupleHasExternal(&row))
			keep_chosen(values, scratch);
	}
	ExecClearTuple(slot);
	keep_chosen(values, scratch);
}

static ValueScan
begin_values(Relation table, CertifiedColumn *columns, int ncolumns, ZoneValues *kept)
{
	ValueScan values = {.columns = columns, .ncolumns = ncolumns, .kept = kept};

	if (ncolumns == 0)
		return values;
	memset(kept, 0, ncolumns * sizeof(ZoneValues));
	values.chosen = palloc0(ncolumns * sizeof(ZoneValues));
	values.slot = MakeSingleTupleTableSlot(RelationGetDescr(table), &TTSOpsHeapTuple);
	for (int i = 0; i < ncolumns; i++)
		values.last_attnum = Max(values.last_attnum, columns[i].attnum);
	return values;
}

static void
end_values(ValueScan *values, uint64 fingerprint)
{
	if (values->ncolumns == 0)
		return;
	for (int i = 0; i < values->ncolumns; i++)
		values->kept[i].fingerprint = fingerprint;
	ExecDropSingleTupleTableSlot(values->slot);
	pfree(values->chosen);
}

Zone
zone_scan(const ZoneReader *reader, Relation table, BlockRange blocks, uint64 map_stamp,
          CertifiedColumn *columns, int ncolumns, ZoneValues *values)
{
	ZoneScan scan = {.reader = reader, .table = table};
	ValueScan value_scan = begin_values(table, columns, ncolumns, values);

	for (BlockNumber block = blocks.first; block < blocks.end; block++)
	{
		Buffer buffer = lock_page(reader, table, block);

		/* As in the server's own scans, the pin alone keeps visible rows in their places. */
		find_visible_rows(&scan, buffer, block);
		LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
		fingerprint_rows(&scan, BufferGetPage(buffer), block);
		if (ncolumns > 0)
			read_values(&scan, &value_scan, BufferGetPage(buffer), block);
		leave_page(reader, buffer);
	}
	end_values(&value_scan, scan.zone.fingerprint);
	if (scan.is_unsettled)
		return (Zone){.rows = scan.zone.rows, .fingerprint = scan.zone.fingerprint};
	scan.zone.map_stamp = confirmed_map_stamp(&scan.stamps, map_stamp);
	scan.zone.page_stamp = page_stamp_of(&scan.stamps, blocks);
	scan.zone.seen_at = reader->is_in_order ? reader->moment : END_OF_TIME;
	return scan.zone;
}
