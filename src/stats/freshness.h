/* Whether a table's statistics still describe it, and requests to refresh them. */
#ifndef CBO_STATS_FRESHNESS_H
#define CBO_STATS_FRESHNESS_H

#include "catalog/pg_class.h"
#include "utils/relcache.h"
#include "utils/snapshot.h"

#include "stats/stats.h"

typedef enum FreshnessState
{
	FRESHNESS_CURRENT,
	FRESHNESS_STALE,
	FRESHNESS_MISSING
} FreshnessState;

typedef enum FreshnessReason
{
	REASON_NONE,
	REASON_ROWS_CHANGED,
	REASON_RESIZED,
	REASON_COUNTERS_RESET, /* also by a crash */
	REASON_REWRITTEN,      /* also truncated */
	REASON_COLUMN_CHANGED,
	REASON_COLUMNS_STALE,
	REASON_NOT_GATHERED,
	REASON_UNPOPULATED,
	REASON_EXCLUDED,
	REASON_VIRTUAL
} FreshnessReason;

typedef struct Freshness
{
	FreshnessState state;
	FreshnessReason reason;

	/*
	 * The share of the table that has changed, to rank by. Above cbo.stale_fraction when stale:
	 * only just, if the share is unknown. At least 1 when the statistics are of no use.
	 */
	double staleness;
} Freshness;

typedef struct TableFreshness
{
	Freshness table; /* stale too if a column is */
	bool requested;  /* a load or ANALYZE has left work, whatever the state */
	int natts;
	Freshness *columns; /* [natts]; missing for those that cannot have statistics */
	Bitmapset *stale_columns;
	Bitmapset *missing_columns; /* of those that can have statistics */

	/* Do all the stored figures describe the same rows, and is it known what has changed since? */
	bool is_mergeable;
	double changed_rows;
	TableStats stored; /* zeros if missing */
	int stored_natts;
} TableFreshness;

/*
 * Of a table, materialized view or leaf partition, in the current memory context. Waits for no lock
 * on the table and keeps none. A table that is gone is missing, with no columns.
 */
extern TableFreshness freshness_of_table(Oid relid);

/* In words, for users. NULL if there is nothing to say. */
extern const char *freshness_state_name(FreshnessState state);
extern const char *freshness_reason_text(FreshnessReason reason);

/* The table's present pages, and the spare ones that vacuum has cut off since it was gathered. */
extern double freshness_comparable_pages(const TableStats *stats, double pages);

/*
 * Has the table, which now has these pages, changed so much that planning is better off without the
 * statistics? Then they are stale too.
 */
extern bool freshness_is_outgrown(const TableStats *stats, const FormData_pg_class *class,
                                  double pages);

/*
 * For a gather that is about to read the table with this snapshot: meets the requests that the
 * snapshot sees, and returns the mark to store with the table's and the columns' figures.
 */
extern WriteMark freshness_begin_gather(Relation table, Snapshot snapshot);

/* Asks for a gather of the table, once this transaction commits. Blocks no one. */
extern void freshness_request_refresh(Relation table);

/*
 * Meets the requests and refreshes what is stale, by merging new rows if that is enough. The table
 * is locked as for stats_gather(). Returns whether there was anything to do.
 */
extern bool freshness_refresh(Relation table, bool create_missing);

/*
 * Introduces the background updater. serves() says whether it would meet a request for the table.
 * wake() is called after a commit that left it one, and must not fail.
 */
extern void freshness_set_updater(bool (*serves)(Oid relid), void (*wake)(void));

#endif
