/* cbo.set_auto_analyze, and the table cbo.auto_analyze_choices, which dumps include. */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/partition.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"

#include "compat.h"
#include "stats/access.h"
#include "stats/store.h"
#include "stats/tables.h"
#include "updater/choices.h"
#include "unpublished.h"

enum ChoiceColumn
{
	CHOICE_RELATION = 1,
	CHOICE_ENABLED,
	CHOICE_COLUMNS = CHOICE_ENABLED
};

PG_FUNCTION_INFO_V1(cbo_set_auto_analyze);
PG_FUNCTION_INFO_V1(cbo_table_name_in);

static Oid
extension_relation(const char *name)
{
	return get_relname_relid(name, get_rel_namespace(stats_store_oid()));
}

static SysScanDesc
scan_choices(Relation choices, Oid relid)
{
	ScanKeyData key;

	ScanKeyInit(&key, CHOICE_RELATION, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(relid));
	return systable_beginscan(choices, extension_relation("auto_analyze_choices_relation_idx"),
	                          true, NULL, 1, &key);
}

/* Returns whether a choice was made for this very table. */
static bool
read_choice(Relation choices, Oid relid, bool *enabled)
{
	SysScanDesc scan = scan_choices(choices, relid);
	HeapTuple tuple = systable_getnext(scan);
	bool is_null = true;

	if (tuple != NULL)
		*enabled =
		    DatumGetBool(heap_getattr(tuple, CHOICE_ENABLED, RelationGetDescr(choices), &is_null));
	systable_endscan(scan);
	return !is_null;
}

bool
choices_allow(Oid relid)
{
	Relation choices = try_table_open(extension_relation("auto_analyze_choices"), AccessShareLock);
	bool enabled = true;
	ListCell *cell;

	if (choices == NULL)
		return false;
	if (!read_choice(choices, relid, &enabled) && get_rel_relispartition(relid))
		foreach (cell, get_partition_ancestors(relid))
			if (read_choice(choices, lfirst_oid(cell), &enabled))
				break;
	table_close(choices, AccessShareLock);
	return enabled;
}

static void
write_choice(Oid relid, NullableDatum enabled)
{
	Relation choices = table_open(extension_relation("auto_analyze_choices"), RowExclusiveLock);
	SysScanDesc scan = scan_choices(choices, relid);
	Datum values[CHOICE_COLUMNS] = {ObjectIdGetDatum(relid), enabled.value};
	bool nulls[CHOICE_COLUMNS] = {false};
	HeapTuple tuple;

	while ((tuple = systable_getnext(scan)) != NULL)
		CatalogTupleDelete(choices, &tuple->t_self);
	systable_endscan(scan);
	if (!enabled.isnull)
		insert_unpublished(choices, heap_form_tuple(RelationGetDescr(choices), values, nulls));
	table_close(choices, NoLock);
	CommandCounterIncrement();
}

static void
require_own_table(Oid relid)
{
	stats_require_table(relid);
	if (!compat_owns_table(relid))
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_TABLE, get_rel_name(relid));
	if (get_rel_persistence(relid) == RELPERSISTENCE_TEMP || stats_is_internal(relid))
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
		                errmsg("the updater never gathers \"%s\"", get_rel_name(relid)),
		                errdetail("It leaves temporary and system tables alone.")));
}

Datum
cbo_set_auto_analyze(PG_FUNCTION_ARGS)
{
	PreventCommandDuringRecovery("cbo.set_auto_analyze()");
	PreventCommandIfReadOnly("cbo.set_auto_analyze()");
	PreventCommandIfParallelMode("cbo.set_auto_analyze()");
	if (PG_ARGISNULL(0))
		ereport(ERROR, (errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
		                errmsg("argument \"%s\" must not be null", "rel")));

	/* Only an owner may take the lock, and the table may be gone once it is granted. */
	require_own_table(PG_GETARG_OID(0));
	LockRelationOid(PG_GETARG_OID(0), ShareUpdateExclusiveLock);
	require_own_table(PG_GETARG_OID(0));
	write_choice(PG_GETARG_OID(0), fcinfo->args[1]);
	PG_RETURN_VOID();
}

/* As regclass, but an unknown table is 0: a dump that leaves a table out must still restore. */
Datum
cbo_table_name_in(PG_FUNCTION_ARGS)
{
	LOCAL_FCINFO(lookup, 1);

	InitFunctionCallInfoData(*lookup, NULL, 1, InvalidOid, NULL, NULL);
	lookup->args[0] = (NullableDatum){CStringGetTextDatum(PG_GETARG_CSTRING(0)), false};

	Datum relid = to_regclass(lookup);

	PG_RETURN_OID(lookup->isnull ? InvalidOid : DatumGetObjectId(relid));
}
