/* Certifies a table with all its gathered columns, and stores the result. */
#include "postgres.h"

#include "access/relation.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "certificate/census.h"
#include "certificate/refresh.h"
#include "compat.h"
#include "settings.h"
#include "stats/stats.h"
#include "stats/store.h"

/* A refresh also reads the zones that keep changing, so it waits until this share would gain. */
#define WORTHWHILE_SHARE 0.1

static bool
has_outdated_map_stamps(Relation table)
{
	const Certificate *stored = certificate_load_stored(table);
	const uint64 *stamps = zone_map_stamps(table, stored->nblocks, stored->zone_blocks);
	int outdated = 0;

	for (int i = 0; i < stored->nzones; i++)
		outdated += stamps[i] != NO_STAMP && stamps[i] != stored->zones[i].map_stamp;
	return outdated > stored->nzones * WORTHWHILE_SHARE;
}

bool
certificate_wants_refresh(Oid relid)
{
	if (!ConditionalLockRelationOid(relid, AccessShareLock))
		return false;

	MemoryContext context =
	    AllocSetContextCreate(CurrentMemoryContext, "pg_cbo certificate", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Relation table = try_relation_open(relid, NoLock);
	bool is_wanted = table != NULL && table_is_certifiable(table) &&
	                 stats_store_read(relid, PIECE_SUMMARY, WHOLE_TABLE) != NIL &&
	                 has_outdated_map_stamps(table);

	if (table != NULL)
		relation_close(table, NoLock);
	UnlockRelationOid(relid, AccessShareLock);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return is_wanted;
}

/* Whether the table has statistics, and the columns that have them and are still allowed to. */
static bool
find_gathered_columns(Relation table, List **attnums)
{
	Oid relid = RelationGetRelid(table);
	bool is_gathered = false;
	ListCell *cell;

	foreach (cell, stats_store_read(relid, PIECE_SUMMARY, ANY_ATTRIBUTE))
	{
		AttrNumber attnum = ((Piece *) lfirst(cell))->label.attnum;

		if (attnum == WHOLE_TABLE)
			is_gathered = true;
		else if (attnum <= RelationGetNumberOfAttributes(table) &&
		         !TupleDescAttr(RelationGetDescr(table), attnum - 1)->attisdropped &&
		         !stats_column_excluded(relid, attnum))
			*attnums = lappend_int(*attnums, attnum);
	}
	return is_gathered;
}

/* As many as fit in maintenance_work_mem, with every bound at its widest. */
static int
columns_per_pass(Relation table)
{
	double nzones = Min(RelationGetNumberOfBlocks(table) / MIN_ZONE_BLOCKS + 1, MAX_ZONES);
	double column_bytes = nzones * (sizeof(ZoneValues) + (Size) NBOUNDS * MAX_BOUND_BYTES);

	return (int) Max(1, Min(maintenance_work_mem * 1024.0 / column_bytes, MaxAttrNumber));
}

static void
init_column(CertifiedColumn *column, Relation table, AttrNumber attnum)
{
	Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(table), attnum - 1);
	Oid ordered_as = bound_input_type(attribute->atttypid);

	certified_column_init(column, table, attnum, ordered_as, attribute->attcollation);
	for (Bound bound = 0; OidIsValid(ordered_as) && bound < NBOUNDS; bound++)
		certified_column_want(column, bound);
}

static void
certify_columns(Relation table, const List *attnums, int first, int ncolumns, void (*pause)(void))
{
	CertifiedColumn *columns = palloc(ncolumns * sizeof(CertifiedColumn));
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	Census *census = census_create(snapshot, ncolumns, CENSUS_FOR_STORING);

	for (int i = 0; i < ncolumns; i++)
		init_column(&columns[i], table, (AttrNumber) list_nth_int(attnums, first + i));
	census->reader.pause = pause;

	const CensusTable *counted = census_add_table(census, table, columns);

	if (cbo_full_scan_limit == 0 || census->pages_in_doubt <= cbo_full_scan_limit)
		census_complete(census);
	UnregisterSnapshot(snapshot);
	certificate_store(counted->certificate);
}

void
certificate_refresh(Relation table, void (*pause)(void))
{
	List *attnums = NIL;

	if (!table_is_certifiable(table) || !RelationIsPopulated(table) ||
	    !find_gathered_columns(table, &attnums))
		return;

	MemoryContext context =
	    AllocSetContextCreate(CurrentMemoryContext, "pg_cbo certificate", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	int batch = columns_per_pass(table);

	for (int done = 0; done == 0 || done < list_length(attnums); done += batch)
	{
		certify_columns(table, attnums, done, Min(batch, list_length(attnums) - done), pause);
		MemoryContextReset(context);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}
