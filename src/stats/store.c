/*
 * Reads and writes cbo.stored_stats below SQL, so that neither privileges nor the transaction's
 * isolation level come into it. It is a materialized view that SQL can neither read nor write.
 *
 * A piece is cut into rows that each fill a page. TOAST would be slower, and would put the values
 * into a second table, which is open to pg_read_all_data.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/heapam.h"
#include "access/htup_details.h"
#include "access/relscan.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "catalog/pg_class.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "port/pg_crc32c.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "compat.h"
#include "stats/store.h"
#include "stats/store_layout.h"

/* Raise this with any change to what follows a PieceHeader, or to the hashes in sketches. */
#define FORMAT_VERSION 2
#define SERVER_MAJOR (PG_VERSION_NUM / 10000)

/* Leaves room for the tuple's header and the other columns. */
#define CHUNK_SIZE (MaxHeapTupleSize - 48)

/* Begins a piece's first chunk. Its layout is the same in every format version. */
typedef struct PieceHeader
{
	PieceLabel label;
	uint16 format_version;
	uint16 server_major;
	uint32 body_size;
	pg_crc32c body_crc;
	pg_crc32c header_crc; /* of all the above */
} PieceHeader;

typedef struct Store
{
	Relation table;
	Relation index;
	LOCKMODE lock;
	Snapshot snapshot; /* a write needs one, and there is none after VACUUM FULL or at a commit */
} Store;

typedef struct StoreScan
{
	Store store;
	Snapshot snapshot;
	SnapshotData not_dead;
	SysScanDesc scan;
	HeapTuple tuple; /* the current row; NULL at the end */
} StoreScan;

static bool store_looked_up = false;
static Oid store_table = InvalidOid;
static Oid store_index = InvalidOid;
static uint64 invalidations = 0;

/*
 * Where the extension is not created, anyone may have made a table of the same name. One that a
 * superuser owns is taken on trust, which spares a new session opening two more catalogs.
 */
static bool
is_genuine(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));

	if (!HeapTupleIsValid(tuple))
		return false;

	Oid owner = ((Form_pg_class) GETSTRUCT(tuple))->relowner;
	bool has_shape = ((Form_pg_class) GETSTRUCT(tuple))->relnatts == STORE_COLUMNS;

	ReleaseSysCache(tuple);
	if (has_shape && superuser_arg(owner))
		return true;

	Oid extension = getExtensionOfObject(RelationRelationId, relid);

	return OidIsValid(extension) && extension == get_extension_oid("pg_cbo", true);
}

Oid
stats_store_oid(void)
{
	if (store_looked_up)
		return store_table;

	uint64 invalidations_before = invalidations;
	Oid schema = get_namespace_oid("cbo", true);
	Oid table = OidIsValid(schema) ? get_relname_relid(STORE_NAME, schema) : InvalidOid;
	Oid index = OidIsValid(table) ? get_relname_relid(STORE_INDEX_NAME, schema) : InvalidOid;

	store_table = OidIsValid(index) && is_genuine(table) ? table : InvalidOid;
	store_index = index;

	/* Reading a catalog may bring the news that the extension has come or gone meanwhile. */
	store_looked_up = invalidations == invalidations_before;
	return store_table;
}

Oid
stats_store_neighbor(const char *name)
{
	Oid store = stats_store_oid();

	return OidIsValid(store) ? get_relname_relid(name, get_rel_namespace(store)) : InvalidOid;
}

bool
stats_store_invalidate(Oid relid)
{
	bool concerned = !OidIsValid(relid) || relid == store_table;

	invalidations++;

	/* While there is no store, any new relation may be it. */
	if (concerned || !OidIsValid(store_table))
		store_looked_up = false;
	return concerned;
}

