/*
 * Work that is owed to a table's statistics. Each request is a row of its own in the store, so it
 * commits or rolls back with the statement that made it, survives a crash, and blocks no one.
 */
#ifndef CBO_STATS_REQUESTS_H
#define CBO_STATS_REQUESTS_H

#include "nodes/pg_list.h"
#include "storage/block.h"
#include "utils/relcache.h"
#include "utils/snapshot.h"

/* Names the rows that one statement loaded, or with no xid asks for a whole gather. */
typedef struct Request
{
	int64 rows; /* that the statement wrote, at most */
	TransactionId xid;
	CommandId command;
	Oid filenode;
	BlockNumber end_block; /* the rows lie before it */
	int64 with_columns;    /* as cbo.column_autogather was; wide, to leave no padding */
} Request;

/* For the rows that this command has just inserted; with InvalidCommandId, for all the table's. */
extern void requests_add(Relation table, CommandId command, int64 rows, bool with_columns);

/* This transaction's requests for the table are not worth its commit's time, nor the updater's. */
extern void requests_let_wait(Oid relid);

/* A list of Request: those that are committed, and this transaction's. */
extern List *requests_read(Oid relid);

/* Deletes those that the snapshot sees, and returns them. The caller may write the statistics. */
extern List *requests_take(Oid relid, Snapshot snapshot);

/* The rows that this transaction has inserted and that neither a request nor a gather covers. */
extern int64 requests_uncovered_rows(Relation table);

/* The OIDs of the tables for which this transaction may have left requests. */
extern List *requests_own_tables(void);

/* The OIDs of the tables that it has loaded or gathered, and that have none of its rows now. */
extern List *requests_tables_without_own_rows(void);

extern bool requests_updater_serves(Oid relid);

/* Wakes the updater when this transaction, which has refreshed a table, commits. */
extern void requests_call_updater(void);

#endif
