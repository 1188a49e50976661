/* Reads a table's blocks into a digest: all of them, a share, or a random part. */
#ifndef CBO_STATS_BLOCK_SCAN_H
#define CBO_STATS_BLOCK_SCAN_H

#include "stats/digest.h"

/* Which blocks to read: runs of them, each chosen with the same chance. Holds no pointers. */
typedef struct BlockChoice
{
	BlockNumber pages;
	BlockNumber run_pages;
	double chance;
	BlockNumber chosen_pages;
} BlockChoice;

/* Only the heap can be read in parts. */
extern bool block_scan_is_divisible(Relation table);

extern bool block_scan_would_sample(Relation table);

/* All of the table's pages, or about cbo.full_scan_limit of them. */
extern BlockChoice block_scan_choose(Relation table, BlockNumber pages);

/* Reads the digest's share of the chosen blocks, by the active snapshot. */
extern void block_scan_chosen(Relation table, const BlockChoice *choice, Digest *digest);

#endif