/* Fails only for a reader, and only if the extension is gone. */
static bool
store_open(Store *store, LOCKMODE lock)
{
	Oid relid = stats_store_oid();

	store->lock = lock;
	store->table = OidIsValid(relid) ? try_table_open(relid, lock) : NULL;
	if (store->table != NULL && stats_store_oid() == relid)
	{
		store->index = index_open(store_index, lock);
		store->snapshot =
		    lock != AccessShareLock ? RegisterSnapshot(GetCatalogSnapshot(relid)) : NULL;
		return true;
	}
	if (store->table != NULL)
		table_close(store->table, lock);
	if (lock != AccessShareLock)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_TABLE),
		                errmsg("relation \"cbo.stored_stats\" does not exist"),
		                errhint("Drop the extension pg_cbo and create it again.")));
	return false;
}

static void
store_close(Store *store)
{
	LOCKMODE release = store->lock == AccessShareLock ? AccessShareLock : NoLock;

	UnregisterSnapshot(store->snapshot);
	index_close(store->index, release);
	table_close(store->table, release);
}

static SysScanDesc
begin_index_scan(Store *store, Snapshot snapshot, Oid relid, PieceKind kind, int attnum)
{
	ScanKeyData keys[3];
	int nkeys = 0;

	if (OidIsValid(relid))
		ScanKeyInit(&keys[nkeys++], STORE_RELID, BTEqualStrategyNumber, F_OIDEQ,
		            ObjectIdGetDatum(relid));
	if (kind != PIECE_ANY)
		ScanKeyInit(&keys[nkeys++], STORE_KIND, BTEqualStrategyNumber, F_INT2EQ,
		            Int16GetDatum((int16) kind));
	if (attnum != ANY_ATTRIBUTE)
		ScanKeyInit(&keys[nkeys++], STORE_ATTNUM, BTEqualStrategyNumber, F_INT2EQ,
		            Int16GetDatum((int16) attnum));
	return systable_beginscan_ordered(store->table, store->index, snapshot, nkeys, keys);
}

/*
 * A scan with an MVCC snapshot would take predicate locks under SERIALIZABLE, so the index returns
 * every version that anyone may see, and the snapshot is applied here. It marks the others as dead,
 * or a stream of loads would read all its earlier requests until vacuum came.
 */
static void
scan_advance(StoreScan *scan)
{
	do
	{
		CHECK_FOR_INTERRUPTS();
		scan->tuple = systable_getnext_ordered(scan->scan, ForwardScanDirection);
	} while (scan->tuple != NULL &&
	         !table_tuple_satisfies_snapshot(scan->store.table, scan->scan->slot, scan->snapshot));
}

static bool
scan_begin(StoreScan *scan, LOCKMODE lock, Oid relid, PieceKind kind, int attnum)
{
	if (!store_open(&scan->store, lock))
		return false;

	/* For a table that is no catalog this is always a new snapshot, even in parallel mode. */
	scan->snapshot = RegisterSnapshot(GetCatalogSnapshot(RelationGetRelid(scan->store.table)));
	InitNonVacuumableSnapshot(scan->not_dead, GlobalVisTestFor(scan->store.table));
	scan->scan = begin_index_scan(&scan->store, &scan->not_dead, relid, kind, attnum);
	scan_advance(scan);
	return true;
}

static void
scan_end(StoreScan *scan)
{
	systable_endscan_ordered(scan->scan);
	UnregisterSnapshot(scan->snapshot);
	store_close(&scan->store);
}

static Datum
scan_column(const StoreScan *scan, enum StoreColumn column)
{
	bool isnull;
	Datum value = heap_getattr(scan->tuple, column, RelationGetDescr(scan->store.table), &isnull);

	if (isnull)
		elog(ERROR, "unexpected null in cbo.stored_stats");
	return value;
}

static pg_crc32c
checksum(const void *bytes, Size size)
{
	pg_crc32c crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, bytes, size);
	FIN_CRC32C(crc);
	return crc;
}

