/* Reads a table's blocks into a digest. */
#include "postgres.h"

#include "access/heapam.h"
#include "access/tableam.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "settings.h"
#include "sketch/mix.h"
#include "stats/block_scan.h"
#include "stats/progress.h"

/*
 * Many short runs make a better sample, and long ones are quicker to read. Shares take turns with
 * the runs, so that each gets about as many rows, and always the same ones.
 */
#define WANTED_RUNS 4096
#define MAX_SAMPLED_RUN_PAGES 32
#define WANTED_TURNS 256

typedef struct BlockScan
{
	TableScanDesc scan;
	TupleTableSlot *slot;
	Digest *digest;
} BlockScan;

bool
block_scan_is_divisible(Relation table)
{
	return table->rd_tableam == GetHeapamTableAmRoutine();
}

static bool
is_too_large(Relation table, BlockNumber pages)
{
	return cbo_full_scan_limit > 0 && pages > (BlockNumber) cbo_full_scan_limit &&
	       block_scan_is_divisible(table);
}

bool
block_scan_would_sample(Relation table)
{
	return is_too_large(table, RelationGetNumberOfBlocks(table));
}

/* Each run by itself, as the estimate of distinct values requires. The first always, so some is. */
static bool
is_chosen(const BlockChoice *choice, uint64 run)
{
	return run == 0 || (double) (sketch_mix(run) >> 11) * 0x1p-53 < choice->chance;
}

static BlockNumber
pages_of_run(const BlockChoice *choice, uint64 run)
{
	uint64 first = run * choice->run_pages;

	return first < choice->pages ? (BlockNumber) Min(choice->run_pages, choice->pages - first) : 0;
}

BlockChoice
block_scan_choose(Relation table, BlockNumber pages)
{
	BlockChoice choice = {.pages = pages,
	                      .run_pages = Max(pages / WANTED_TURNS, 1),
	                      .chance = 1,
	                      .chosen_pages = pages};

	if (!is_too_large(table, pages))
		return choice;
	choice.run_pages = Max(1, Min(cbo_full_scan_limit / WANTED_RUNS, MAX_SAMPLED_RUN_PAGES));
	choice.chance = (double) cbo_full_scan_limit / pages;
	choice.chosen_pages = 0;
	for (uint64 run = 0; pages_of_run(&choice, run) > 0; run++)
		choice.chosen_pages += is_chosen(&choice, run) ? pages_of_run(&choice, run) : 0;
	return choice;
}

/* From the first block, as the sample depends on the order of the rows. */
static BlockScan
begin_scan(Relation table, Digest *digest)
{
	return (BlockScan){table_beginscan_strat(table, GetActiveSnapshot(), 0, NULL, true, false),
	                   table_slot_create(table, NULL), digest};
}

static void
end_scan(BlockScan *scan)
{
	digest_flush(scan->digest);
	ExecDropSingleTupleTableSlot(scan->slot);
	table_endscan(scan->scan);
}

static void
read_rows(BlockScan *scan, BlockNumber first, BlockNumber count)
{
	BlockNumber counted_to = first;

	while (table_scan_getnextslot(scan->scan, ForwardScanDirection, scan->slot))
	{
		BlockNumber block = ItemPointerGetBlockNumberNoCheck(&scan->slot->tts_tid);

		CHECK_FOR_INTERRUPTS();
		if (block > counted_to)
		{
			progress_add_pages(block - counted_to);
			counted_to = block;
		}
		digest_add_row(scan->digest, scan->slot);
	}
	if (first + count > counted_to)
		progress_add_pages(first + count - counted_to);
}

static void
read_range(BlockScan *scan, BlockNumber first, BlockNumber count)
{
	table_rescan(scan->scan, NULL);

	BlockNumber pages = ((HeapScanDesc) scan->scan)->rs_nblocks;

	if (first >= pages || count == 0)
		return;
	count = Min(count, pages - first);
	heap_setscanlimits(scan->scan, first, count);
	read_rows(scan, first, count);
}

static void
read_share(BlockScan *scan, const BlockChoice *choice)
{
	const DigestShape *shape = &scan->digest->shape;
	int64 turn = 0;

	for (uint64 run = 0; pages_of_run(choice, run) > 0; run++)
	{
		if (!is_chosen(choice, run) || turn++ % shape->nshares != shape->share)
			continue;
		if (shape->is_partial)
			digest_begin_cluster(scan->digest);
		read_range(scan, (BlockNumber) run * choice->run_pages, pages_of_run(choice, run));
	}
}

void
block_scan_chosen(Relation table, const BlockChoice *choice, Digest *digest)
{
	BlockScan scan = begin_scan(table, digest);

	if (digest->shape.nshares == 1 && !digest->shape.is_partial)
		read_rows(&scan, 0, choice->pages);
	else
		read_share(&scan, choice);
	end_scan(&scan);
}
