/* What was true when a materialized view was last filled, and how it is stored. */
#ifndef CBO_MATVIEW_VIEW_CERTIFICATE_H
#define CBO_MATVIEW_VIEW_CERTIFICATE_H

#include "datatype/timestamp.h"

#include "certificate/witness.h"
#include "matview/definition.h"

/* For each of a view's tables, the tables whose rows found a partner in it that many times. */
typedef struct JoinFacts
{
	TableSet at_most_once[MOST_VIEW_TABLES];
	TableSet at_least_once[MOST_VIEW_TABLES];
} JoinFacts;

/* One of the view's tables, or a partition or child of it. */
typedef struct CertifiedLeaf
{
	Oid relid;
	int32 position;
	uint64 layout;
	Witness witness;
} CertifiedLeaf;

/* Says that the view's witnessed rows are its query's result on the leaves' witnessed rows. */
typedef struct ViewCertificate
{
	int32 version;
	int32 nleaves;
	TimestampTz as_of;
	uint64 definition_hash;
	uint64 functions_hash;
	uint64 settings_hash;
	Witness view;
	JoinFacts joins;
	CertifiedLeaf leaves[FLEXIBLE_ARRAY_MEMBER]; /* by position, and then by OID */
} ViewCertificate;

/* A view whose offer pg_cbo has seen, with or without a certificate. */
typedef struct StoredView
{
	Oid view;
	List *tables; /* OIDs */
} StoredView;

extern ViewCertificate *view_certificate_create(int nleaves);

extern bool view_certificates_are_equal(const ViewCertificate *a, const ViewCertificate *b);

/* The relations that hold a table's rows for the active snapshot, by OID. */
extern List *view_table_leaves(const ViewTable *table, LOCKMODE lock);

/*
 * A hash of where a leaf keeps the columns that the view reads. While it is detached, they can be
 * renamed or replaced without a change to its rows.
 */
extern uint64 view_leaf_layout(const ViewTable *table, Relation leaf);

/* The relation whose invalidation tells of a change to the list, or InvalidOid if there is none. */
extern Oid view_store_signal(void);

/* A list of StoredView. */
extern List *view_store_list(void);

/* The latest, or NULL. */
extern ViewCertificate *view_store_certificate(Oid view);

/*
 * Lists a view, or removes it if there is no definition. The certificate may be NULL. The
 * caller holds at least SHARE UPDATE EXCLUSIVE on the view.
 */
extern void view_store_write(Oid view, const Definition *definition,
                             const ViewCertificate *certificate);

#endif
