/*
 * A partition's constraint is true of each of its rows, for every snapshot that sees the
 * constraint. So a filter that it implies is true of them all.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/nbtree.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "rewrite/whole_partition.h"
#include "stats/value_type.h"

/*
 * For whole numbers and dates, "x < 10" is "x <= 9", and only the second implies the filter that
 * ends a BETWEEN. NULL for any other clause.
 */
static Expr *
with_inclusive_limit(const Expr *clause)
{
	if (!is_opclause(clause) || get_rightop(clause) == NULL || !IsA(get_rightop(clause), Const))
		return NULL;

	Const *limit = (Const *) copyObject(get_rightop(clause));
	Oid type = limit->consttype;

	if (limit->constisnull ||
	    (type != INT2OID && type != INT4OID && type != INT8OID && type != DATEOID))
		return NULL;

	const TypeCacheEntry *order =
	    lookup_type_cache(type, TYPECACHE_LT_OPR | TYPECACHE_BTREE_OPFAMILY);
	int64 value = value_as_integer(limit->constlen, limit->constvalue);
	int64 largest = PG_INT64_MAX >> (BITS_PER_BYTE * (sizeof(int64) - limit->constlen));

	/* The least value has none before it. For dates, it and the greatest are the infinities. */
	if (((const OpExpr *) clause)->opno != order->lt_opr || value < -largest || value == largest)
		return NULL;
	limit->constvalue =
	    type == INT8OID ? Int64GetDatum(value - 1) : Int32GetDatum((int32) (value - 1));
	return make_opclause(
	    get_opfamily_member(order->btree_opf, type, type, BTLessEqualStrategyNumber), BOOLOID,
	    false, (Expr *) get_leftop(clause), (Expr *) limit, InvalidOid, InvalidOid);
}

static List *
partition_facts(const RelOptInfo *rel, Relation table)
{
	List *facts = (List *) expression_planner((Expr *) RelationGetPartitionQual(table));
	List *inclusive = NIL;
	ListCell *cell;

	ChangeVarNodes((Node *) facts, 1, (int) rel->relid, 0);
	foreach (cell, facts)
	{
		Expr *clause = with_inclusive_limit(lfirst(cell));

		if (clause != NULL)
			inclusive = lappend(inclusive, clause);
	}
	return list_concat(facts, inclusive);
}

/* Whoever changed the table's catalog row last did so no earlier than its bounds were set. */
static void
add_bounds_writer(List **xids, Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for relation %u", relid);

	TransactionId xid = HeapTupleHeaderGetXmin(tuple->t_data);

	ReleaseSysCache(tuple);
	if (TransactionIdIsNormal(xid))
		*xids = lappend_oid(*xids, xid);
}

/*
 * The constraint is made of the bounds at each level, and a default's of those of its siblings.
 * False below a default: when that loses a sibling, the server leaves its partitions with their
 * cached constraints, which are then too narrow.
 */
static bool
add_constraint_writers(List **xids, Oid leaf)
{
	Oid level = leaf;
	ListCell *parent;
	ListCell *cell;

	foreach (parent, get_partition_ancestors(leaf))
	{
		bool is_default = get_default_partition_oid(lfirst_oid(parent)) == level;

		if (is_default && level != leaf)
			return false;

		List *bounded = is_default ? find_inheritance_children(lfirst_oid(parent), NoLock)
		                           : list_make1_oid(level);

		foreach (cell, bounded)
			add_bounds_writer(xids, lfirst_oid(cell));
		level = lfirst_oid(parent);
	}
	return true;
}

bool
filter_keeps_whole_table(const RelOptInfo *rel, Relation table, List **writers)
{
	List *filter = NIL;
	ListCell *cell;

	if (rel->baserestrictinfo == NIL)
		return true;
	if (!table->rd_rel->relispartition)
		return false;
	foreach (cell, rel->baserestrictinfo)
		filter = lappend(filter, lfirst_node(RestrictInfo, cell)->clause);
	return !contain_mutable_functions((Node *) filter) &&
	       predicate_implied_by(filter, partition_facts(rel, table), false) &&
	       add_constraint_writers(writers, RelationGetRelid(table));
}