/* Reads the header from a piece's first chunk, and allocates the piece. NULL if it is damaged. */
static Piece *
start_piece(const bytea *chunk, PieceHeader *header)
{
	if (VARSIZE_ANY_EXHDR(chunk) < sizeof(PieceHeader))
		return NULL;
	memcpy(header, VARDATA_ANY(chunk), sizeof(PieceHeader));
	if (header->header_crc != checksum(header, offsetof(PieceHeader, header_crc)))
		return NULL;

	Piece *piece = palloc(offsetof(Piece, data) + header->body_size);

	piece->label = header->label;
	piece->size = 0;
	return piece;
}

static void
warn_of_damage(Oid relid, PieceKind kind)
{
	const char *name = get_rel_name(relid);

	ereport(WARNING,
	        (errcode(ERRCODE_DATA_CORRUPTED),
	         errmsg("ignoring damaged statistics of table \"%s\"", name != NULL ? name : "?"),
	         kind == PIECE_VIEW_CERTIFICATE ? errhint("Run REFRESH MATERIALIZED VIEW.")
	                                        : errhint("Run cbo.analyze() on the table.")));
}

/* Consumes all the chunks of the piece at which the scan stands. */
static Piece *
read_piece(StoreScan *scan, Oid relid, PieceKind kind)
{
	int16 attnum = DatumGetInt16(scan_column(scan, STORE_ATTNUM));
	PieceHeader header = {0};
	Piece *piece = start_piece(DatumGetByteaPP(scan_column(scan, STORE_DATA)), &header);
	bool intact = piece != NULL && header.label.relid == relid &&
	              header.label.kind == (int16) kind && header.label.attnum == attnum;
	Size skip = sizeof(PieceHeader);

	for (; scan->tuple != NULL && DatumGetInt16(scan_column(scan, STORE_ATTNUM)) == attnum;
	     scan_advance(scan), skip = 0)
	{
		const bytea *chunk = DatumGetByteaPP(scan_column(scan, STORE_DATA));
		Size size = VARSIZE_ANY_EXHDR(chunk) - skip;

		intact = intact && size <= header.body_size - piece->size;
		if (!intact)
			continue;
		memcpy(piece->data + piece->size, VARDATA_ANY(chunk) + skip, size);
		piece->size += size;
	}
	if (!intact || piece->size != header.body_size ||
	    header.body_crc != checksum(piece->data, piece->size))
		warn_of_damage(relid, kind);
	else if (header.format_version == FORMAT_VERSION && header.server_major == SERVER_MAJOR)
		return piece;
	if (piece != NULL)
		pfree(piece);
	return NULL;
}

List *
stats_store_read(Oid relid, PieceKind kind, int attnum)
{
	StoreScan scan;
	List *pieces = NIL;

	Assert(kind != PIECE_ANY);
	if (!OidIsValid(relid) || !scan_begin(&scan, AccessShareLock, relid, kind, attnum))
		return NIL;
	while (scan.tuple != NULL)
	{
		Piece *piece = read_piece(&scan, relid, kind);

		if (piece != NULL)
			pieces = lappend(pieces, piece);
	}
	scan_end(&scan);
	return pieces;
}

Piece *
stats_store_fetch(const PieceLabel *label)
{
	List *pieces = stats_store_read(label->relid, label->kind, label->attnum);
	Piece *piece = pieces != NIL ? linitial(pieces) : NULL;

	list_free(pieces);
	if (piece == NULL || memcmp(&piece->label, label, sizeof(PieceLabel)) == 0)
		return piece;
	pfree(piece);
	return NULL;
}

/* Every writer changes a summary, so those are the only rows to look at. */
static TransactionId
find_writer(Oid relid)
{
	TransactionId writer = InvalidTransactionId;
	SnapshotData dirty;
	Store store;

	InitDirtySnapshot(dirty);
	store_open(&store, RowExclusiveLock);

	SysScanDesc scan = begin_index_scan(&store, &dirty, relid, PIECE_SUMMARY, ANY_ATTRIBUTE);

	while (!TransactionIdIsValid(writer) && systable_getnext_ordered(scan, ForwardScanDirection))
		writer = TransactionIdIsValid(dirty.xmin) ? dirty.xmin : dirty.xmax;
	systable_endscan_ordered(scan);
	store_close(&store);
	return writer;
}

