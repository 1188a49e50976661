/* Divides one sample budget among the partitions of a table, by their sizes. */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/xact.h"
#include "catalog/partition.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "settings.h"
#include "stats/members.h"
#include "stats/rollup.h"

/*
 * The roll-up samples at the lowest rate of any partition. So each keeps this many times its share,
 * in case its rows are narrower than the others' or those are later dropped.
 */
#define HEADROOM 2.0

/* For a query that reads only this partition. */
#define FEWEST_ROWS 500

/* How long a measured size is reused: by the updater, or by a loader of so many partitions. */
#define MEMORY_MS 10000
#define MANY_PARTITIONS 100

typedef struct FamilySize
{
	Oid root;
	TimestampTz statement; /* when it was measured: once for all the partitions that are gathered */
	double pages;
	int partitions;
} FamilySize;

static FamilySize last;
static TimestampTz reusing_statement;

/* Too low a figure only makes the samples larger, so nothing is waited for. */
static double
pages_of(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));

	if (!HeapTupleIsValid(tuple))
		return 0;

	double pages = (BlockNumber) ((Form_pg_class) GETSTRUCT(tuple))->relpages;
	bool is_local = ((Form_pg_class) GETSTRUCT(tuple))->relkind == RELKIND_RELATION;

	ReleaseSysCache(tuple);
	if (pages > 0 || !is_local || !ConditionalLockRelationOid(relid, AccessShareLock))
		return pages;

	Relation table = try_relation_open(relid, NoLock);

	if (table != NULL)
	{
		pages = RelationGetNumberOfBlocks(table);
		relation_close(table, NoLock);
	}
	UnlockRelationOid(relid, AccessShareLock);
	return pages;
}

static FamilySize
family_size(Oid root)
{
	FamilySize size = {.root = root, .statement = GetCurrentStatementStartTimestamp()};
	ListCell *cell;

	/* The updater starts a statement for each partition, and so does a restore. */
	bool may_reuse = MyBackendType == B_BG_WORKER ||
	                 (reusing_statement == size.statement && last.partitions >= MANY_PARTITIONS);

	if (last.root == root &&
	    (last.statement == size.statement ||
	     (may_reuse && !TimestampDifferenceExceeds(last.statement, size.statement, MEMORY_MS))))
		return last;
	foreach (cell, leaf_partitions(root))
	{
		size.pages += pages_of(lfirst_oid(cell));
		size.partitions++;
	}
	last = size;
	return size;
}

void
stats_sample_budget_reuse(void)
{
	reusing_statement = GetCurrentStatementStartTimestamp();
}

int
stats_sample_budget(Relation table)
{
	List *ancestors =
	    table->rd_rel->relispartition ? get_partition_ancestors(RelationGetRelid(table)) : NIL;

	if (ancestors == NIL)
		return cbo_sample_rows;

	FamilySize family = family_size(llast_oid(ancestors));

	/* A foreign partition's size is not known yet. */
	double share = table->rd_rel->relkind == RELKIND_RELATION
	                   ? RelationGetNumberOfBlocks(table) / fmax(family.pages, 1)
	                   : 1.0 / Max(family.partitions, 1);

	return (int) fmin(fmax(ceil(cbo_sample_rows * share * HEADROOM), FEWEST_ROWS), cbo_sample_rows);
}
