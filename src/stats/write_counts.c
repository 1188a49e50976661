/*
 * Reads the cumulative statistics system, which hears of every write at no further cost.
 *
 * Its entries are read directly: the usual functions answer from a copy that lasts as long as the
 * transaction, and would fix what the user's own queries on pg_stat_* see.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "utils/pgstat_internal.h"

#include "compat.h"
#include "stats/write_counts.h"

bool
write_counts_are_kept(void)
{
	return pgstat_track_counts && !RecoveryInProgress();
}

/* Leaves the copy as it is if there is no such entry. */
static void
copy_entry(PgStat_Kind kind, Oid objid, void *copy, Size size)
{
	PgStat_EntryRef *entry = pgstat_get_entry_ref(kind, MyDatabaseId, objid, false, NULL);

	if (entry == NULL)
		return;
	pgstat_lock_entry_shared(entry, false);
	memcpy(copy, pgstat_get_entry_data(kind, entry->shared_stats), size);
	pgstat_unlock_entry(entry);
}

/*
 * A database's entry notes a reset of all its tables or of one. A crash drops that entry, but
 * resets all the server-wide counters at once, which users seldom do.
 */
static TimestampTz
last_reset(void)
{
	const PgStat_ShmemControl *server = pgStatLocal.shmem;
	TimestampTz crash = Min(server->archiver.stats.stat_reset_timestamp,
	                        server->bgwriter.stats.stat_reset_timestamp);
	PgStat_StatDBEntry database = {0};

	copy_entry(PGSTAT_KIND_DATABASE, InvalidOid, &database, sizeof(database));
	return Max(crash, database.stat_reset_timestamp);
}

static const PgStat_TableStatus *
unreported_counts(Oid relid)
{
	PgStat_EntryRef *entry = pgstat_fetch_pending_entry(PGSTAT_KIND_RELATION, MyDatabaseId, relid);

	return entry != NULL ? entry->pending : NULL;
}

static void
add_open_transaction(WriteCounts *counts, const PgStat_TableXactStatus *level)
{
	int64 added = 0;
	bool truncated = false;

	for (; level != NULL; level = level->upper)
	{
		counts->mark.inserted += level->tuples_inserted;
		counts->mark.updated += level->tuples_updated;
		counts->mark.deleted += level->tuples_deleted;
		if (!truncated)
			added += level->tuples_inserted - level->tuples_deleted;
		truncated |= level->truncdropped;
	}
	counts->live_rows = (truncated ? 0 : counts->live_rows) + added;
}

WriteCounts
write_counts_read(Oid relid)
{
	PgStat_StatTabEntry shared = {0};
	const PgStat_TableStatus *own = unreported_counts(relid);

	copy_entry(PGSTAT_KIND_RELATION, relid, &shared, sizeof(shared));

	WriteCounts counts = {.mark = {.inserted = shared.tuples_inserted,
	                               .updated = shared.tuples_updated,
	                               .deleted = shared.tuples_deleted,
	                               .last_reset = last_reset(),
	                               .database = MyDatabaseId},
	                      .live_rows = compat_live_rows(&shared)};

	counts.outlasted_reset = compat_was_maintained_before(&shared, counts.mark.last_reset);
	if (own == NULL)
		return counts;

	CompatUnreportedWrites ended = compat_unreported_writes(own);

	counts.mark.inserted += ended.inserted;
	counts.mark.updated += ended.updated;
	counts.mark.deleted += ended.deleted;
	counts.live_rows = (ended.truncated ? 0 : counts.live_rows) + ended.added_live_rows;
	add_open_transaction(&counts, own->trans);
	return counts;
}

/*
 * Sessions report up to some seconds late, so a gather can see rows before they are counted; and
 * inserts count even if they are rolled back. The live rows tell how many inserts are really new.
 */
double
write_counts_inserts_since(const WriteCounts *now, const WriteMark *mark, double rows)
{
	double deleted = (double) Max(now->mark.deleted - mark->deleted, 0);
	double counted = (double) (now->mark.inserted - mark->inserted);

	return Max(Min(counted, (double) now->live_rows - rows + deleted), 0);
}

double
write_counts_since(const WriteCounts *now, const WriteMark *mark, double rows)
{
	if (mark->database != now->mark.database ||
	    (mark->last_reset != now->mark.last_reset && !now->outlasted_reset))
		return -1;
	return write_counts_inserts_since(now, mark, rows) +
	       (double) Max(now->mark.updated - mark->updated, 0) +
	       (double) Max(now->mark.deleted - mark->deleted, 0);
}

int64
write_counts_own_inserts(Oid relid)
{
	const PgStat_TableStatus *own = unreported_counts(relid);
	WriteCounts counts = {0};

	if (own != NULL)
		add_open_transaction(&counts, own->trans);
	return counts.mark.inserted;
}

List *
write_counts_own_targets(void)
{
	PgStat_SubXactStatus *level = pgstat_get_xact_stack_level(GetCurrentTransactionNestLevel());
	List *relids = NIL;

	for (const PgStat_TableXactStatus *table = level->first; table != NULL; table = table->next)
		if (table->tuples_inserted > 0)
			relids = lappend_oid(relids, compat_counted_table(table->parent));
	return relids;
}