bool
stats_store_is_busy(Oid relid)
{
	return TransactionIdIsValid(find_writer(relid));
}

void
stats_store_wait(Oid relid)
{
	TransactionId writer;

	while (TransactionIdIsValid(writer = find_writer(relid)))
		XactLockTableWait(writer, NULL, NULL, XLTW_None);
}

/* REINDEX CONCURRENTLY builds a second index, which must get the new rows too. */
static void
insert_into_index(Relation table, Relation index, const Datum *row, ItemPointer place)
{
	IndexInfo *info = BuildIndexInfo(index);
	Datum values[INDEX_MAX_KEYS];
	bool nulls[INDEX_MAX_KEYS] = {false};

	if (info->ii_Expressions != NIL || info->ii_Predicate != NIL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		        errmsg("pg_cbo cannot maintain index \"%s\"", RelationGetRelationName(index)),
		        errhint("Drop the index."));
	for (int i = 0; i < info->ii_NumIndexAttrs; i++)
		values[i] = row[info->ii_IndexAttrNumbers[i] - 1];
	if (info->ii_ReadyForInserts)
		index_insert(index, values, nulls, place, table,
		             info->ii_Unique ? UNIQUE_CHECK_YES : UNIQUE_CHECK_NO, false, info);
	pfree(info);
}

static void
insert_chunk(Store *store, const PieceLabel *label, int32 number, const bytea *chunk)
{
	Datum values[STORE_COLUMNS] = {ObjectIdGetDatum(label->relid), Int16GetDatum(label->kind),
	                               Int16GetDatum(label->attnum), Int32GetDatum(number),
	                               PointerGetDatum(chunk)};
	bool nulls[STORE_COLUMNS] = {false};
	HeapTuple tuple = heap_form_tuple(RelationGetDescr(store->table), values, nulls);
	List *indexes = RelationGetIndexList(store->table);
	ListCell *cell;

	/* Some plugins of logical decoding report the changes to materialized views. */
	heap_insert(store->table, tuple, GetCurrentCommandId(true), HEAP_INSERT_NO_LOGICAL, NULL);
	foreach (cell, indexes)
	{
		Relation index = index_open(lfirst_oid(cell), RowExclusiveLock);

		insert_into_index(store->table, index, values, &tuple->t_self);
		index_close(index, NoLock);
	}
	list_free(indexes);
	heap_freetuple(tuple);
}

void
stats_store_write(const PieceLabel *label, const StringInfoData *body)
{
	PieceHeader header = {.label = *label,
	                      .format_version = FORMAT_VERSION,
	                      .server_major = SERVER_MAJOR,
	                      .body_size = body->len,
	                      .body_crc = checksum(body->data, body->len)};
	bytea *chunk = palloc(VARHDRSZ + CHUNK_SIZE);
	Size filled = sizeof(header);
	Size written = 0;
	Store store;

	header.header_crc = checksum(&header, offsetof(PieceHeader, header_crc));
	memcpy(VARDATA(chunk), &header, sizeof(header));
	store_open(&store, RowExclusiveLock);
	for (int32 number = 0; number == 0 || written < header.body_size; number++, filled = 0)
	{
		Size size = Min(CHUNK_SIZE - filled, header.body_size - written);

		CHECK_FOR_INTERRUPTS();
		memcpy(VARDATA(chunk) + filled, body->data + written, size);
		SET_VARSIZE(chunk, VARHDRSZ + filled + size);
		insert_chunk(&store, label, number, chunk);
		written += size;
	}
	store_close(&store);
	pfree(chunk);
}

