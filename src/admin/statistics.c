/* The SQL functions that change stored statistics. */
#include "postgres.h"

#include "access/relation.h"
#include "access/table.h"
#include "catalog/catalog.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "certificate/refresh.h"
#include "compat.h"
#include "shards/gather.h"
#include "stats/access.h"
#include "stats/gather.h"
#include "stats/rollup.h"
#include "stats/stats.h"
#include "stats/store.h"
#include "stats/progress.h"
#include "stats/tables.h"

PG_FUNCTION_INFO_V1(cbo_analyze);
PG_FUNCTION_INFO_V1(cbo_drop_stats);
PG_FUNCTION_INFO_V1(cbo_exclude_column);

/* Changes one locked table's statistics, given the names of columns. Says whether it did. */
typedef bool (*TableAction)(Relation table, const List *names);

static void
require_writable(const char *function)
{
	PreventCommandDuringRecovery(function);
	PreventCommandIfReadOnly(function);
	PreventCommandIfParallelMode(function);
}

static void
require_argument(FunctionCallInfo fcinfo, int position, const char *name)
{
	if (PG_ARGISNULL(position))
		ereport(ERROR, (errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
		                errmsg("argument \"%s\" must not be null", name)));
}

/* Checks a table that the caller named, and keeps it from being dropped. */
static void
lock_named_table(Oid relid)
{
	stats_require_table(relid);
	if (!stats_may_maintain(relid))
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
		                errmsg("permission denied to change the statistics of \"%s\"",
		                       get_rel_name(relid)),
		                errhint("Run this as a role that may ANALYZE the table.")));
	if (stats_is_internal(relid))
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
		                errmsg("\"%s\" is a system table", get_rel_name(relid)),
		                errdetail("pg_cbo keeps statistics of users' tables only.")));

	Relation table = relation_open(relid, AccessShareLock);

	if (RELATION_IS_OTHER_TEMP(table))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		                errmsg("cannot access temporary tables of other sessions")));
	relation_close(table, NoLock);
}

/* The table with its partitions or children, leaving out those that the caller may not maintain. */
static List *
maintainable_family(Oid relid)
{
	List *relids = NIL;
	ListCell *cell;

	foreach (cell, find_all_inheritors(relid, NoLock, NULL))
	{
		Oid member = lfirst_oid(cell);
		char kind = get_rel_relkind(member);

		if (kind != RELKIND_RELATION && kind != RELKIND_MATVIEW && kind != RELKIND_FOREIGN_TABLE)
			continue;
		if (stats_may_maintain(member))
			relids = lappend_oid(relids, member);
		else
			ereport(WARNING, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			                  errmsg("permission denied to change the statistics of \"%s\", "
			                         "skipping it",
			                         get_rel_name(member))));
	}
	return relids;
}

/*
 * Acts on each table that still exists, in order of OID so that two callers cannot deadlock, and
 * returns on how many. Locks are kept to the end of the transaction unless they would be too many.
 */
static int
for_each_table(List *relids, TableAction action, const List *names)
{
	bool keep_locks = list_length(relids) <= max_locks_per_xact;
	MemoryContext scratch =
	    AllocSetContextCreate(CurrentMemoryContext, "pg_cbo table", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	int done = 0;
	ListCell *cell;

	list_sort(relids, list_oid_cmp);
	foreach (cell, relids)
	{
		progress_count_tables(foreach_current_index(cell), list_length(relids));

		Relation table = try_relation_open(lfirst_oid(cell), ShareUpdateExclusiveLock);

		if (table == NULL)
			continue;
		if (RELATION_IS_OTHER_TEMP(table))
		{
			relation_close(table, ShareUpdateExclusiveLock);
			continue;
		}
		stats_store_wait(RelationGetRelid(table));
		done += action(table, names);
		relation_close(table, keep_locks ? NoLock : ShareUpdateExclusiveLock);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	stats_rollups_renew(relids);
	progress_count_tables(0, 0);
	return done;
}

static void
require_gatherable_column(Oid relid, const char *name)
{
	AttrNumber attnum = stats_require_column(relid, name);
	Relation table = relation_open(relid, NoLock);

	if (compat_column_is_virtual(TupleDescAttr(RelationGetDescr(table), attnum - 1)))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		                errmsg("virtual generated column \"%s\" cannot have statistics", name),
		                errhint("Gather the columns that it is computed from.")));
	if (stats_column_excluded(relid, attnum))
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		                errmsg("column \"%s\" is excluded from statistics", name),
		                errhint("The owner can include it again with cbo.exclude_column().")));
	relation_close(table, NoLock);
}

static List *
checked_column_names(Oid relid, ArrayType *array)
{
	List *names = NIL;
	Datum *elements;
	bool *nulls;
	int count;

	deconstruct_array(array, TEXTOID, -1, false, TYPALIGN_INT, &elements, &nulls, &count);
	for (int i = 0; i < count; i++)
	{
		if (nulls[i])
			ereport(ERROR, (errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
			                errmsg("column names must not be null")));
		names = lappend(names, TextDatumGetCString(elements[i]));
		require_gatherable_column(relid, llast(names));
	}
	return names;
}

