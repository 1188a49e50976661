/* Gathers one table's statistics. */
#ifndef CBO_STATS_GATHER_H
#define CBO_STATS_GATHER_H

#include "nodes/bitmapset.h"
#include "utils/relcache.h"

#include "stats/digest.h"
#include "stats/format.h"

/* The columns that can have statistics: those that are stored and not excluded. */
extern Bitmapset *stats_eligible_columns(Relation table);

/*
 * Reads the table once, as its owner, and replaces the stored statistics of the table and of these
 * columns. Other columns keep theirs, with a new sample. The caller has checked privileges, and has
 * locked the table as store.h requires.
 */
extern void stats_gather(Relation table, const Bitmapset *attnums);

/* The same, with a sample of another size than cbo.sample_rows. */
extern void stats_gather_rows(Relation table, const Bitmapset *attnums, int sample_rows);

/* ---- The steps of a gather, for callers that have the rows from elsewhere ---- */

typedef struct OwnerScope
{
	Oid user;
	int security;
	int settings_level;
} OwnerScope;

/* Becomes the table's owner, in a restricted context. An error restores all this by aborting. */
extern OwnerScope stats_become_owner(Relation table);
extern void stats_leave_owner(OwnerScope scope);

/* For these columns, by the settings, and with no bound on rows. Callers may adjust it. */
extern DigestShape stats_digest_shape(Relation table, const Bitmapset *attnums);

/* What is known of the table before its rows are read: the time and, if it has files, its size. */
extern TableSummary stats_begin_summary(Relation table);

/* Completes the summary, and replaces the stored statistics as stats_gather() does. Only once. */
extern void stats_store_digest(Relation table, Digest *digest, TableSummary *summary);

#endif
