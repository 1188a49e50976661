/*
 * In the store of statistics, an offered view has an entry that names its tables, and a piece with
 * its certificate. That speaks of rows and not of a time, so any snapshot may use the latest one.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "common/hashfn.h"
#include "parser/parse_relation.h"
#include "utils/inval.h"
#include "utils/rel.h"

#include "compat.h"
#include "matview/view_certificate.h"
#include "stats/store.h"

/* Raise this with any change to ViewCertificate. */
#define CERTIFICATE_VERSION 1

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
view_store_signal(void)
{
	return stats_store_neighbor("offered_views");
}

List *
view_store_list(void)
{
	List *views = NIL;
	ListCell *cell;

	foreach (cell, stats_store_read_entries())
	{
		const StoreEntry *entry = lfirst(cell);
		StoredView *stored = palloc0(sizeof(StoredView));

		stored->view = entry->relid;
		for (Size i = 0; i < entry->size / sizeof(Oid); i++)
			stored->tables = lappend_oid(stored->tables, ((const Oid *) entry->data)[i]);
		views = lappend(views, stored);
	}
	return views;
}

static PieceLabel
label_for(Oid view)
{
	return (PieceLabel){
	    .relid = view, .row_type = get_rel_type_id(view), .kind = PIECE_VIEW_CERTIFICATE};
}

ViewCertificate *
view_store_certificate(Oid view)
{
	PieceLabel label = label_for(view);
	Piece *piece = stats_store_fetch(&label);

	if (piece == NULL || piece->size < size_for(0))
		return NULL;

	ViewCertificate *certificate = memcpy(palloc(piece->size), piece->data, piece->size);
	bool is_sound = certificate->version == CERTIFICATE_VERSION && certificate->nleaves >= 0 &&
	                piece->size == size_for(certificate->nleaves);

	pfree(piece);
	return is_sound ? certificate : NULL;
}

static void
add_entry(Oid view, const Definition *definition)
{
	Oid tables[MOST_VIEW_TABLES];

	/* Plans that were made without the view get another chance to use it. */
	for (int i = 0; i < definition->ntables; i++)
	{
		tables[i] = definition->tables[i].relid;
		CacheInvalidateRelcacheByRelid(tables[i]);
	}
	stats_store_add_entry(&(StoreEntry){view, definition->ntables * sizeof(Oid), tables});
}

void
view_store_write(Oid view, const Definition *definition, const ViewCertificate *certificate)
{
	PieceLabel label = label_for(view);

	stats_store_delete_entry(view);
	stats_store_delete(view, PIECE_VIEW_CERTIFICATE, WHOLE_TABLE);
	if (definition != NULL)
		add_entry(view, definition);
	if (certificate != NULL)
		stats_store_write(&label, &(StringInfoData){.data = (char *) certificate,
		                                            .len = (int) size_for(certificate->nleaves)});
	CacheInvalidateRelcacheByRelid(view_store_signal());
	stats_store_publish(view);
}
