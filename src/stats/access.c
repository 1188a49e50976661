/* Privileges, exclusions, and checks of what users name. */
#include "postgres.h"

#include "catalog/partition.h"
#include "catalog/pg_attribute.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"
#include "utils/syscache.h"

#include "compat.h"
#include "stats/access.h"
#include "stats/stats.h"

bool
stats_may_maintain(Oid relid)
{
	return compat_owns_table(relid) || compat_owns_database() || compat_granted_maintain(relid);
}

bool
stats_may_read_column(Oid relid, AttrNumber attnum)
{
	return (pg_class_aclcheck(relid, GetUserId(), ACL_SELECT) == ACLCHECK_OK ||
	        pg_attribute_aclcheck(relid, attnum, GetUserId(), ACL_SELECT) == ACLCHECK_OK) &&
	       check_enable_rls(relid, InvalidOid, true) != RLS_ENABLED;
}

void
stats_require_table(Oid relid)
{
	char kind = get_rel_relkind(relid);

	if (kind == '\0')
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_TABLE),
		                errmsg("relation with OID %u does not exist", relid)));
	if (kind != RELKIND_RELATION && kind != RELKIND_MATVIEW && kind != RELKIND_PARTITIONED_TABLE &&
	    kind != RELKIND_FOREIGN_TABLE)
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
		                errmsg("\"%s\" is not a table or materialized view", get_rel_name(relid)),
		                errdetail_relkind_not_supported(kind),
		                errhint("Name the table that stores the rows.")));
}

AttrNumber
stats_require_column(Oid relid, const char *name)
{
	AttrNumber attnum = get_attnum(relid, name);

	if (attnum == InvalidAttrNumber)
		ereport(
		    ERROR,
		    (errcode(ERRCODE_UNDEFINED_COLUMN),
		     errmsg("column \"%s\" of relation \"%s\" does not exist", name, get_rel_name(relid)),
		     errhint("Give the name as it is stored: in its own case, without quotes.")));
	if (attnum < 0)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		                errmsg("system column \"%s\" cannot have statistics", name)));
	return attnum;
}

/* Takes a row of pg_attribute from the system cache, or NULL, and releases it. */
static bool
has_zero_statistics_target(HeapTuple attribute)
{
	bool isnull;

	if (!HeapTupleIsValid(attribute))
		return false;

	Datum target = SysCacheGetAttr(ATTNUM, attribute, Anum_pg_attribute_attstattarget, &isnull);

	ReleaseSysCache(attribute);
	return !isnull && DatumGetInt16(target) == 0;
}

/*
 * An exclusion is the column's SET STATISTICS 0. Being the server's own, it follows renames and
 * dumps. A new partition does not inherit it, so its ancestors are asked too.
 */
bool
stats_column_excluded(Oid relid, AttrNumber attnum)
{
	ListCell *cell;

	if (attnum <= 0)
		return false;
	if (has_zero_statistics_target(SearchSysCacheAttNum(relid, attnum)))
		return true;
	if (!get_rel_relispartition(relid))
		return false;

	char *name = get_attname(relid, attnum, true);
	bool excluded = false;

	if (name == NULL)
		return false;

	List *ancestors = get_partition_ancestors(relid);

	foreach (cell, ancestors)
		excluded |= has_zero_statistics_target(SearchSysCacheAttName(lfirst_oid(cell), name));
	list_free(ancestors);
	pfree(name);
	return excluded;
}
