/* cbo.set_auto_analyze, which leaves a mark in the table's comment. */
#include "postgres.h"

#include "catalog/partition.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"

#include "compat.h"
#include "marks.h"
#include "stats/access.h"
#include "stats/tables.h"
#include "updater/choices.h"

#define CHOICE_MARK "auto_analyze"

PG_FUNCTION_INFO_V1(cbo_set_auto_analyze);
PG_FUNCTION_INFO_V1(cbo_auto_analyze_choice);

static const char *
terms_for(bool enabled)
{
	return enabled ? "on" : "off";
}

/* Returns whether a choice was made for this very table. */
static bool
read_choice(Oid relid, bool *enabled)
{
	const char *terms = mark_read(RelationRelationId, relid, CHOICE_MARK, NULL);

	if (terms != NULL)
		*enabled = strcmp(terms, terms_for(true)) == 0;
	return terms != NULL;
}

bool
choices_allow(Oid relid)
{
	bool enabled = true;
	ListCell *cell;

	if (!read_choice(relid, &enabled) && get_rel_relispartition(relid))
		foreach (cell, get_partition_ancestors(relid))
			if (read_choice(lfirst_oid(cell), &enabled))
				break;
	return enabled;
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
	mark_write(RelationRelationId, PG_GETARG_OID(0), CHOICE_MARK,
	           PG_ARGISNULL(1) ? NULL : terms_for(PG_GETARG_BOOL(1)));
	PG_RETURN_VOID();
}

Datum
cbo_auto_analyze_choice(PG_FUNCTION_ARGS)
{
	bool enabled;

	if (!read_choice(PG_GETARG_OID(0), &enabled))
		PG_RETURN_NULL();
	PG_RETURN_BOOL(enabled);
}
