/*
 * COPY has no hook for its rows, so they are read back. A row's header names the transaction and
 * command that inserted it, which tells one load's rows from those of others on the same pages.
 *
 * Loads mostly extend the table, so the search goes backward from where the table ended, until the
 * rows are all found. Those that went into free space far from there may be missed; they then count
 * as changes, like any small write.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "stats/loaded_rows.h"
#include "stats/progress.h"
#include "stats/requests.h"

/* Each run is read forward, as the kernel's read-ahead expects. */
#define RUN_PAGES 128

/* The search gives up after this many pages without a row, or as many as have had one. */
#define MIN_GAP_PAGES 2048

typedef struct Search
{
	Relation table;
	Digest *digest;
	TupleTableSlot *slot;
	BufferAccessStrategy strategy;
	Request *loads; /* by transaction and command; NULL to take every row */
	int nloads;
	const Request *latest; /* the load of the row before, which is most likely the next one's */
	int64 found_rows;      /* even if deleted since */
} Search;

static int
compare_loads(const void *a, const void *b)
{
	const Request *left = a;
	const Request *right = b;

	if (left->xid != right->xid)
		return left->xid < right->xid ? -1 : 1;
	return (left->command > right->command) - (left->command < right->command);
}

/* Freezing keeps the raw fields. ON CONFLICT can also update, which adds no row. */
static inline bool
is_loaded(Search *search, HeapTupleHeader row)
{
	Request origin = {.xid = HeapTupleHeaderGetRawXmin(row),
	                  .command = HeapTupleHeaderGetRawCommandId(row)};

	if (row->t_infomask & (HEAP_UPDATED | HEAP_COMBOCID))
		return false;
	if (compare_loads(&origin, search->latest) == 0)
		return true;

	const Request *load =
	    bsearch(&origin, search->loads, search->nloads, sizeof(Request), compare_loads);

	if (load != NULL)
		search->latest = load;
	return load != NULL;
}

static int
list_rows(Search *search, Buffer buffer, BlockNumber block, HeapTupleData *rows)
{
	Page page = BufferGetPage(buffer);
	OffsetNumber last = PageGetMaxOffsetNumber(page);
	Snapshot snapshot = GetActiveSnapshot();
	int nrows = 0;

	for (OffsetNumber offset = FirstOffsetNumber; offset <= last; offset++)
	{
		ItemId item = PageGetItemId(page, offset);

		if (!ItemIdIsNormal(item))
			continue;

		HeapTuple row = &rows[nrows];

		row->t_data = (HeapTupleHeader) PageGetItem(page, item);
		if (search->loads != NULL && !is_loaded(search, row->t_data))
			continue;
		search->found_rows++;
		row->t_len = ItemIdGetLength(item);
		row->t_tableOid = RelationGetRelid(search->table);
		ItemPointerSet(&row->t_self, block, offset);
		nrows += HeapTupleSatisfiesVisibility(row, snapshot, buffer);
	}
	return nrows;
}

/* The pin keeps the rows in place while they are digested. */
static void
search_page(Search *search, BlockNumber block)
{
	HeapTupleData rows[MaxHeapTuplesPerPage];
	Buffer buffer =
	    ReadBufferExtended(search->table, MAIN_FORKNUM, block, RBM_NORMAL, search->strategy);

	LockBuffer(buffer, BUFFER_LOCK_SHARE);

	int nrows = list_rows(search, buffer, block, rows);

	LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
	for (int i = 0; i < nrows; i++)
		digest_add_row(search->digest, ExecStoreHeapTuple(&rows[i], search->slot, false));
	ExecClearTuple(search->slot);
	ReleaseBuffer(buffer);
}

/* Returns whether the pages had any of the rows. */
static bool
search_pages(Search *search, BlockNumber first, BlockNumber end)
{
	int64 found_before = search->found_rows;

	for (BlockNumber block = first; block < end; block++)
	{
		CHECK_FOR_INTERRUPTS();
		search_page(search, block);
		progress_add_pages(1);
	}
	return search->found_rows > found_before;
}

/* The last place, up to this one, where a load ended. */
static BlockNumber
end_of_earlier_load(const Search *search, BlockNumber limit)
{
	BlockNumber end = 0;

	for (int i = 0; i < search->nloads; i++)
		if (search->loads[i].end_block <= limit)
			end = Max(end, search->loads[i].end_block);
	return end;
}

static void
search_backward(Search *search, int64 wanted_rows)
{
	BlockNumber end =
	    Min(end_of_earlier_load(search, MaxBlockNumber), RelationGetNumberOfBlocks(search->table));
	BlockNumber fruitful_pages = 0;
	BlockNumber gap = 0;

	while (end > 0 && search->found_rows < wanted_rows)
	{
		BlockNumber run = Min(end, RUN_PAGES);
		bool fruitful = search_pages(search, end - run, end);

		end -= run;
		fruitful_pages += fruitful ? run : 0;
		gap = fruitful ? 0 : gap + run;
		if (gap < Max(MIN_GAP_PAGES, fruitful_pages))
			continue;
		end = end_of_earlier_load(search, end);
		gap = 0;
	}
}

static Search
begin_search(Relation table, Digest *digest)
{
	return (Search){.table = table,
	                .digest = digest,
	                .slot = MakeSingleTupleTableSlot(RelationGetDescr(table), &TTSOpsHeapTuple),
	                .strategy = GetAccessStrategy(BAS_BULKREAD)};
}

static void
end_search(Search *search)
{
	digest_flush(search->digest);
	FreeAccessStrategy(search->strategy);
	ExecDropSingleTupleTableSlot(search->slot);
}

void
loaded_rows_digest(Relation table, const List *loads, Digest *digest)
{
	Search search = begin_search(table, digest);
	int64 wanted_rows = 0;
	const ListCell *cell;

	search.latest = search.loads = palloc(list_length(loads) * sizeof(Request));
	foreach (cell, loads)
	{
		const Request *load = lfirst(cell);

		search.loads[search.nloads++] = *load;
		wanted_rows += load->rows;
	}
	qsort(search.loads, search.nloads, sizeof(Request), compare_loads);
	search_backward(&search, wanted_rows);
	end_search(&search);
}

void
loaded_rows_digest_all(Relation table, Digest *digest)
{
	Search search = begin_search(table, digest);

	(void) search_pages(&search, 0, RelationGetNumberOfBlocks(table));
	end_search(&search);
}
