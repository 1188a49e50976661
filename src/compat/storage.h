/* Catalogs, tables and cumulative statistics. Include compat.h, not this. */
#ifndef CBO_COMPAT_STORAGE_H
#define CBO_COMPAT_STORAGE_H

#include "catalog/pg_attribute.h"
#include "catalog/pg_class.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/acl.h"
#include "utils/guc.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif

static inline bool
compat_owns_table(Oid relid)
{
#if PG_VERSION_NUM >= 160000
	return object_ownercheck(RelationRelationId, relid, GetUserId());
#else
	return pg_class_ownercheck(relid, GetUserId());
#endif
}

static inline bool
compat_owns_database(void)
{
#if PG_VERSION_NUM >= 160000
	return object_ownercheck(DatabaseRelationId, MyDatabaseId, GetUserId());
#else
	return pg_database_ownercheck(MyDatabaseId, GetUserId());
#endif
}

static inline bool
compat_granted_maintain(Oid relid)
{
#if PG_VERSION_NUM >= 170000
	return pg_class_aclcheck(relid, GetUserId(), ACL_MAINTAIN) == ACLCHECK_OK;
#else
	return false;
#endif
}

/* What REFRESH does to search_path while it runs a view's query. */
static inline void
compat_restrict_search_path(void)
{
#if PG_VERSION_NUM >= 170000
	RestrictSearchPath();
#endif
}

static inline bool
compat_column_is_virtual(const FormData_pg_attribute *attribute)
{
#if PG_VERSION_NUM >= 180000
	return attribute->attgenerated == ATTRIBUTE_GENERATED_VIRTUAL;
#else
	return false;
#endif
}

/* Of this session's transactions that have ended. */
typedef struct CompatUnreportedWrites
{
	int64 inserted;
	int64 updated;
	int64 deleted;
	int64 added_live_rows;
	bool truncated;
} CompatUnreportedWrites;

static inline CompatUnreportedWrites
compat_unreported_writes(const PgStat_TableStatus *table)
{
#if PG_VERSION_NUM >= 160000
	const PgStat_TableCounts *counts = &table->counts;

	return (CompatUnreportedWrites){counts->tuples_inserted, counts->tuples_updated,
	                                counts->tuples_deleted, counts->delta_live_tuples,
	                                counts->truncdropped};
#else
	const PgStat_TableCounts *counts = &table->t_counts;

	return (CompatUnreportedWrites){counts->t_tuples_inserted, counts->t_tuples_updated,
	                                counts->t_tuples_deleted, counts->t_delta_live_tuples,
	                                counts->t_truncdropped};
#endif
}

static inline Oid
compat_counted_table(const PgStat_TableStatus *table)
{
#if PG_VERSION_NUM >= 160000
	return table->id;
#else
	return table->t_id;
#endif
}

static inline int64
compat_live_rows(const PgStat_StatTabEntry *table)
{
#if PG_VERSION_NUM >= 160000
	return table->live_tuples;
#else
	return table->n_live_tuples;
#endif
}

/* Does the entry remember a VACUUM or ANALYZE from before that time? */
static inline bool
compat_was_maintained_before(const PgStat_StatTabEntry *table, TimestampTz time)
{
#if PG_VERSION_NUM >= 160000
	TimestampTz times[] = {table->last_vacuum_time, table->last_autovacuum_time,
	                       table->last_analyze_time, table->last_autoanalyze_time};
#else
	TimestampTz times[] = {table->vacuum_timestamp, table->autovac_vacuum_timestamp,
	                       table->analyze_timestamp, table->autovac_analyze_timestamp};
#endif

	for (size_t i = 0; i < lengthof(times); i++)
		if (times[i] != 0 && times[i] < time)
			return true;
	return false;
}

/* Did this transaction create the table's file? */
static inline bool
compat_file_is_new(Relation table)
{
#if PG_VERSION_NUM >= 160000
	SubTransactionId replaced_in = table->rd_firstRelfilelocatorSubid;
#else
	SubTransactionId replaced_in = table->rd_firstRelfilenodeSubid;
#endif
	return table->rd_createSubid != InvalidSubTransactionId ||
	       replaced_in != InvalidSubTransactionId;
}

/* Before 17, old_snapshot_threshold lets vacuum remove rows that a snapshot still sees. */
static inline bool
compat_snapshots_can_expire(void)
{
#if PG_VERSION_NUM >= 170000
	return false;
#else
	return old_snapshot_threshold >= 0;
#endif
}

#endif
