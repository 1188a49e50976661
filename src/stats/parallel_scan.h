/* Reads a large table with the help of parallel workers. */
#ifndef CBO_STATS_PARALLEL_SCAN_H
#define CBO_STATS_PARALLEL_SCAN_H

#include "stats/block_scan.h"

/* The digest of the chosen blocks, by the active snapshot. Alone if workers would not help. */
extern Digest *parallel_scan(Relation table, const BlockChoice *choice, DigestShape shape);

#endif
