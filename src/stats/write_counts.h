/* The server's counts of the rows written to a table, by any session or replication worker. */
#ifndef CBO_STATS_WRITE_COUNTS_H
#define CBO_STATS_WRITE_COUNTS_H

#include "stats/stats.h"

typedef struct WriteCounts
{
	WriteMark mark;
	int64 live_rows;
	bool outlasted_reset; /* the last reset in this database was of another table */
} WriteCounts;

/* False on a standby, and with track_counts off. */
extern bool write_counts_are_kept(void);

/* As of now, with what this session has yet to report, even of its open transaction. */
extern WriteCounts write_counts_read(Oid relid);

/* The rows written since a gather that counted this many. Negative if that is unknown. */
extern double write_counts_since(const WriteCounts *now, const WriteMark *mark, double rows);

/* The inserted ones among them. */
extern double write_counts_inserts_since(const WriteCounts *now, const WriteMark *mark,
                                         double rows);

/* The rows that this transaction has inserted, since it last truncated the table. */
extern int64 write_counts_own_inserts(Oid relid);

/* The OIDs of the tables that the current subtransaction has inserted into. */
extern List *write_counts_own_targets(void);

#endif