/* Only sweeps can meet at a row, and then either one's deletion will do. */
static void
scan_delete(StoreScan *scan)
{
	TM_FailureData failure;

	(void) table_tuple_delete(scan->store.table, &scan->tuple->t_self, GetCurrentCommandId(true),
	                          scan->snapshot, InvalidSnapshot, false, &failure, false);
}

void
stats_store_delete(Oid relid, PieceKind kind, int attnum)
{
	StoreScan scan;

	Assert(OidIsValid(relid));
	if (!scan_begin(&scan, RowExclusiveLock, relid, kind, attnum))
		return;
	for (; scan.tuple != NULL; scan_advance(&scan))
	{
		int16 found = DatumGetInt16(scan_column(&scan, STORE_KIND));

		if (kind != PIECE_ANY || (found != PIECE_REQUEST && found != PIECE_VIEW_CERTIFICATE))
			scan_delete(&scan);
	}
	scan_end(&scan);
}

/* The key is the transaction's own, so no other waits for it; and it is no column's. */
void
stats_store_add_request(Oid relid, int serial, const void *request, Size size)
{
	PieceLabel label = {.relid = relid, .kind = PIECE_REQUEST};
	pg_crc32c crc = checksum(request, size);
	bytea *chunk = palloc(VARHDRSZ + size + sizeof(crc));
	Store store;

	Assert(serial >= 0 && serial <= LAST_REQUEST_SERIAL);
	label.attnum = (int16) (ANY_ATTRIBUTE - 1 - serial);
	SET_VARSIZE(chunk, VARHDRSZ + size + sizeof(crc));
	memcpy(VARDATA(chunk), request, size);
	memcpy(VARDATA(chunk) + size, &crc, sizeof(crc));
	store_open(&store, RowExclusiveLock);
	insert_chunk(&store, &label, (int32) GetTopTransactionId(), chunk);
	store_close(&store);
	pfree(chunk);
}

static void *
copy_request(const StoreScan *scan, Size size)
{
	const bytea *chunk = DatumGetByteaPP(scan_column(scan, STORE_DATA));
	void *request = palloc0(size);
	pg_crc32c crc;

	if (VARSIZE_ANY_EXHDR(chunk) != size + sizeof(crc))
		return request;
	memcpy(&crc, VARDATA_ANY(chunk) + size, sizeof(crc));
	if (crc == checksum(VARDATA_ANY(chunk), size))
		memcpy(request, VARDATA_ANY(chunk), size);
	return request;
}

bool
stats_store_has_requests(Oid relid)
{
	StoreScan scan;

	if (!scan_begin(&scan, AccessShareLock, relid, PIECE_REQUEST, ANY_ATTRIBUTE))
		return false;

	bool found = scan.tuple != NULL;

	scan_end(&scan);
	return found;
}

List *
stats_store_read_requests(Oid relid, Size size)
{
	StoreScan scan;
	List *requests = NIL;

	if (!scan_begin(&scan, AccessShareLock, relid, PIECE_REQUEST, ANY_ATTRIBUTE))
		return NIL;
	for (; scan.tuple != NULL; scan_advance(&scan))
		requests = lappend(requests, copy_request(&scan, size));
	scan_end(&scan);
	return requests;
}

List *
stats_store_take_requests(Oid relid, Size size, Snapshot snapshot)
{
	StoreScan scan;
	List *requests = NIL;

	if (!scan_begin(&scan, RowExclusiveLock, relid, PIECE_REQUEST, ANY_ATTRIBUTE))
		return NIL;
	for (; scan.tuple != NULL; scan_advance(&scan))
		if (table_tuple_satisfies_snapshot(scan.store.table, scan.scan->slot, snapshot))
		{
			requests = lappend(requests, copy_request(&scan, size));
			scan_delete(&scan);
		}
	scan_end(&scan);
	return requests;
}

