/*
 * Loads and saves certificates. One is saved in parts, the zones and each column, which have the
 * same form in shared memory as in cbo.stored_stats: a header, a record for each zone, and then the
 * bounds that are passed by reference.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "storage/bufmgr.h"
#include "utils/datum.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "certificate/certificate.h"
#include "certificate/shared_cache.h"
#include "compat.h"
#include "stats/store.h"

/*
 * Zones are as short as these limits allow. Every query handles each zone's record, in some 10 ns,
 * and may do so for thousands of partitions.
 */
#define MAX_TABLE_ZONES (MAX_ZONES / TOLERATED_GROWTH)
#define MAX_PARTITION_ZONES 256

/* A table starts afresh with longer zones once it has this many times too many. */
#define TOLERATED_GROWTH 4

/* Stands for the zones themselves where a column's number is expected. */
#define ZONES_PART (-1)

/* Has no padding. */
typedef struct PartSubject
{
	uint64 cluster; /* LSNs and xids mean nothing in another */
	uint64 meaning;
	Oid tablespace;
	Oid filenode;
} PartSubject;

typedef struct PartHeader
{
	PartSubject subject;
	BlockNumber zone_blocks;
	int32 nzones;
} PartHeader;

bool
table_has_zones(Relation table)
{
	return table->rd_tableam == GetHeapamTableAmRoutine() && !RELATION_IS_OTHER_TEMP(table) &&
	       !compat_snapshots_can_expire();
}

/*
 * Catalogs change in place. The transaction that created a file may skip WAL for it, truncate it in
 * place, or add frozen rows to an all-visible page.
 */
bool
table_is_certifiable(Relation table)
{
	return table_has_zones(table) && RelationIsPermanent(table) &&
	       RelationGetRelid(table) >= FirstNormalObjectId && !compat_file_is_new(table);
}

static CacheKey
key_of(const Certificate *certificate, int part)
{
	return (CacheKey){RelationGetRelid(certificate->table),
	                  part == ZONES_PART ? 0 : certificate->columns[part].meaning};
}

static AttrNumber
attnum_of(const Certificate *certificate, int part)
{
	return (AttrNumber) (part == ZONES_PART ? WHOLE_TABLE : certificate->columns[part].attnum);
}

static PartSubject
subject_of(const Certificate *certificate, int part)
{
	Form_pg_class class = certificate->table->rd_rel;

	return (PartSubject){GetSystemIdentifier(), key_of(certificate, part).meaning,
	                     class->reltablespace, class->relfilenode};
}

static bool
describes(const Certificate *certificate, int part, const void *bytes, Size size)
{
	PartSubject subject = subject_of(certificate, part);

	return size >= sizeof(PartHeader) && memcmp(bytes, &subject, sizeof(subject)) == 0;
}

static Piece *
stored_part(const Certificate *certificate, int part)
{
	List *pieces = stats_store_read(RelationGetRelid(certificate->table), PIECE_CERTIFICATE,
	                                attnum_of(certificate, part));

	return pieces != NIL ? linitial(pieces) : NULL;
}

static void
set_moments(PartHeader *header, Moment moment)
{
	Zone *zones = (Zone *) (header + 1);

	for (int i = 0; i < header->nzones; i++)
		zones[i].seen_at = moment;
}

/*
 * A standby can see commits in another order than its primary did, so a stored moment would be of
 * no use. But a snapshot that sees the stored part sees all that had finished when it was made, and
 * for a table that is no catalog, GetCatalogSnapshot() takes a new one.
 */
static PartHeader *
read_stored_part(const Certificate *certificate, int part, Size *size)
{
	Piece *piece = stored_part(certificate, part);
	bool is_usable = piece != NULL && describes(certificate, part, piece->data, piece->size);

	*size = is_usable ? piece->size : sizeof(PartHeader);

	PartHeader *header = palloc(*size);

	if (is_usable)
		memcpy(header, piece->data, *size);
	else
		*header = (PartHeader){.subject = subject_of(certificate, part)};
	if (is_usable && part == ZONES_PART)
		set_moments(header, moment_of(GetCatalogSnapshot(RelationGetRelid(certificate->table))));
	return header;
}

/* NULL if there is none. That too is shared, so that the store is asked once. */
static PartHeader *
load_part(const Certificate *certificate, int part)
{
	if (!certificate->can_be_kept)
		return NULL;

	Size size;
	PartHeader *header = (PartHeader *) shared_cache_get(key_of(certificate, part), &size);

	if (header == NULL || !describes(certificate, part, header, size))
	{
		header = read_stored_part(certificate, part, &size);
		if (certificate->is_for_query)
			shared_cache_put(key_of(certificate, part), (char *) header, size);
	}
	return header->nzones > 0 ? header : NULL;
}

/* A part's records, with empty ones for the zones that the table has gained. */
static void *
fitted_records(PartHeader *header, int nzones, Size record_size)
{
	if (header != NULL && header->nzones >= nzones)
		return header + 1;

	void *records = palloc0(nzones * record_size);

	if (header != NULL)
		memcpy(records, header + 1, header->nzones * record_size);
	return records;
}

static void
fit_zones(Certificate *certificate, PartHeader *header)
{
	uint64 most =
	    certificate->table->rd_rel->relispartition ? MAX_PARTITION_ZONES : MAX_TABLE_ZONES;
	BlockNumber nblocks = certificate->nblocks;

	if (header != NULL && nblocks > header->zone_blocks * most * TOLERATED_GROWTH)
		header = NULL;
	certificate->zone_blocks = header != NULL ? header->zone_blocks : MIN_ZONE_BLOCKS;
	while (header == NULL && nblocks > certificate->zone_blocks * most)
		certificate->zone_blocks *= 2;
	certificate->nzones = nblocks == 0 ? 0 : (int) ((nblocks - 1) / certificate->zone_blocks + 1);
	certificate->zones = fitted_records(header, certificate->nzones, sizeof(Zone));
}

