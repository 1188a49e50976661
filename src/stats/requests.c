/* Requests for work on a table's statistics, and what this transaction knows of its own. */
#include "postgres.h"

#include "access/xact.h"
#include "pgstat.h"
#include "storage/bufmgr.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "stats/freshness.h"
#include "stats/requests.h"
#include "stats/store.h"
#include "stats/write_counts.h"

typedef struct OwnTable
{
	Oid relid;
	Oid filenode;
	int64 covered_rows; /* of this transaction's inserts into that file */
	int nrequests;      /* that it has made for the table, even if met since */
	bool requested;
} OwnTable;

static HTAB *own_tables = NULL; /* lasts as long as the transaction */
static bool callbacks_registered = false;
static bool calls_updater = false;
static bool (*updater_serves)(Oid relid) = NULL;
static void (*updater_wake)(void) = NULL;

void
freshness_set_updater(bool (*serves)(Oid relid), void (*wake)(void))
{
	updater_serves = serves;
	updater_wake = wake;
}

bool
requests_updater_serves(Oid relid)
{
	return updater_serves != NULL && updater_serves(relid);
}

void
requests_call_updater(void)
{
	calls_updater = own_tables != NULL;
}

static bool
has_left_requests(void)
{
	HASH_SEQ_STATUS scan;
	const OwnTable *own;
	bool found = false;

	hash_seq_init(&scan, own_tables);
	while ((own = hash_seq_search(&scan)) != NULL)
		found |= own->requested;
	return found;
}

static void
on_transaction(XactEvent event, void *arg)
{
	if (own_tables == NULL ||
	    (event != XACT_EVENT_COMMIT && event != XACT_EVENT_ABORT && event != XACT_EVENT_PREPARE))
		return;
	if (event == XACT_EVENT_COMMIT && updater_wake != NULL &&
	    (calls_updater || has_left_requests()))
		updater_wake();
	own_tables = NULL;
	calls_updater = false;

	/* Other sessions compare the marks that were just stored with the counts. */
	pgstat_force_next_flush();
}

/* The counts have gone back. To cover too few rows only makes a request's bound looser. */
static void
on_subtransaction(SubXactEvent event, SubTransactionId id, SubTransactionId parent, void *arg)
{
	HASH_SEQ_STATUS scan;
	OwnTable *own;

	if (own_tables == NULL || event != SUBXACT_EVENT_ABORT_SUB)
		return;
	hash_seq_init(&scan, own_tables);
	while ((own = hash_seq_search(&scan)) != NULL)
		own->covered_rows = 0;
}

static OwnTable *
own_table(Relation table)
{
	HASHCTL options = {
	    .keysize = sizeof(Oid), .entrysize = sizeof(OwnTable), .hcxt = TopTransactionContext};
	Oid relid = RelationGetRelid(table);
	bool found;

	if (!callbacks_registered)
	{
		RegisterXactCallback(on_transaction, NULL);
		RegisterSubXactCallback(on_subtransaction, NULL);
		callbacks_registered = true;
	}
	if (own_tables == NULL)
		own_tables =
		    hash_create("pg_cbo own tables", 8, &options, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);

	OwnTable *own = hash_search(own_tables, &relid, HASH_ENTER, &found);

	if (!found || own->filenode != table->rd_rel->relfilenode)
		*own = (OwnTable){.relid = relid,
		                  .filenode = table->rd_rel->relfilenode,
		                  .nrequests = found ? own->nrequests : 0};
	return own;
}

static void
cover_own_rows(Relation table, bool requested)
{
	OwnTable *own = own_table(table);

	own->covered_rows = write_counts_own_inserts(own->relid);
	own->requested = requested;
}

int64
requests_uncovered_rows(Relation table)
{
	return write_counts_own_inserts(RelationGetRelid(table)) - own_table(table)->covered_rows;
}

static List *
own_tables_where(bool (*holds)(const OwnTable *own))
{
	HASH_SEQ_STATUS scan;
	const OwnTable *own;
	List *relids = NIL;

	if (own_tables == NULL)
		return NIL;
	hash_seq_init(&scan, own_tables);
	while ((own = hash_seq_search(&scan)) != NULL)
		if (holds(own))
			relids = lappend_oid(relids, own->relid);
	return relids;
}

static bool
is_requested(const OwnTable *own)
{
	return own->requested;
}

static bool
has_no_own_rows(const OwnTable *own)
{
	return write_counts_own_inserts(own->relid) == 0;
}

List *
requests_own_tables(void)
{
	return own_tables_where(is_requested);
}

List *
requests_tables_without_own_rows(void)
{
	return own_tables_where(has_no_own_rows);
}

/* The last request that a transaction can make is for a gather, which finds its later rows too. */
void
requests_add(Relation table, CommandId command, int64 rows, bool with_columns)
{
	OwnTable *own = own_table(table);

	if (own->nrequests == LAST_REQUEST_SERIAL)
		command = InvalidCommandId;

	Request request = {.rows = rows,
	                   .xid = command != InvalidCommandId ? GetCurrentTransactionId() : 0,
	                   .command = command,
	                   .filenode = table->rd_rel->relfilenode,
	                   .end_block = RelationGetNumberOfBlocks(table),
	                   .with_columns = with_columns};

	if (own->nrequests <= LAST_REQUEST_SERIAL)
		stats_store_add_request(own->relid, own->nrequests++, &request, sizeof(Request));
	cover_own_rows(table, true);
}

void
freshness_request_refresh(Relation table)
{
	requests_add(table, InvalidCommandId, 0, true);
	CommandCounterIncrement();
}

void
requests_let_wait(Oid relid)
{
	OwnTable *own = own_tables != NULL ? hash_search(own_tables, &relid, HASH_FIND, NULL) : NULL;

	if (own != NULL)
		own->requested = false;
}

List *
requests_read(Oid relid)
{
	return stats_store_read_requests(relid, sizeof(Request));
}

List *
requests_take(Oid relid, Snapshot snapshot)
{
	requests_let_wait(relid);
	return stats_store_take_requests(relid, sizeof(Request), snapshot);
}

WriteMark
freshness_begin_gather(Relation table, Snapshot snapshot)
{
	list_free_deep(requests_take(RelationGetRelid(table), snapshot));
	cover_own_rows(table, false);

	WriteMark mark = write_counts_read(RelationGetRelid(table)).mark;

	mark.filenode = table->rd_rel->relfilenode;
	return mark;
}
