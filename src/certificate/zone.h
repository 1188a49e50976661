/*
 * A zone is a run of a heap's blocks. What a snapshot saw in it stays true for as long as the
 * zone's stamps stay the same: the record holds for another snapshot if both judge the rows alike,
 * and the pages have the same rows.
 *
 * Both judge alike if every transaction that inserted or deleted a row there, also as the updater
 * in a multixact, had finished for both. A commit changes no page, so a zone that an unfinished
 * transaction has written to gets no stamps. zone_is_settled_for() tests the reader's side.
 *
 * The rows are the same on the first of these that holds:
 *
 * 1. All the zone's bits in the visibility map are set, and the map page's LSN is what it was. A
 *    write clears a bit before it commits, and setting one moves the LSN, in replay too. This
 *    trusts the map as far as an index-only scan does. One map page covers 256 MB, and in some
 *    releases clearing a bit moves its LSN too; the other zones under it then take the next test.
 * 2. The hash of the pages' LSNs is what it was. An LSN of 0, as unlogged tables and loads under
 *    wal_level = minimal leave it, is no evidence for a page with rows.
 * 3. A scan gives the same fingerprint. A column's count and bounds are filed under that, and so
 *    outlast vacuum and freezing.
 *
 * Stamps cover the zone's length, since vacuum can shorten a table and leave the map's LSN. The
 * hashes have 64 bits. A crash empties shared memory, and a stored record lies in the WAL after all
 * that it describes, so neither survives the loss of a change that it has seen.
 */
#ifndef CBO_CERTIFICATE_ZONE_H
#define CBO_CERTIFICATE_ZONE_H

#include "executor/tuptable.h"
#include "storage/buf.h"
#include "utils/snapshot.h"

#include "certificate/column.h"

/* One word of the visibility map. Every zone's length and start are multiples of it. */
#define MIN_ZONE_BLOCKS 32

#define NO_STAMP 0

/* When a snapshot was taken. Comparable only within one run of one server. */
typedef struct Moment
{
	uint64 xmax;    /* with its epoch */
	uint64 running; /* a hash of the transactions below xmax that had not finished */
} Moment;

/* All zeroes stands for a zone of which nothing is known. */
typedef struct Zone
{
	int64 rows;
	uint64 fingerprint; /* the sum of the rows' hashes */
	uint64 map_stamp;   /* the visibility map's LSN, if all the zone's pages were all-visible */
	uint64 page_stamp;  /* a hash of the pages' LSNs */
	uint64 newest_xid;  /* of those that decide what is visible in it, with its epoch */
	Moment seen_at;     /* by when all of those had finished */
} Zone;

/* A column in the rows that have this fingerprint, whichever zone and snapshot show them. */
typedef struct ZoneValues
{
	uint64 fingerprint;
	int64 count; /* of the values that are not null */
	Datum bounds[NBOUNDS];
	bool has_bound[NBOUNDS];
} ZoneValues;

typedef struct BlockRange
{
	BlockNumber first;
	BlockNumber end;
} BlockRange;

/* A snapshot's view of zones. */
typedef struct ZoneReader
{
	Snapshot snapshot;
	uint64 xmin; /* with its epoch */
	Moment moment;
	bool is_in_order;       /* if not, its moment says nothing of what other snapshots see */
	bool reports_conflicts; /* to serializable isolation */
	BufferAccessStrategy strategy;
	MemoryContext scratch;
	void (*pause)(void); /* called after each page; may be NULL */
} ZoneReader;

extern Moment moment_of(Snapshot snapshot);

/* The present transaction never is. */
extern bool is_finished_for(Snapshot snapshot, TransactionId xid);

extern void zone_reader_init(ZoneReader *reader, Snapshot snapshot);

/* Does the reader see as finished every transaction that decided the zone's rows? */
static inline bool
zone_is_settled_for(const ZoneReader *reader, const Zone *zone)
{
	if (zone->newest_xid < reader->xmin)
		return true;
	if (!reader->is_in_order)
		return false;
	return zone->seen_at.xmax < reader->moment.xmax ||
	       (zone->seen_at.xmax == reader->moment.xmax &&
	        zone->seen_at.running == reader->moment.running);
}

/*
 * The present map stamp of each zone. Take them after the snapshot and before reading any page:
 * only then does a later match prove that nothing changed since the pages were read.
 */
extern uint64 *zone_map_stamps(Relation table, BlockNumber nblocks, BlockNumber zone_blocks);

/* Do the pages still have the zone's stamp? If so, gives it the present map stamp. */
extern bool zone_check_pages(const ZoneReader *reader, Relation table, BlockRange blocks,
                             uint64 map_stamp, Zone *zone);

/*
 * Reads the zone's rows, and fills in values[] with bounds in the current memory context. The zone
 * gets no stamps if a transaction that the snapshot does not see as finished has written to it.
 */
extern Zone zone_scan(const ZoneReader *reader, Relation table, BlockRange blocks, uint64 map_stamp,
                      CertifiedColumn *columns, int ncolumns, ZoneValues *values);

/* Adds the values of later rows to those of earlier ones, whose bounds it owns and may free. */
extern void zone_values_add(const ZoneReader *reader, CertifiedColumn *column, ZoneValues *earlier,
                            const ZoneValues *later);

#endif
