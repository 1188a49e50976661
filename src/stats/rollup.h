/*
 * Roll-ups: the statistics of all the partitions of a table, merged and stored under its own OID.
 *
 * A roll-up is only a shortcut. It names the gathers that it was made from, and planning checks
 * them, so one that lags behind its partitions costs accuracy or time and nothing else.
 */
#ifndef CBO_STATS_ROLLUP_H
#define CBO_STATS_ROLLUP_H

#include "nodes/pg_list.h"
#include "utils/relcache.h"

/*
 * Brings up to date the roll-ups above these tables, and their own if they are partitioned. Reads
 * stored statistics only. Skips a table whose lock is not free, and keeps the others' to commit.
 */
extern void stats_rollups_renew(const List *relids);

/* Deletes the roll-ups that may hold values of this table or its partitions. Waits for locks. */
extern void stats_rollups_forget(Oid relid);

/* The rows that this table's samples may have: for a partition, its share of one budget. */
extern int stats_sample_budget(Relation table);

#endif
