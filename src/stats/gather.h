/* Gathers one table's statistics. */
#ifndef CBO_STATS_GATHER_H
#define CBO_STATS_GATHER_H

#include "nodes/bitmapset.h"
#include "utils/relcache.h"

/* The columns that can have statistics: those that are stored and not excluded. */
extern Bitmapset *stats_eligible_columns(Relation table);

/*
 * Reads the table once, as its owner, and replaces the stored statistics of the table and of these
 * columns. Other columns keep theirs, with a new sample. The caller has checked privileges, and has
 * locked the table as store.h requires.
 */
extern void stats_gather(Relation table, const Bitmapset *attnums);

#endif
