/*
 * A second library, with what DDL does to cbo.stored_stats. It has no hooks and uses nothing of the
 * first, so a session that drops a table is not planned by pg_cbo from then on.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "commands/matview.h"
#include "funcapi.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"

#include "compat.h"
#include "stats/store.h"
#include "stats/store_layout.h"

PG_MODULE_MAGIC;

PG_FUNCTION_INFO_V1(cbo_stored_rows);
PG_FUNCTION_INFO_V1(cbo_rollup_members);
PG_FUNCTION_INFO_V1(cbo_forget_values);

typedef struct Rows
{
	Relation store;
	SysScanDesc scan;
	ScanKeyData keys[STORE_CHUNK];
	int nkeys;
	HeapTuple tuple;
	Datum values[STORE_COLUMNS];
	bool nulls[STORE_COLUMNS];
} Rows;

/* A grant on all the functions in the schema must not open the store. */
static Relation
open_store(FunctionCallInfo fcinfo, LOCKMODE lock)
{
	Oid relid = get_relname_relid(STORE_NAME, get_func_namespace(fcinfo->flinfo->fn_oid));

	if (!OidIsValid(relid))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
		        errmsg("relation \"cbo.%s\" does not exist", STORE_NAME));
	if (!compat_owns_table(relid))
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_MATVIEW, STORE_NAME);

	Relation store = table_open(relid, lock);

	if (RelationGetNumberOfAttributes(store) != STORE_COLUMNS)
		elog(ERROR, "unexpected columns in cbo.%s", STORE_NAME);
	return store;
}

static void
restrict_rows(Rows *rows, enum StoreColumn column, RegProcedure equality, Datum value)
{
	ScanKeyInit(&rows->keys[rows->nkeys++], column, BTEqualStrategyNumber, equality, value);
}

/* SnapshotSelf sees the latest rows whatever the isolation level, and takes no predicate locks. */
static bool
next_row(Rows *rows)
{
	CHECK_FOR_INTERRUPTS();
	if (rows->scan == NULL)
		rows->scan = systable_beginscan(
		    rows->store, get_relname_relid(STORE_INDEX_NAME, RelationGetNamespace(rows->store)),
		    rows->nkeys > 0, SnapshotSelf, rows->nkeys, rows->keys);
	rows->tuple = systable_getnext(rows->scan);
	if (rows->tuple == NULL)
	{
		systable_endscan(rows->scan);
		return false;
	}
	heap_deform_tuple(rows->tuple, RelationGetDescr(rows->store), rows->values, rows->nulls);
	return true;
}

/*
 * This is the store's own query, so a REFRESH puts back the rows that it had. REFRESH has just
 * marked it populated, which would open it to SQL; that is undone before anyone can see it.
 */
Datum
cbo_stored_rows(PG_FUNCTION_ARGS)
{
	const ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	Rows rows = {.store = open_store(fcinfo, AccessShareLock)};

	InitMaterializedSRF(fcinfo, 0);
	while (next_row(&rows))
		tuplestore_putvalues(result->setResult, result->setDesc, rows.values, rows.nulls);
	if (RelationIsPopulated(rows.store))
	{
		/* Updating a relation's pg_class row takes this lock. REFRESH holds a stronger one. */
		LockRelation(rows.store, ShareUpdateExclusiveLock);
		SetMatViewPopulatedState(rows.store, false);
	}
	table_close(rows.store, AccessShareLock);
	return 0;
}

/* The piece that lists the partitions in a table's roll-up, with its header. */
Datum
cbo_rollup_members(PG_FUNCTION_ARGS)
{
	Rows rows = {.store = open_store(fcinfo, AccessShareLock)};
	StringInfoData piece;

	initStringInfo(&piece);
	restrict_rows(&rows, STORE_RELID, F_OIDEQ, PG_GETARG_DATUM(0));
	restrict_rows(&rows, STORE_KIND, F_INT2EQ, Int16GetDatum(PIECE_MEMBER_OIDS));
	while (next_row(&rows))
	{
		const bytea *chunk = DatumGetByteaPP(rows.values[STORE_DATA - 1]);

		appendBinaryStringInfo(&piece, VARDATA_ANY(chunk), (int) VARSIZE_ANY_EXHDR(chunk));
	}
	table_close(rows.store, AccessShareLock);
	PG_RETURN_BYTEA_P(cstring_to_text_with_len(piece.data, piece.len));
}

/* If another transaction deletes a row first, that will do. */
static bool
delete_rows(Rows *rows)
{
	TM_FailureData failure;
	bool found = false;

	for (; next_row(rows); found = true)
		(void) table_tuple_delete(rows->store, &rows->tuple->t_self, GetCurrentCommandId(true),
		                          SnapshotSelf, InvalidSnapshot, true, &failure, false);
	return found;
}

static void
delete_entry(Relation store, Oid relid)
{
	Rows rows = {.store = store};

	restrict_rows(&rows, STORE_RELID, F_OIDEQ, ObjectIdGetDatum(RelationGetRelid(store)));
	restrict_rows(&rows, STORE_CHUNK, F_INT4EQ, Int32GetDatum((int32) relid));
	delete_rows(&rows);
}

/* Deletes what is stored of a column, or of the whole relation for 0. Was there anything? */
Datum
cbo_forget_values(PG_FUNCTION_ARGS)
{
	Rows rows = {.store = open_store(fcinfo, RowExclusiveLock)};
	int16 attnum = (int16) PG_GETARG_INT32(1);

	restrict_rows(&rows, STORE_RELID, F_OIDEQ, PG_GETARG_DATUM(0));
	if (attnum != WHOLE_TABLE)
		restrict_rows(&rows, STORE_ATTNUM, F_INT2EQ, Int16GetDatum(attnum));
	else
		delete_entry(rows.store, PG_GETARG_OID(0));

	bool found = delete_rows(&rows);

	table_close(rows.store, NoLock);
	PG_RETURN_BOOL(found);
}
