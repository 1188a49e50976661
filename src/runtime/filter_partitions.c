/*
 * Dynamic partition pruning: sends each key of a hash table down the bounds of a partitioned table,
 * as an INSERT would send a row. A partition that no key reaches holds no row that the join keeps.
 *
 * That needs the join's equality to be the partitioning's own: of its operator family, and under a
 * collation that agrees on what is equal. A level that the keys do not decide passes them to all
 * its partitions.
 */
#include "postgres.h"

#include "access/hash.h"
#include "access/htup_details.h"
#include "access/nbtree.h"
#include "access/table.h"
#include "access/xact.h"
#include "executor/hashjoin.h"
#include "miscadmin.h"
#include "partitioning/partbounds.h"
#include "partitioning/partdesc.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "runtime/filter_state.h"
#include "settings.h"

/* Routing a key costs about what a probe row does, so there must be this many rows for each. */
#define MIN_ROWS_PER_KEY 2.0

typedef struct PartitionNode
{
	Oid relid;           /* first: the key of PartitionRouter.nodes */
	bool is_decided;     /* by the keys, at some level above */
	bool is_scanned;     /* below the join */
	bool is_reached;     /* by a key, or by all if its level is not decided */
	bool has_all_keys;   /* so that a further one would change nothing below */
	struct Level *level; /* NULL for a leaf, and for a table that the plan has pruned */
} PartitionNode;

/* How one table is partitioned, copied so that no relation stays open. */
typedef struct Level
{
	PartitionBoundInfo bounds;
	int ncolumns;
	int ndecided; /* the first columns that the join has keys for; 0 if they decide nothing */
	int keys[MAX_FILTER_KEYS];
	FmgrInfo functions[MAX_FILTER_KEYS]; /* compare a bound with a key, or hash a key */
	Oid collations[MAX_FILTER_KEYS];
	int nchildren;
	PartitionNode **children;
} Level;

/* A partitioned table, as seen by the keys of one join. */
typedef struct PartitionRouter
{
	FilterSource *source;
	const char *columns[MAX_FILTER_KEYS]; /* by key. Only names agree across partitions */
	PartitionNode *root;
	HTAB *nodes;
	double expected_rows;
	int scanned;
	int unreached; /* of those scanned */

	Datum values[MAX_FILTER_KEYS]; /* of the row being routed */
} PartitionRouter;

static bool
is_partitioned_entry(const RangeTblEntry *rte)
{
	return rte->rtekind == RTE_RELATION && rte->relkind == RELKIND_PARTITIONED_TABLE;
}

/* Only such a table is sure to be locked. */
static bool
is_in_statement(const PartitionRouter *router, Oid relid)
{
	ListCell *cell;

	foreach (cell, router->source->join->js.ps.state->es_range_table)
		if (is_partitioned_entry(lfirst(cell)) && ((RangeTblEntry *) lfirst(cell))->relid == relid)
			return true;
	return false;
}

static bool
collations_agree(Oid one, Oid other)
{
	return one == other ||
	       (OidIsValid(one) && OidIsValid(other) && get_collation_isdeterministic(one) &&
	        get_collation_isdeterministic(other));
}

/* The function that takes the key's build side to a column of the partitioning, or InvalidOid. */
static Oid
routing_function(const FilterKey *key, PartitionKey partitioning, int column)
{
	Oid family = partitioning->partopfamily[column];
	bool is_hash = partitioning->strategy == PARTITION_STRATEGY_HASH;
	Oid probe_type;
	Oid build_type;

	if (get_op_opfamily_strategy(key->equality, family) !=
	        (is_hash ? HTEqualStrategyNumber : BTEqualStrategyNumber) ||
	    !collations_agree(key->collation, partitioning->partcollation[column]))
		return InvalidOid;
	op_input_types(key->equality, &probe_type, &build_type);
	if (is_hash)
		return get_opfamily_proc(family, build_type, build_type, HASHEXTENDED_PROC);
	return get_opfamily_proc(family, partitioning->partopcintype[column], build_type, BTORDER_PROC);
}

