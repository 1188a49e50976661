/* What the cache offers to the rest of this folder, beyond stats.h. */
#ifndef CBO_STATS_CACHE_H
#define CBO_STATS_CACHE_H

#include "stats/format.h"

/* Reads a piece of a column that has statistics, without caching it. NULL if it is gone. */
extern Piece *stats_read_piece(const TableStats *table, AttrNumber attnum, PieceKind kind);

/* Rises with each invalidation of any relation, and is never 0. */
extern uint64 stats_invalidations(void);

/* Of a column that has statistics. */
extern const PieceLabel *stats_column_label(const TableStats *table, AttrNumber attnum);
extern ValueLayout stats_column_layout(const TableStats *table, AttrNumber attnum);

#endif
