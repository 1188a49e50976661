/* Shows other sessions how far a gather is, and lets the background updater pace it. */
#ifndef CBO_STATS_PROGRESS_H
#define CBO_STATS_PROGRESS_H

#include "storage/block.h"

typedef enum GatherPhase
{
	PHASE_PREPARING,
	PHASE_SCANNING,
	PHASE_SAMPLING,
	PHASE_MERGING,
	PHASE_STORING,
	PHASE_CERTIFYING
} GatherPhase;

/* If set, is called as pages are read, with no buffer locked. May sleep, or raise an error. */
extern void (*progress_pause_hook)(void);

/* For a command of several tables. It is over when all are done. */
extern void progress_count_tables(int done, int total);

/* An abort ends the table, and the command, too. */
extern void progress_begin_table(Oid relid);
extern void progress_end_table(void);

extern void progress_begin_scan(GatherPhase phase, BlockNumber pages);
extern void progress_set_phase(GatherPhase phase);

/* A parallel worker's pages count for its leader. */
extern void progress_add_pages(BlockNumber pages);

#endif
