/*
 * The store, cbo.stored_stats, which holds statistics as separately loadable pieces.
 *
 * Whoever writes a table's pieces holds SHARE UPDATE EXCLUSIVE on that table, and has called
 * stats_store_wait(). Readers take no such lock, and see what was last committed.
 */
#ifndef CBO_STATS_STORE_H
#define CBO_STATS_STORE_H

#include "access/attnum.h"
#include "datatype/timestamp.h"
#include "lib/stringinfo.h"
#include "nodes/pg_list.h"
#include "utils/snapshot.h"

/* These numbers are stored. */
typedef enum PieceKind
{
	PIECE_ANY = 0,
	PIECE_SUMMARY = 1, /* of a column, or of the table */
	PIECE_DISTRIBUTION = 2,
	PIECE_HLL = 3,
	PIECE_SAMPLE = 4,
	PIECE_SPARSE_SAMPLE = 5,
	PIECE_REQUEST = 6,
	PIECE_CERTIFICATE = 7,
	PIECE_VIEW_CERTIFICATE = 8,
	PIECE_ENTRY = 9,
	PIECE_MEMBERS = 20, /* of a roll-up */
	PIECE_MEMBER_OIDS = 21
} PieceKind;

#define WHOLE_TABLE 0 /* the attribute number of a table's own summary */
#define ANY_ATTRIBUTE (-1)

/* What a piece describes. Has no padding, and is compared as bytes. */
typedef struct PieceLabel
{
	TimestampTz gathered_at; /* tells one gather's pieces from another's */
	Oid relid;
	Oid row_type; /* tells the table from an earlier one with the same OID */
	Oid type;
	int32 typmod; /* see typmod_with_composites() */
	Oid collation;
	int16 attnum;
	int16 kind;
} PieceLabel;

typedef struct Piece
{
	PieceLabel label;
	Size size;
	char data[FLEXIBLE_ARRAY_MEMBER];
} Piece;

/* The OID of cbo.stored_stats, or InvalidOid where the extension is not created. */
extern Oid stats_store_oid(void);

/* The OID of another of the extension's relations, or InvalidOid. */
extern Oid stats_store_neighbor(const char *name);

/* Tells the store of a relcache invalidation. Returns whether it may have concerned the store. */
extern bool stats_store_invalidate(Oid relid);

/* A list of Piece. Leaves out those of other versions and, with a warning, the damaged. */
extern List *stats_store_read(Oid relid, PieceKind kind, int attnum);

/* The piece that has exactly this label, or NULL. */
extern Piece *stats_store_fetch(const PieceLabel *label);

/* Waits for any transaction that changed the table's pieces and then gave up the table's lock. */
extern void stats_store_wait(Oid relid);

/* Is there such a transaction? */
extern bool stats_store_is_busy(Oid relid);

extern void stats_store_write(const PieceLabel *label, const StringInfoData *body);

/* PIECE_ANY spares what no gather makes: requests, and a view's certificate. */
extern void stats_store_delete(Oid relid, PieceKind kind, int attnum);

/*
 * Requests are small records that any number of transactions may add at once, with no lock on the
 * table. Reading returns a list of copies; one that is damaged reads as zeros. Taking deletes them.
 * A transaction numbers its requests for each table from 0.
 */
#define LAST_REQUEST_SERIAL (PG_INT16_MAX - 1)

extern void stats_store_add_request(Oid relid, int serial, const void *request, Size size);
extern bool stats_store_has_requests(Oid relid);
extern List *stats_store_read_requests(Oid relid, Size size);
extern List *stats_store_take_requests(Oid relid, Size size, Snapshot snapshot);

/*
 * Entries are small records, one to a relation, that can all be read without a look at any piece.
 * They have no checksum. The offered views have them.
 */
typedef struct StoreEntry
{
	Oid relid;
	Size size;
	void *data;
} StoreEntry;

extern void stats_store_add_entry(const StoreEntry *entry);
extern void stats_store_delete_entry(Oid relid);
extern List *stats_store_read_entries(void);

/* The OIDs of the tables that have statistics, and of some that no longer exist. */
extern List *stats_store_tables(void);

/* Deletes all that is stored of tables that no longer exist. */
extern void stats_store_sweep(void);

/* Makes this transaction's changes visible: to itself at once, to others when it commits. */
extern void stats_store_publish(Oid relid);

#endif
