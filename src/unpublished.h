/*
 * Writes to pg_cbo's own tables that logical replication never sends.
 *
 * A publication FOR ALL TABLES takes in those tables too. A subscriber that lacks them would stop
 * at the first change, and one that has them would get rows under OIDs that mean nothing there. So
 * inserts leave no tuple to decode, and the tables have no replica identity, without which no
 * deletion is sent.
 */
#ifndef CBO_UNPUBLISHED_H
#define CBO_UNPUBLISHED_H

#include "access/htup.h"
#include "utils/relcache.h"

/* Maintains plain indexes, but fires no trigger and checks no constraint except uniqueness. */
extern void insert_unpublished(Relation table, HeapTuple tuple);

#endif
