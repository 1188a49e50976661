/*
 * What is known of a table's zones, and of some of its columns in them.
 *
 * Each zone's record is a fact with its own proof, so any mixture of old and new ones is sound.
 * Sessions may therefore overwrite each other's, and a rollback undoes nothing.
 */
#ifndef CBO_CERTIFICATE_CERTIFICATE_H
#define CBO_CERTIFICATE_CERTIFICATE_H

#include "certificate/zone.h"

/* A wider bound is not kept, and its zone is read whenever it is wanted. */
#define MAX_BOUND_BYTES 256

/* No table has more. */
#define MAX_ZONES 8192

typedef struct Certificate
{
	Relation table;
	bool can_be_kept; /* if not, it starts empty and is never saved */
	bool is_for_query;
	BlockNumber nblocks;
	BlockNumber zone_blocks;
	int nzones;
	Zone *zones;
	int ncolumns;
	CertifiedColumn *columns;
	ZoneValues **values; /* by column and zone */
} Certificate;

/* Can the rows be read zone by zone? */
extern bool table_has_zones(Relation table);

/* Will every change to the rows move a stamp? */
extern bool table_is_certifiable(Relation table);

/*
 * From shared memory, or else as stored, and fitted to the table's present size. Call it after the
 * snapshot is taken, so that it covers every block in which that sees a row. Only the columns of
 * queries take up shared memory.
 */
extern Certificate *certificate_load(Relation table, CertifiedColumn *columns, int ncolumns,
                                     bool is_for_query);

/* Only the zones, and as stored whatever shared memory holds. */
extern Certificate *certificate_load_stored(Relation table);

extern BlockRange certificate_zone_blocks(const Certificate *certificate, int zone);

extern void certificate_share(const Certificate *certificate);

/* Writes the parts that differ from the stored ones. See refresh.h for the locks. */
extern void certificate_store(const Certificate *certificate);

#endif
