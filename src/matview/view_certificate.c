/*
 * Reads and writes cbo.view_certificates below SQL, so that neither privileges nor the isolation
 * level come into it. A certificate speaks of rows and not of a time, so any snapshot may use the
 * latest one.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/relscan.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "parser/parse_relation.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "matview/view_certificate.h"
#include "stats/store.h"
#include "unpublished.h"

/* Raise the first number with any change to ViewCertificate. */
#define CERTIFICATE_VERSION (2 * 1000 + PG_VERSION_NUM / 10000)

enum StoreColumn
{
	STORE_VIEW,
	STORE_TABLES,
	STORE_CERTIFICATE,
	STORE_COLUMNS
};

static Size
size_for(int nleaves)
{
	return offsetof(ViewCertificate, leaves) + ((Size) nleaves * sizeof(CertifiedLeaf));
}

ViewCertificate *
view_certificate_create(int nleaves)
{
	ViewCertificate *certificate = palloc0(size_for(nleaves));

	certificate->version = CERTIFICATE_VERSION;
	certificate->nleaves = nleaves;
	return certificate;
}

bool
view_certificates_are_equal(const ViewCertificate *a, const ViewCertificate *b)
{
	return a->nleaves == b->nleaves && memcmp(a, b, size_for(a->nleaves)) == 0;
}

List *
view_table_leaves(const ViewTable *table, LOCKMODE lock)
{
	bool has_children = table->with_children && has_subclass(table->relid);
	List *leaves = NIL;
	ListCell *cell;

	foreach (cell, has_children ? find_all_inheritors(table->relid, lock, NULL)
	                            : list_make1_oid(table->relid))
		if (get_rel_relkind(lfirst_oid(cell)) != RELKIND_PARTITIONED_TABLE)
			leaves = lappend_oid(leaves, lfirst_oid(cell));
	list_sort(leaves, list_oid_cmp);
	return leaves;
}

uint64
view_leaf_layout(const ViewTable *table, Relation leaf)
{
	uint64 hash = 0;

	if (RelationGetRelid(leaf) == table->relid)
		return hash;
	for (int attnum = -1; (attnum = bms_next_member(table->columns, attnum)) >= 0;)
	{
		const char *name = get_attname(table->relid, (AttrNumber) attnum, true);

		hash =
		    hash_bytes_uint32_extended(name != NULL ? attnameAttNum(leaf, name, false) : 0, hash);
	}
	return hash;
}

Oid
view_store_oid(void)
{
	Oid neighbor = stats_store_oid();

	return OidIsValid(neighbor)
	           ? get_relname_relid("view_certificates", get_rel_namespace(neighbor))
	           : InvalidOid;
}

static ViewCertificate *
decode_certificate(const bytea *stored)
{
	Size size = VARSIZE_ANY_EXHDR(stored);

	if (size < size_for(0))
		return NULL;

	ViewCertificate *certificate = memcpy(palloc(size), VARDATA_ANY(stored), size);

	return certificate->version == CERTIFICATE_VERSION && certificate->nleaves >= 0 &&
	               size == size_for(certificate->nleaves)
	           ? certificate
	           : NULL;
}

static StoredView *
decode_row(Relation store, HeapTuple tuple, bool with_certificate)
{
	StoredView *row = palloc0(sizeof(StoredView));
	Datum values[STORE_COLUMNS];
	bool nulls[STORE_COLUMNS];
	Datum *tables;
	int ntables;

	heap_deform_tuple(tuple, RelationGetDescr(store), values, nulls);
	row->view = DatumGetObjectId(values[STORE_VIEW]);
	row->xmin = HeapTupleHeaderGetRawXmin(tuple->t_data);
	row->place = tuple->t_self;
	deconstruct_array(DatumGetArrayTypeP(values[STORE_TABLES]), OIDOID, sizeof(Oid), true,
	                  TYPALIGN_INT, &tables, NULL, &ntables);
	for (int i = 0; i < ntables; i++)
		row->tables = lappend_oid(row->tables, DatumGetObjectId(tables[i]));
	if (with_certificate && !nulls[STORE_CERTIFICATE])
		row->certificate = decode_certificate(DatumGetByteaPP(values[STORE_CERTIFICATE]));
	return row;
}

/* An MVCC scan would take predicate locks, so the snapshot is applied here. */
static List *
read_rows(Relation store, Oid view)
{
	Snapshot snapshot = RegisterSnapshot(GetCatalogSnapshot(RelationGetRelid(store)));
	List *rows = NIL;
	ScanKeyData key;
	HeapTuple tuple;

	ScanKeyInit(&key, STORE_VIEW + 1, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(view));

	Oid index = get_relname_relid("view_certificates_pkey", RelationGetNamespace(store));
	SysScanDesc scan =
	    systable_beginscan(store, index, true, SnapshotAny, OidIsValid(view) ? 1 : 0, &key);

	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		CHECK_FOR_INTERRUPTS();
		if (table_tuple_satisfies_snapshot(store, scan->slot, snapshot))
			rows = lappend(rows, decode_row(store, tuple, OidIsValid(view)));
	}
	systable_endscan(scan);
	UnregisterSnapshot(snapshot);
	return rows;
}

List *
view_store_read(Oid view)
{
	Oid relid = view_store_oid();
	Relation store = OidIsValid(relid) ? try_table_open(relid, AccessShareLock) : NULL;

	if (store == NULL)
		return NIL;

	List *rows = read_rows(store, view);

	table_close(store, AccessShareLock);
	return rows;
}

static void
insert_row(Relation store, Oid view, const Definition *definition,
           const ViewCertificate *certificate)
{
	Datum tables[MOST_VIEW_TABLES];
	Datum values[STORE_COLUMNS] = {ObjectIdGetDatum(view)};
	bool nulls[STORE_COLUMNS] = {[STORE_CERTIFICATE] = certificate == NULL};

	/* Plans that were made without the view get another chance to use it. */
	for (int i = 0; i < definition->ntables; i++)
	{
		tables[i] = ObjectIdGetDatum(definition->tables[i].relid);
		CacheInvalidateRelcacheByRelid(definition->tables[i].relid);
	}
	values[STORE_TABLES] = PointerGetDatum(
	    construct_array(tables, definition->ntables, OIDOID, sizeof(Oid), true, TYPALIGN_INT));
	if (certificate != NULL)
	{
		Size size = size_for(certificate->nleaves);
		bytea *bytes = palloc(VARHDRSZ + size);

		SET_VARSIZE(bytes, VARHDRSZ + size);
		memcpy(VARDATA(bytes), certificate, size);
		values[STORE_CERTIFICATE] = PointerGetDatum(bytes);
	}
	insert_unpublished(store, heap_form_tuple(RelationGetDescr(store), values, nulls));
}

void
view_store_write(Oid view, const Definition *definition, const ViewCertificate *certificate)
{
	Relation store = table_open(view_store_oid(), RowExclusiveLock);
	ListCell *cell;

	foreach (cell, read_rows(store, view))
		CatalogTupleDelete(store, &((StoredView *) lfirst(cell))->place);
	if (definition != NULL)
		insert_row(store, view, definition, certificate);
	CacheInvalidateRelcache(store);
	CacheInvalidateRelcacheByRelid(view);
	table_close(store, NoLock);
	CommandCounterIncrement();
}