/* Finds a key for the level's next column. */
static bool
decide_column(const PartitionRouter *router, Level *level, Relation table)
{
	PartitionKey partitioning = RelationGetPartitionKey(table);
	int column = level->ndecided;
	AttrNumber attnum = partitioning->partattrs[column];

	for (int key = 0; key < MAX_FILTER_KEYS && attnum != 0; key++)
	{
		if (router->columns[key] == NULL ||
		    strcmp(router->columns[key],
		           NameStr(TupleDescAttr(RelationGetDescr(table), attnum - 1)->attname)) != 0)
			continue;

		Oid function = routing_function(&router->source->keys[key], partitioning, column);

		if (!OidIsValid(function))
			continue;
		level->keys[column] = key;
		level->collations[column] = partitioning->partcollation[column];
		fmgr_info(function, &level->functions[column]);
		return true;
	}
	return false;
}

static PartitionNode *
add_node(PartitionRouter *router, Oid relid, bool is_decided)
{
	PartitionNode *node = hash_search(router->nodes, &relid, HASH_ENTER, NULL);

	*node = (PartitionNode){.relid = relid, .is_decided = is_decided};
	return node;
}

/*
 * A snapshot from before a partition was attached may see rows outside the present bounds. Whoever
 * changed a partition's catalog row last did so no earlier than its bounds were set.
 */
static bool
sees_bounds(Snapshot snapshot, PartitionDesc partitions)
{
	if (snapshot->snapshot_type != SNAPSHOT_MVCC)
		return false;
	for (int i = 0; i < partitions->nparts; i++)
	{
		HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(partitions->oids[i]));

		if (!HeapTupleIsValid(tuple))
			return false;

		TransactionId writer = HeapTupleHeaderGetXmin(tuple->t_data);

		ReleaseSysCache(tuple);
		if (!TransactionIdIsCurrentTransactionId(writer) && XidInMVCCSnapshot(writer, snapshot))
			return false;
	}
	return true;
}

static void
describe_level(PartitionRouter *router, PartitionNode *node)
{
	Relation table = table_open(node->relid, AccessShareLock);
	PartitionKey partitioning = RelationGetPartitionKey(table);
	Level *level = palloc0(sizeof(Level));

	check_stack_depth();
	level->ncolumns = partitioning->partnatts;
	while (level->ndecided < Min(level->ncolumns, MAX_FILTER_KEYS) &&
	       decide_column(router, level, table))
		level->ndecided++;
	if (partitioning->strategy == PARTITION_STRATEGY_HASH && level->ndecided < level->ncolumns)
		level->ndecided = 0;

	/* The descriptor stays valid while the table is open. */
	PartitionDesc partitions = RelationGetPartitionDesc(table, false);

	if (partitions->nparts == 0 ||
	    !sees_bounds(router->source->join->js.ps.state->es_snapshot, partitions))
		level->ndecided = 0;
	if (level->ndecided > 0)
		level->bounds = partition_bounds_copy(partitions->boundinfo, partitioning);
	level->nchildren = partitions->nparts;
	level->children = palloc(sizeof(PartitionNode *) * level->nchildren);
	for (int i = 0; i < level->nchildren; i++)
	{
		level->children[i] =
		    add_node(router, partitions->oids[i], node->is_decided || level->ndecided > 0);
		if (!partitions->is_leaf[i] && is_in_statement(router, partitions->oids[i]))
			describe_level(router, level->children[i]);
	}
	node->level = level;
	table_close(table, NoLock);
}

static bool
has_columns(const PartitionRouter *router, const char **columns)
{
	for (int key = 0; key < MAX_FILTER_KEYS; key++)
		if ((columns[key] == NULL) != (router->columns[key] == NULL) ||
		    (columns[key] != NULL && strcmp(columns[key], router->columns[key]) != 0))
			return false;
	return true;
}

