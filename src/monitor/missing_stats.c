/*
 * Remembers the tables and columns whose statistics planning looked for and did not find.
 *
 * The entries form a cache of fixed size, in which a newcomer displaces the least recently wanted
 * of a few. There is no lock: a key is one atomic word, and a race at worst misplaces a count or
 * enters a key twice, which the view sums.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/xact.h"
#include "catalog/pg_class.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "port/atomics.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "estimate/rollup_rows.h"
#include "estimate/table.h"
#include "estimate/table_rows.h"
#include "monitor/activity.h"
#include "monitor/missing_stats.h"
#include "settings.h"
#include "shared_area.h"
#include "sketch/mix.h"
#include "statement/planning.h"
#include "stats/access.h"
#include "stats/store.h"

PG_FUNCTION_INFO_V1(cbo_missing_stats);

#define BUCKETS 512
#define BUCKET_ENTRIES 8

#define WHOLE_TABLE 0
#define NO_KEY 0

typedef union Key
{
	uint64 word;
	struct
	{
		Oid relid;
		AttrNumber attnum;
		int16 database_slot;
	};
} Key;

typedef struct Entry
{
	pg_atomic_uint64 key;
	pg_atomic_uint64 statements;
	pg_atomic_uint64 last_wanted;
} Entry;

static Entry *entries; /* [BUCKETS * BUCKET_ENTRIES], or NULL */

static void
initialize_entries(void *area)
{
	for (Entry *entry = area; entry < (Entry *) area + (size_t) BUCKETS * BUCKET_ENTRIES; entry++)
	{
		pg_atomic_init_u64(&entry->key, NO_KEY);
		pg_atomic_init_u64(&entry->statements, 0);
		pg_atomic_init_u64(&entry->last_wanted, 0);
	}
}

void
missing_stats_attach(void)
{
	entries =
	    shared_area("missing stats", sizeof(Entry) * BUCKETS * BUCKET_ENTRIES, initialize_entries);
}

void
missing_stats_forget(int database_slot)
{
	for (int i = 0; entries != NULL && i < BUCKETS * BUCKET_ENTRIES; i++)
	{
		Key key = {pg_atomic_read_u64(&entries[i].key)};

		if (key.word != NO_KEY && key.database_slot == database_slot &&
		    pg_atomic_compare_exchange_u64(&entries[i].key, &key.word, NO_KEY))
			pg_atomic_write_u64(&entries[i].last_wanted, 0);
	}
}

static Entry *
entry_for(Key key)
{
	Entry *bucket = &entries[sketch_mix(key.word) % BUCKETS * BUCKET_ENTRIES];
	Entry *oldest = bucket;

	for (Entry *entry = bucket; entry < bucket + BUCKET_ENTRIES; entry++)
	{
		if (pg_atomic_read_u64(&entry->key) == key.word)
			return entry;
		if (pg_atomic_read_u64(&entry->last_wanted) < pg_atomic_read_u64(&oldest->last_wanted))
			oldest = entry;
	}
	pg_atomic_write_u64(&oldest->statements, 0);
	pg_atomic_write_u64(&oldest->key, key.word);
	return oldest;
}

static bool
is_new_to_statement(Oid relid, AttrNumber attnum)
{
	Planning *planning = current_planning();
	List *counted = planning->tally.missing_statistics;

	for (int i = 0; i < list_length(counted); i += 2)
		if (list_nth_oid(counted, i) == relid && list_nth_oid(counted, i + 1) == (Oid) attnum)
			return false;

	MemoryContext caller = MemoryContextSwitchTo(planning->context);

	planning->tally.missing_statistics = lappend_oid(lappend_oid(counted, relid), (Oid) attnum);
	MemoryContextSwitchTo(caller);
	return true;
}

/* An administrator can do nothing for temporary tables, and need do nothing for pg_cbo's own. */
static bool
is_worth_listing(Oid relid)
{
	return get_rel_persistence(relid) != RELPERSISTENCE_TEMP &&
	       get_rel_namespace(relid) != get_rel_namespace(stats_store_oid());
}

static void
count_missing(Oid relid, AttrNumber attnum)
{
	int slot = monitor_database_slot();

	if (slot < 0 || entries == NULL || !is_new_to_statement(relid, attnum) ||
	    !is_worth_listing(relid))
		return;

	Entry *entry =
	    entry_for((Key){.relid = relid, .attnum = attnum, .database_slot = (int16) slot});

	pg_atomic_fetch_add_u64(&entry->statements, 1);
	pg_atomic_write_u64(&entry->last_wanted, GetCurrentStatementStartTimestamp());
}

/* Those that filters and joins read, offset as by pull_varattnos(). */
static Bitmapset *
tested_columns(PlannerInfo *root, const RelOptInfo *rel)
{
	Bitmapset *columns = NULL;
	ListCell *cell;

	foreach (cell, rel->baserestrictinfo)
		pull_varattnos((Node *) lfirst_node(RestrictInfo, cell)->clause, rel->relid, &columns);
	foreach (cell, rel->joininfo)
		pull_varattnos((Node *) lfirst_node(RestrictInfo, cell)->clause, rel->relid, &columns);
	for (int i = -1; rel->has_eclass_joins && (i = bms_next_member(rel->eclass_indexes, i)) >= 0;)
		foreach (cell, list_nth_node(EquivalenceClass, root->eq_classes, i)->ec_members)
			pull_varattnos((Node *) lfirst_node(EquivalenceMember, cell)->em_expr, rel->relid,
			               &columns);
	return columns;
}

