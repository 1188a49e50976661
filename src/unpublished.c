/* See unpublished.h. The SQL functions serve the extension's script, and are closed to PUBLIC. */
#include "postgres.h"

#include "access/genam.h"
#include "access/heapam.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "compat.h"
#include "unpublished.h"

PG_FUNCTION_INFO_V1(cbo_insert_unpublished);
PG_FUNCTION_INFO_V1(cbo_delete_unpublished);

void
insert_unpublished(Relation table, HeapTuple tuple)
{
	TupleTableSlot *slot = MakeSingleTupleTableSlot(RelationGetDescr(table), &TTSOpsHeapTuple);
	ListCell *cell;

	heap_insert(table, tuple, GetCurrentCommandId(true), HEAP_INSERT_NO_LOGICAL, NULL);
	ExecStoreHeapTuple(tuple, slot, false);
	foreach (cell, RelationGetIndexList(table))
	{
		Relation index = index_open(lfirst_oid(cell), RowExclusiveLock);
		IndexInfo *info = BuildIndexInfo(index);
		Datum values[INDEX_MAX_KEYS];
		bool nulls[INDEX_MAX_KEYS];

		if (info->ii_Expressions != NIL || info->ii_Predicate != NIL)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			        errmsg("pg_cbo cannot maintain index \"%s\"", RelationGetRelationName(index)),
			        errhint("Drop the index."));
		FormIndexDatum(info, slot, NULL, values, nulls);
		index_insert(index, values, nulls, &tuple->t_self, table,
		             info->ii_Unique ? UNIQUE_CHECK_YES : UNIQUE_CHECK_NO, false, info);
		index_close(index, RowExclusiveLock);
	}
	ExecDropSingleTupleTableSlot(slot);
}

static Relation
open_own_table(FunctionCallInfo fcinfo, Oid relid)
{
	if (get_rel_relkind(relid) != RELKIND_RELATION || !compat_owns_table(relid) ||
	    get_rel_namespace(relid) != get_func_namespace(fcinfo->flinfo->fn_oid))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
		        errmsg("only the owner of pg_cbo's own tables can write them this way"));
	return table_open(relid, RowExclusiveLock);
}

/* No trigger fires, so the sessions that cache the table are told here. */
static void
close_own_table(Relation table)
{
	CacheInvalidateRelcache(table);
	table_close(table, NoLock);
}

/* The row's type names the table. */
Datum
cbo_insert_unpublished(PG_FUNCTION_ARGS)
{
	HeapTupleHeader row = PG_GETARG_HEAPTUPLEHEADER(0);
	Relation table = open_own_table(fcinfo, get_typ_typrelid(HeapTupleHeaderGetTypeId(row)));
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(row), .t_data = row};

	insert_unpublished(table, heap_copytuple(&tuple));
	close_own_table(table);
	PG_RETURN_VOID();
}

Datum
cbo_delete_unpublished(PG_FUNCTION_ARGS)
{
	Relation table = open_own_table(fcinfo, PG_GETARG_OID(0));
	Datum *places;
	int count;

	deconstruct_array(PG_GETARG_ARRAYTYPE_P(1), TIDOID, sizeof(ItemPointerData), false,
	                  TYPALIGN_SHORT, &places, NULL, &count);
	for (int i = 0; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		simple_heap_delete(table, (ItemPointer) DatumGetPointer(places[i]));
	}
	close_own_table(table);
	PG_RETURN_VOID();
}
