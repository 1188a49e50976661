/*
 * Meets requests in the user's own session, where that is cheap enough. Waits for no lock, and
 * turns any error but a cancel into a warning.
 */
#ifndef CBO_STATS_SETTLE_H
#define CBO_STATS_SETTLE_H

#include "nodes/pg_list.h"

/* These take lists of OIDs. This one meets the tables' requests. */
extern void settle_requests(const List *relids);

/* Refreshes the tables that ANALYZE has just sampled, if they have statistics and have changed. */
extern void settle_analyzed(const List *relids, bool all_columns);

/* Renews the roll-ups above the partitions that those two have refreshed. Call it at commit. */
extern void settle_rollups(void);

#endif