static void
note_leaf(PlannerInfo *root, RelOptInfo *rel, RelOptInfo *leaf, const Bitmapset *columns)
{
	Oid relid = planner_rt_fetch(leaf->relid, root)->relid;
	double rows;
	const TableStats *stats = table_current_stats(root, leaf, &rows);

	if (stats == NULL)
	{
		count_missing(relid, WHOLE_TABLE);
		return;
	}
	for (int i = -1; cbo_fetch_column_stats && (i = bms_next_member(columns, i)) >= 0;)
	{
		AttrNumber attnum = table_leaf_column(
		    root, rel, leaf, (AttrNumber) (i + FirstLowInvalidHeapAttributeNumber));

		if (attnum > 0 && stats_column(stats, attnum) == NULL &&
		    !stats_column_excluded(relid, attnum))
			count_missing(relid, attnum);
	}
}

/* Then so has each partition, and they need not be looked at one by one. */
static bool
rollup_has_all(PlannerInfo *root, RelOptInfo *rel, const Bitmapset *columns)
{
	const RollupCover *cover = rel->part_scheme != NULL ? rollup_cover(root, rel) : NULL;

	if (cover == NULL || cover->ncovered < cover->nleaves)
		return false;
	for (int i = -1; (i = bms_next_member(columns, i)) >= 0;)
	{
		AttrNumber attnum = (AttrNumber) (i + FirstLowInvalidHeapAttributeNumber);

		if (attnum > 0 && stats_column(cover->rollup, attnum) == NULL)
			return false;
	}
	return true;
}

void
missing_stats_note(PlannerInfo *root, RelOptInfo *rel)
{
	ListCell *cell;

	if (cbo_estimator == ESTIMATOR_POSTGRES || !IS_SIMPLE_REL(rel) || IS_DUMMY_REL(rel))
		return;

	Bitmapset *columns = tested_columns(root, rel);

	if (rollup_has_all(root, rel, columns))
		return;
	foreach (cell, table_leaves(root, rel))
	{
		RelOptInfo *leaf = lfirst(cell);

		if (table_is_plain(root, leaf) && leaf->pages > 0)
			note_leaf(root, rel, leaf, columns);
	}
}

static bool
may_see(Key key)
{
	if (stats_may_maintain(key.relid) ||
	    pg_class_aclcheck(key.relid, GetUserId(), ACL_SELECT) == ACLCHECK_OK)
		return true;
	if (key.attnum == WHOLE_TABLE)
		return pg_attribute_aclcheck_all(key.relid, GetUserId(), ACL_SELECT, ACLMASK_ANY) ==
		       ACLCHECK_OK;
	return pg_attribute_aclcheck(key.relid, key.attnum, GetUserId(), ACL_SELECT) == ACLCHECK_OK;
}

static bool
still_exists(Key key)
{
	if (key.attnum == WHOLE_TABLE)
		return SearchSysCacheExists1(RELOID, ObjectIdGetDatum(key.relid));

	HeapTuple column = SearchSysCacheAttNum(key.relid, key.attnum);

	if (!HeapTupleIsValid(column))
		return false;
	ReleaseSysCache(column);
	return true;
}

/* NULL if it has been put right since. */
static const char *
present_problem(Key key, TimestampTz last_wanted)
{
	const TableStats *stats = stats_table(key.relid);

	if (stats == NULL)
		return "not gathered";
	if (key.attnum == WHOLE_TABLE)
		return stats->gathered_at < last_wanted ? "out of date" : NULL;
	return stats_column(stats, key.attnum) == NULL && !stats_column_excluded(key.relid, key.attnum)
	           ? "not gathered"
	           : NULL;
}

static void
return_entry(const ReturnSetInfo *result, Entry *entry, Key key)
{
	TimestampTz last_wanted = (TimestampTz) pg_atomic_read_u64(&entry->last_wanted);
	const char *volatile problem;

	stats_hold();
	PG_TRY();
	{
		problem = present_problem(key, last_wanted);
	}
	PG_FINALLY();
	{
		stats_release();
	}
	PG_END_TRY();
	if (problem == NULL)
		return;

	Datum values[] = {ObjectIdGetDatum(key.relid), Int16GetDatum(key.attnum),
	                  CStringGetTextDatum(problem),
	                  Int64GetDatum((int64) pg_atomic_read_u64(&entry->statements)),
	                  TimestampTzGetDatum(last_wanted)};
	bool nulls[lengthof(values)] = {false};

	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

Datum
cbo_missing_stats(PG_FUNCTION_ARGS)
{
	int slot = monitor_database_slot();

	InitMaterializedSRF(fcinfo, 0);
	for (int i = 0; entries != NULL && i < BUCKETS * BUCKET_ENTRIES; i++)
	{
		Key key = {pg_atomic_read_u64(&entries[i].key)};

		CHECK_FOR_INTERRUPTS();
		if (key.word != NO_KEY && key.database_slot == slot && still_exists(key) && may_see(key))
			return_entry((ReturnSetInfo *) fcinfo->resultinfo, &entries[i], key);
	}
	return (Datum) 0;
}
