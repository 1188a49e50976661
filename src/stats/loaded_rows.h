/* Finds the rows that loads have put into a heap. */
#ifndef CBO_STATS_LOADED_ROWS_H
#define CBO_STATS_LOADED_ROWS_H

#include "stats/digest.h"

/*
 * Both digest the rows that the active snapshot sees. Unlike a scan they take no predicate locks,
 * which could make a serializable transaction fail.
 */
extern void loaded_rows_digest(Relation table, const List *loads, Digest *digest);
extern void loaded_rows_digest_all(Relation table, Digest *digest);

#endif