/* Columns go by name, since their numbers differ between a parent and its partitions. */
static Bitmapset *
attnums_of(Relation table, const List *names)
{
	Bitmapset *attnums = NULL;
	const ListCell *cell;

	foreach (cell, names)
	{
		AttrNumber attnum = get_attnum(RelationGetRelid(table), lfirst(cell));

		if (attnum > 0)
			attnums = bms_add_member(attnums, attnum);
	}
	return attnums;
}

static bool
gather_if_populated(Relation table, const Bitmapset *attnums)
{
	if (table->rd_rel->relkind == RELKIND_FOREIGN_TABLE)
		return foreign_gather(table, attnums);
	if (!RelationIsPopulated(table))
		return false;
	stats_gather(table, attnums);
	certificate_refresh(table, NULL);
	return true;
}

static bool
gather_all_columns(Relation table, const List *names)
{
	return gather_if_populated(table, stats_eligible_columns(table));
}

static bool
gather_named_columns(Relation table, const List *names)
{
	return gather_if_populated(
	    table, bms_int_members(stats_eligible_columns(table), attnums_of(table, names)));
}

Datum
cbo_analyze(PG_FUNCTION_ARGS)
{
	require_writable("cbo.analyze()");
	if (PG_ARGISNULL(0))
	{
		if (!PG_ARGISNULL(1))
			ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			                errmsg("columns were given without a table"),
			                errhint("Name the table as the first argument.")));
		stats_store_sweep();
		for_each_table(list_concat(stats_maintainable_tables(), stats_maintainable_shards()),
		               gather_all_columns, NIL);
		PG_RETURN_VOID();
	}

	Oid relid = PG_GETARG_OID(0);

	lock_named_table(relid);

	List *names = PG_ARGISNULL(1) ? NIL : checked_column_names(relid, PG_GETARG_ARRAYTYPE_P(1));

	/* Temporary tables end with their sessions, which no event trigger sees. */
	if (get_rel_persistence(relid) == RELPERSISTENCE_TEMP)
		stats_store_sweep();
	if (for_each_table(maintainable_family(relid),
	                   PG_ARGISNULL(1) ? gather_all_columns : gather_named_columns, names) == 0 &&
	    get_rel_relkind(relid) == RELKIND_MATVIEW)
		ereport(ERROR,
		        (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		         errmsg("materialized view \"%s\" has not been populated", get_rel_name(relid)),
		         errhint("Use the REFRESH MATERIALIZED VIEW command.")));
	PG_RETURN_VOID();
}

static bool
forget_table(Relation table, const List *names)
{
	stats_store_delete(RelationGetRelid(table), PIECE_ANY, ANY_ATTRIBUTE);
	stats_store_delete(RelationGetRelid(table), PIECE_REQUEST, ANY_ATTRIBUTE);
	stats_store_publish(RelationGetRelid(table));
	return true;
}

Datum
cbo_drop_stats(PG_FUNCTION_ARGS)
{
	require_writable("cbo.drop_stats()");
	require_argument(fcinfo, 0, "rel");
	lock_named_table(PG_GETARG_OID(0));
	stats_rollups_forget(PG_GETARG_OID(0));
	for_each_table(maintainable_family(PG_GETARG_OID(0)), forget_table, NIL);
	PG_RETURN_VOID();
}

static bool
forget_columns(Relation table, const List *names)
{
	Bitmapset *attnums = attnums_of(table, names);
	int attnum = 0;

	while ((attnum = bms_next_member(attnums, attnum)) > 0)
		stats_store_delete(RelationGetRelid(table), PIECE_ANY, attnum);
	stats_store_publish(RelationGetRelid(table));
	return true;
}

/* ALTER TABLE checks ownership, and reaches the partitions and children. */
static void
set_statistics_target(Oid relid, const char *column, int target)
{
	char *table = quote_qualified_identifier(get_namespace_name(get_rel_namespace(relid)),
	                                         get_rel_name(relid));
	char *command = psprintf("ALTER TABLE %s ALTER COLUMN %s SET STATISTICS %d", table,
	                         quote_identifier(column), target);

	SPI_connect();
	if (SPI_execute(command, false, 0) != SPI_OK_UTILITY)
		elog(ERROR, "could not run: %s", command);
	SPI_finish();
}

Datum
cbo_exclude_column(PG_FUNCTION_ARGS)
{
	require_writable("cbo.exclude_column()");
	require_argument(fcinfo, 0, "rel");
	require_argument(fcinfo, 1, "column_name");
	require_argument(fcinfo, 2, "excluded");

	Oid relid = PG_GETARG_OID(0);
	char *name = text_to_cstring(PG_GETARG_TEXT_PP(1));

	stats_require_table(relid);
	if (!compat_owns_table(relid))
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_TABLE, get_rel_name(relid));
	lock_named_table(relid);

	AttrNumber attnum = stats_require_column(relid, name);

	if (PG_GETARG_BOOL(2))
	{
		set_statistics_target(relid, name, 0);
		stats_rollups_forget(relid);
		for_each_table(maintainable_family(relid), forget_columns, list_make1(name));
	}
	else if (stats_column_excluded(relid, attnum))
	{
		set_statistics_target(relid, name, -1);
		if (stats_column_excluded(relid, attnum))
			ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			                errmsg("column \"%s\" is excluded in a parent table", name),
			                errhint("Include it in the partitioned table.")));
	}
	PG_RETURN_VOID();
}
