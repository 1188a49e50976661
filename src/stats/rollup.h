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

/* The partitioned tables among these tables and their ancestors, in order of OID. */
extern List *stats_rollups_above(const List *relids);

/* Renews one roll-up. Lock the table as store.h requires. */
extern void stats_rollup_renew(Relation parent);

/* Is the roll-up missing, or has one of these members changed by cbo.stale_fraction since? */
extern bool stats_rollup_lags(Oid parent, const List *relids);

/* Deletes the roll-ups that may hold values of this table or its partitions. Waits for locks. */
extern void stats_rollups_forget(Oid relid);

/* The rows that this table's samples may have: for a partition, its share of one budget. */
extern int stats_sample_budget(Relation table);

/* Lets this statement go by a recent size of a table with many partitions, rather than measure. */
extern void stats_sample_budget_reuse(void);

#endif