/* The router of these columns that knows the table, or NULL. */
static PartitionRouter *
find_router(const FilterSource *source, const char **columns, Oid relid)
{
	ListCell *cell;

	foreach (cell, source->routers)
	{
		PartitionRouter *router = lfirst(cell);

		if (has_columns(router, columns) &&
		    hash_search(router->nodes, &relid, HASH_FIND, NULL) != NULL)
			return router;
	}
	return NULL;
}

static void
add_router(FilterSource *source, const char **columns, Oid relid)
{
	PartitionRouter *router = palloc0(sizeof(PartitionRouter));
	HASHCTL control = {
	    .keysize = sizeof(Oid), .entrysize = sizeof(PartitionNode), .hcxt = CurrentMemoryContext};

	router->source = source;
	for (int key = 0; key < MAX_FILTER_KEYS; key++)
		router->columns[key] = columns[key] != NULL ? pstrdup(columns[key]) : NULL;
	router->nodes =
	    hash_create("pg_cbo partitions", 1, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	router->root = add_node(router, relid, false);
	describe_level(router, router->root);
	source->routers = lappend(source->routers, router);
}

static bool
has_key_columns(Oid relid, const char **columns)
{
	for (int key = 0; key < MAX_FILTER_KEYS; key++)
		if (columns[key] != NULL && get_attnum(relid, columns[key]) == InvalidAttrNumber)
			return false;
	return true;
}

/* Workers are not told whose partition a table is. In the range table, parents come first. */
static PartitionRouter *
router_for(FilterSource *source, const char **columns, Oid leaf)
{
	PartitionRouter *router = find_router(source, columns, leaf);
	ListCell *cell;

	foreach (cell, router == NULL ? source->join->js.ps.state->es_range_table : NIL)
	{
		const RangeTblEntry *rte = lfirst(cell);

		if (!is_partitioned_entry(rte) || !has_key_columns(rte->relid, columns) ||
		    find_router(source, columns, rte->relid) != NULL)
			continue;
		add_router(source, columns, rte->relid);
		if ((router = find_router(source, columns, leaf)) != NULL)
			break;
	}
	return router;
}

PartitionNode *
partition_of_target(FilterSource *source, const FilterTarget *target)
{
	Relation table = target->node->ss_currentRelation;
	const char *columns[MAX_FILTER_KEYS];

	if (table == NULL || !table->rd_rel->relispartition)
		return NULL;
	for (int key = 0; key < MAX_FILTER_KEYS; key++)
		columns[key] = filter_column_name(target, key);

	PartitionRouter *router = router_for(source, columns, RelationGetRelid(table));
	PartitionNode *node =
	    router != NULL ? hash_search(router->nodes, &table->rd_id, HASH_FIND, NULL) : NULL;

	if (node == NULL || !node->is_decided)
		return NULL;
	router->scanned += !node->is_scanned;
	router->expected_rows = Max(router->expected_rows, target->expected_rows);
	node->is_scanned = true;
	return node;
}

/* ---- Routing ---- */

static void route(PartitionRouter *router, PartitionNode *node);

/* An index of -1 is a gap between the bounds. */
static void
route_to_child(PartitionRouter *router, const Level *level, int index)
{
	if (index < 0)
		index = level->bounds->default_index;
	if (index >= 0)
		route(router, level->children[index]);
}

/* The number of range bounds below the values, or also equal to them. */
static int
count_bounds(Level *level, Datum *values, bool with_equal)
{
	int low = 0;
	int high = level->bounds->ndatums;

	while (low < high)
	{
		int middle = (low + high) / 2;
		int32 order = partition_rbound_datum_cmp(
		    level->functions, level->collations, level->bounds->datums[middle],
		    level->bounds->kind[middle], values, level->ndecided);

		if (order < 0 || (order == 0 && with_equal))
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static void
route_by_range(PartitionRouter *router, Level *level, Datum *values)
{
	int last = count_bounds(level, values, true);
	int first = last;

	/* The other columns may be anything, and a NULL among them means the default partition. */
	if (level->ndecided < level->ncolumns)
	{
		first = count_bounds(level, values, false);
		route_to_child(router, level, -1);
	}
	for (int i = first; i <= last; i++)
		route_to_child(router, level, level->bounds->indexes[i]);
}

static void
route_by_bounds(PartitionRouter *router, Level *level)
{
	PartitionBoundInfo bounds = level->bounds;
	Datum values[MAX_FILTER_KEYS] = {0};

	for (int i = 0; i < level->ndecided; i++)
		values[i] = router->values[level->keys[i]];
	if (bounds->strategy == PARTITION_STRATEGY_RANGE)
		route_by_range(router, level, values);
	else if (bounds->strategy == PARTITION_STRATEGY_LIST)
	{
		bool is_listed = false;
		int at = partition_list_bsearch(level->functions, level->collations, bounds, values[0],
		                                &is_listed);

		route_to_child(router, level, at >= 0 && is_listed ? bounds->indexes[at] : -1);
	}
	else
	{
		bool nulls[MAX_FILTER_KEYS] = {0};
		uint64 hash = compute_partition_hash_value(level->ncolumns, level->functions,
		                                           level->collations, values, nulls);

		route_to_child(router, level, bounds->indexes[hash % bounds->nindexes]);
	}
}

/* The recursion is no deeper than that of describe_level(). */
static void
route(PartitionRouter *router, PartitionNode *node)
{
	Level *level = node->level;

	if (node->has_all_keys)
		return;
	router->unreached -= node->is_scanned && !node->is_reached;
	node->is_reached = true;
	if (level != NULL && level->ndecided > 0)
	{
		route_by_bounds(router, level);
		return;
	}
	node->has_all_keys = true;
	for (int i = 0; level != NULL && i < level->nchildren; i++)
	{
		route(router, level->children[i]);
		node->has_all_keys &= level->children[i]->has_all_keys;
	}
}

/* Stops once nothing is left to prune. */
static bool
route_row(void *context, TupleTableSlot *row)
{
	PartitionRouter *router = context;
	const FilterSource *source = router->source;

	for (int key = 0; key < source->nkeys; key++)
	{
		bool is_null = false;

		if (router->columns[key] != NULL)
			router->values[key] =
			    key_datum(&source->keys[key].build, row, source->context, &is_null);
		if (is_null)
			return true;
	}
	route(router, router->root);
	return router->unreached > 0;
}

static void
mark_all(PartitionNode *node, bool is_reached)
{
	node->is_reached = is_reached;
	node->has_all_keys = false;
	for (int i = 0; node->level != NULL && i < node->level->nchildren; i++)
		mark_all(node->level->children[i], is_reached);
}

static void
route_keys(PartitionRouter *router)
{
	double keys = router->source->join->hj_HashTable->totalTuples;
	bool is_worthwhile = keys * MIN_ROWS_PER_KEY <= router->expected_rows || cbo_force_rewrites;

	mark_all(router->root, false);
	router->unreached = router->scanned;
	if (!is_worthwhile || !visit_build_rows(router->source, route_row, router))
		mark_all(router->root, true);
}

static void
prune(FilterSource *source)
{
	ListCell *cell;

	foreach (cell, source->routers)
		if (((PartitionRouter *) lfirst(cell))->scanned > 0)
			route_keys(lfirst(cell));
	foreach (cell, source->filters)
	{
		const PartitionNode *partition = ((ScanFilter *) lfirst(cell))->partition;

		source->counts.partitions_pruned += partition != NULL && !partition->is_reached;
	}
	source->counts.prunings++;
	source->has_pruned = true;
}

bool
partition_is_pruned(FilterSource *source, const PartitionNode *partition)
{
	if (!source->has_pruned)
		prune(source);
	return !partition->is_reached;
}