static ZoneValues *
load_values(const Certificate *certificate, int column)
{
	PartHeader *header = load_part(certificate, column);
	ZoneValues *values = fitted_records(header, certificate->nzones, sizeof(ZoneValues));

	for (int i = 0; !certificate->columns[column].by_value && i < certificate->nzones; i++)
	{
		for (Bound bound = 0; bound < NBOUNDS; bound++)
		{
			if (values[i].has_bound[bound])
				values[i].bounds[bound] =
				    PointerGetDatum((char *) header + values[i].bounds[bound]);
		}
	}
	return values;
}

Certificate *
certificate_load(Relation table, CertifiedColumn *columns, int ncolumns, bool is_for_query)
{
	Certificate *certificate = palloc(sizeof(Certificate));

	*certificate = (Certificate){.table = table,
	                             .can_be_kept = table_is_certifiable(table),
	                             .is_for_query = is_for_query,
	                             .nblocks = RelationGetNumberOfBlocks(table),
	                             .ncolumns = ncolumns,
	                             .columns = columns,
	                             .values = palloc(ncolumns * sizeof(ZoneValues *))};
	fit_zones(certificate, load_part(certificate, ZONES_PART));
	for (int i = 0; i < ncolumns; i++)
		certificate->values[i] = load_values(certificate, i);
	return certificate;
}

Certificate *
certificate_load_stored(Relation table)
{
	Certificate *certificate = palloc(sizeof(Certificate));
	Size size;

	*certificate = (Certificate){.table = table, .nblocks = RelationGetNumberOfBlocks(table)};

	PartHeader *header = read_stored_part(certificate, ZONES_PART, &size);

	fit_zones(certificate, header->nzones > 0 ? header : NULL);
	return certificate;
}

BlockRange
certificate_zone_blocks(const Certificate *certificate, int zone)
{
	BlockNumber first = zone * certificate->zone_blocks;

	return (BlockRange){first, first + Min(certificate->nblocks - first, certificate->zone_blocks)};
}

/* Returns the bound's offset in the part. */
static Datum
append_bound(StringInfo part, const CertifiedColumn *column, Datum bound)
{
	while (part->len % MAXIMUM_ALIGNOF != 0)
		appendStringInfoChar(part, '\0');

	Datum offset = part->len;

	appendBinaryStringInfo(part, DatumGetPointer(bound),
	                       (int) datumGetSize(bound, false, column->length));
	return offset;
}

static void
append_values(StringInfo part, const CertifiedColumn *column, const ZoneValues *values, int nzones)
{
	appendBinaryStringInfo(part, (const char *) values, (int) (nzones * sizeof(ZoneValues)));
	for (int i = 0; !column->by_value && i < nzones; i++)
	{
		for (Bound bound = 0; bound < NBOUNDS; bound++)
		{
			Datum offset = values[i].has_bound[bound]
			                   ? append_bound(part, column, values[i].bounds[bound])
			                   : 0;

			((ZoneValues *) (part->data + sizeof(PartHeader)))[i].bounds[bound] = offset;
		}
	}
}

static StringInfoData
encode_part(const Certificate *certificate, int part)
{
	int nzones = certificate->nzones;
	PartHeader header = {subject_of(certificate, part), certificate->zone_blocks, nzones};
	StringInfoData bytes;

	initStringInfo(&bytes);
	appendBinaryStringInfo(&bytes, (char *) &header, sizeof(header));
	if (part == ZONES_PART)
		appendBinaryStringInfo(&bytes, (char *) certificate->zones, (int) (nzones * sizeof(Zone)));
	else
		append_values(&bytes, &certificate->columns[part], certificate->values[part], nzones);
	return bytes;
}

void
certificate_share(const Certificate *certificate)
{
	/* A worker is not told which files its transaction has created. */
	if (!certificate->can_be_kept || IsParallelWorker())
		return;
	for (int part = ZONES_PART; part < certificate->ncolumns; part++)
	{
		if (part != ZONES_PART && !certificate->is_for_query &&
		    !shared_cache_has(key_of(certificate, part)))
			continue;

		StringInfoData bytes = encode_part(certificate, part);

		shared_cache_put(key_of(certificate, part), bytes.data, bytes.len);
		pfree(bytes.data);
	}
}

static void
store_part(const Certificate *certificate, int part)
{
	StringInfoData bytes = encode_part(certificate, part);
	Piece *old = stored_part(certificate, part);
	PieceLabel label = {.relid = RelationGetRelid(certificate->table),
	                    .row_type = certificate->table->rd_rel->reltype,
	                    .attnum = attnum_of(certificate, part),
	                    .kind = PIECE_CERTIFICATE};

	if (part == ZONES_PART)
		set_moments((PartHeader *) bytes.data, (Moment){0});
	if (old == NULL || old->size != (Size) bytes.len ||
	    memcmp(old->data, bytes.data, old->size) != 0)
	{
		stats_store_delete(label.relid, PIECE_CERTIFICATE, label.attnum);
		stats_store_write(&label, &bytes);
	}
	pfree(bytes.data);
	if (old != NULL)
		pfree(old);
}

void
certificate_store(const Certificate *certificate)
{
	Assert(certificate->can_be_kept);
	for (int part = ZONES_PART; part < certificate->ncolumns; part++)
		store_part(certificate, part);
	CommandCounterIncrement();
}
