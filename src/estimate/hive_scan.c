/* Hive's estimate of a scan: the rows of the partitions that it reads, times its selectivity. */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/partition.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "optimizer/plancat.h"
#include "optimizer/restrictinfo.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/partcache.h"

#include "estimate/hive.h"
#include "estimate/hive_filter.h"
#include "estimate/table.h"
#include "settings.h"

/* What a heap page spends on each row besides its columns. */
#define ROW_OVERHEAD (MAXALIGN(SizeofHeapTupleHeader) + sizeof(ItemIdData))

/* The range table index that the catalog's constraints give their own table. */
#define CONSTRAINT_VARNO 1

static bool
is_read_in_full(const RangeTblEntry *rte)
{
	return rte->rtekind == RTE_RELATION && rte->tablesample == NULL &&
	       RELKIND_HAS_STORAGE(rte->relkind);
}

static double
unfiltered_rows(PlannerInfo *root, RelOptInfo *leaf)
{
	const TableStats *stats = table_stats(root, leaf);

	if (stats != NULL)
		return stats->rows;

	Oid relid = planner_rt_fetch(leaf->relid, root)->relid;
	double row_width = (double) get_relation_data_width(relid, NULL) + ROW_OVERHEAD;

	return floor((double) leaf->pages * BLCKSZ * cbo_deserialization_factor / row_width);
}

/* A partition's bounds, as conditions on the columns of the table that the query names. */
static List *
partition_bounds(PlannerInfo *root, const RelOptInfo *rel, const RelOptInfo *leaf)
{
	Relation parent = table_open(planner_rt_fetch(rel->relid, root)->relid, NoLock);
	Relation partition = table_open(planner_rt_fetch(leaf->relid, root)->relid, NoLock);
	List *bounds = map_partition_varattnos(RelationGetPartitionQual(partition), CONSTRAINT_VARNO,
	                                       parent, partition);

	table_close(partition, NoLock);
	table_close(parent, NoLock);
	ChangeVarNodes((Node *) bounds, CONSTRAINT_VARNO, (int) rel->relid, 0);
	return (List *) eval_const_expressions(root, (Node *) bounds);
}

/*
 * Hive ignores a predicate on partition columns, since pruning has applied it. Its partitions hold
 * one value each; a range or hash partition holds many, so here the bounds must imply it.
 */
static bool
is_applied_by_pruning(PlannerInfo *root, const RelOptInfo *rel, List *leaves, Node *predicate)
{
	ListCell *cell;

	if (planner_rt_fetch(rel->relid, root)->relkind != RELKIND_PARTITIONED_TABLE)
		return false;
	foreach (cell, leaves)
	{
		CHECK_FOR_INTERRUPTS();
		if (!predicate_implied_by(list_make1(predicate), partition_bounds(root, rel, lfirst(cell)),
		                          false))
			return false;
	}
	return true;
}

static List *
remaining_predicates(PlannerInfo *root, const RelOptInfo *rel, List *leaves)
{
	List *predicates = extract_actual_clauses(rel->baserestrictinfo, false);
	ListCell *cell;

	foreach (cell, predicates)
	{
		if (is_applied_by_pruning(root, rel, leaves, lfirst(cell)))
			predicates = foreach_delete_current(predicates, cell);
	}
	return predicates;
}

double
hive_scan_rows(PlannerInfo *root, RelOptInfo *rel)
{
	List *leaves = table_leaves(root, rel);
	double table_rows = 0;
	double other_rows = 0; /* PostgreSQL's estimate, which already counts the filters */
	ListCell *cell;

	foreach (cell, leaves)
	{
		RelOptInfo *leaf = lfirst(cell);

		if (is_read_in_full(planner_rt_fetch(leaf->relid, root)))
			table_rows += unfiltered_rows(root, leaf);
		else
			other_rows += leaf->rows;
	}
	if (table_rows > 0)
		table_rows *=
		    hive_filter_selectivity(root, rel, table_rows, remaining_predicates(root, rel, leaves));
	return clamp_row_est(table_rows + other_rows);
}
