/* Stores statistics that are complete in memory. The caller has locked as store.h requires. */
#ifndef CBO_STATS_PIECES_H
#define CBO_STATS_PIECES_H

#include "utils/relcache.h"

#include "sketch/hll.h"
#include "stats/format.h"

typedef struct ColumnPieces
{
	ColumnStats stats;
	ColumnDistribution distribution;
	const Hll *hll;
	const SampleColumn *sample; /* or NULL */
} ColumnPieces;

/* Stores what is in the buffer, and empties it. */
extern void piece_write(Relation table, TimestampTz gathered_at, PieceKind kind, AttrNumber attnum,
                        StringInfo body);

/* A summary of no rows, dated now. */
extern TableSummary pieces_begin(Relation table);

/* Notes the size of the sample in the summary. */
extern void pieces_write_column(Relation table, TableSummary *summary, AttrNumber attnum,
                                ColumnPieces *column);

/* Stores the summary, and publishes all. */
extern void pieces_finish(Relation table, const TableSummary *summary);

#endif