void
stats_store_add_entry(const StoreEntry *entry)
{
	bytea *chunk = palloc(VARHDRSZ + entry->size);
	Store store;

	SET_VARSIZE(chunk, VARHDRSZ + entry->size);
	memcpy(VARDATA(chunk), entry->data, entry->size);
	store_open(&store, RowExclusiveLock);
	insert_chunk(&store, &(PieceLabel){.relid = RelationGetRelid(store.table), .kind = PIECE_ENTRY},
	             (int32) entry->relid, chunk);
	store_close(&store);
	pfree(chunk);
}

void
stats_store_delete_entry(Oid relid)
{
	StoreScan scan;

	if (!scan_begin(&scan, RowExclusiveLock, stats_store_oid(), PIECE_ENTRY, ANY_ATTRIBUTE))
		return;
	for (; scan.tuple != NULL; scan_advance(&scan))
		if ((Oid) DatumGetInt32(scan_column(&scan, STORE_CHUNK)) == relid)
			scan_delete(&scan);
	scan_end(&scan);
}

List *
stats_store_read_entries(void)
{
	StoreScan scan;
	List *entries = NIL;

	if (!scan_begin(&scan, AccessShareLock, stats_store_oid(), PIECE_ENTRY, ANY_ATTRIBUTE))
		return NIL;
	for (; scan.tuple != NULL; scan_advance(&scan))
	{
		const bytea *chunk = DatumGetByteaPP(scan_column(&scan, STORE_DATA));
		StoreEntry *entry = palloc(sizeof(StoreEntry));

		entry->relid = (Oid) DatumGetInt32(scan_column(&scan, STORE_CHUNK));
		entry->size = VARSIZE_ANY_EXHDR(chunk);
		entry->data = memcpy(palloc(entry->size), VARDATA_ANY(chunk), entry->size);
		entries = lappend(entries, entry);
	}
	scan_end(&scan);
	return entries;
}

static List *
add_tables_with(List *relids, PieceKind kind, int attnum)
{
	StoreScan scan;

	if (!scan_begin(&scan, AccessShareLock, InvalidOid, kind, attnum))
		return relids;
	for (; scan.tuple != NULL; scan_advance(&scan))
		relids = lappend_oid(relids, DatumGetObjectId(scan_column(&scan, STORE_RELID)));
	scan_end(&scan);
	return relids;
}

List *
stats_store_tables(void)
{
	return add_tables_with(NIL, PIECE_SUMMARY, WHOLE_TABLE);
}

void
stats_store_sweep(void)
{
	List *relids = stats_store_tables();
	ListCell *cell;

	relids = add_tables_with(relids, PIECE_REQUEST, ANY_ATTRIBUTE);
	foreach (cell, stats_store_read_entries())
		relids = lappend_oid(relids, ((StoreEntry *) lfirst(cell))->relid);

	/* A table that was committed together with its statistics must not look absent. */
	AcceptInvalidationMessages();
	InvalidateCatalogSnapshot();
	foreach (cell, relids)
		if (!SearchSysCacheExists1(RELOID, ObjectIdGetDatum(lfirst_oid(cell))))
		{
			stats_store_delete(lfirst_oid(cell), PIECE_ANY, ANY_ATTRIBUTE);
			stats_store_delete(lfirst_oid(cell), PIECE_REQUEST, ANY_ATTRIBUTE);
			stats_store_delete(lfirst_oid(cell), PIECE_VIEW_CERTIFICATE, ANY_ATTRIBUTE);
			stats_store_delete_entry(lfirst_oid(cell));
		}
	list_free(relids);
	CommandCounterIncrement();
}

void
stats_store_publish(Oid relid)
{
	ListCell *cell;

	/* The command counter advances, and delivers invalidations, only if the command wrote. */
	(void) GetCurrentCommandId(true);
	CacheInvalidateRelcacheByRelid(relid);
	if (get_rel_relispartition(relid))
		foreach (cell, get_partition_ancestors(relid))
			CacheInvalidateRelcacheByRelid(lfirst_oid(cell));
	CommandCounterIncrement();
}
