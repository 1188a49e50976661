/* The tables behind a relation of the query, their statistics, and who may look at them. */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "optimizer/pathnode.h"
#include "utils/acl.h"
#include "utils/rls.h"

#include "estimate/rollup_rows.h"
#include "estimate/table.h"
#include "settings.h"
#include "stats/merge.h"

static AppendRelInfo *
parent_link(PlannerInfo *root, Index relid)
{
	return root->append_rel_array != NULL ? root->append_rel_array[relid] : NULL;
}

static bool
is_append(PlannerInfo *root, RelOptInfo *rel)
{
	return IS_SIMPLE_REL(rel) && planner_rt_fetch(rel->relid, root)->inh;
}

List *
table_children(PlannerInfo *root, RelOptInfo *rel)
{
	List *children = NIL;
	ListCell *cell;

	if (!is_append(root, rel))
		return NIL;
	foreach (cell, root->append_rel_list)
	{
		AppendRelInfo *link = lfirst(cell);
		RelOptInfo *child = root->simple_rel_array[link->child_relid];

		if (link->parent_relid == rel->relid && child != NULL && !IS_DUMMY_REL(child))
			children = lappend(children, child);
	}
	return children;
}

List *
table_leaves(PlannerInfo *root, RelOptInfo *rel)
{
	List *leaves = NIL;
	ListCell *cell;

	if (!is_append(root, rel))
		return list_make1(rel);
	check_stack_depth();
	foreach (cell, table_children(root, rel))
		leaves = list_concat(leaves, table_leaves(root, lfirst(cell)));
	return leaves;
}

AttrNumber
table_leaf_column(PlannerInfo *root, RelOptInfo *rel, RelOptInfo *leaf, AttrNumber attnum)
{
	if (leaf == rel || attnum <= 0)
		return Max(attnum, 0);
	check_stack_depth();

	AppendRelInfo *link = parent_link(root, leaf->relid);

	attnum = table_leaf_column(root, rel, root->simple_rel_array[link->parent_relid], attnum);
	if (attnum == 0 || attnum > list_length(link->translated_vars))
		return 0;

	Var *var = list_nth(link->translated_vars, attnum - 1);

	if (var == NULL || !IsA(var, Var) || (Index) var->varno != leaf->relid)
		return 0;
	return Max(var->varattno, 0);
}

bool
table_is_plain(PlannerInfo *root, RelOptInfo *leaf)
{
	if (!IS_SIMPLE_REL(leaf) || leaf->rtekind != RTE_RELATION)
		return false;

	RangeTblEntry *rte = planner_rt_fetch(leaf->relid, root);

	return !rte->inh && rte->tablesample == NULL && rte->relid >= FirstNormalObjectId &&
	       (rte->relkind == RELKIND_RELATION || rte->relkind == RELKIND_MATVIEW);
}

bool
table_is_foreign(PlannerInfo *root, RelOptInfo *leaf)
{
	return IS_SIMPLE_REL(leaf) && leaf->rtekind == RTE_RELATION && !is_append(root, leaf) &&
	       planner_rt_fetch(leaf->relid, root)->relkind == RELKIND_FOREIGN_TABLE;
}

const TableStats *
table_stats(PlannerInfo *root, RelOptInfo *leaf)
{
	if (!table_is_plain(root, leaf) && !table_is_foreign(root, leaf))
		return NULL;
	return stats_table(planner_rt_fetch(leaf->relid, root)->relid);
}

/* Lists the column in each leaf. Returns 0 if a leaf that holds rows has no statistics. */
static int
partition_columns(PlannerInfo *root, RelOptInfo *rel, AttrNumber attnum, PartitionColumn **parts)
{
	List *leaves = table_leaves(root, rel);
	ListCell *cell;
	int nparts = 0;

	*parts = palloc(sizeof(PartitionColumn) * list_length(leaves));
	foreach (cell, leaves)
	{
		RelOptInfo *leaf = lfirst(cell);
		PartitionColumn part = {table_stats(root, leaf),
		                        table_leaf_column(root, rel, leaf, attnum)};

		if (part.table != NULL && part.attnum != 0)
			(*parts)[nparts++] = part;
		else if (!table_is_plain(root, leaf) || leaf->pages > 0)
			return 0;
	}
	return nparts;
}

/* The cover of a relation whose roll-up has this column, or NULL. */
static const RollupCover *
cover_with_column(PlannerInfo *root, RelOptInfo *rel, AttrNumber attnum)
{
	const RollupCover *cover = rollup_cover(root, rel);

	return cover != NULL && stats_column(cover->rollup, attnum) != NULL ? cover : NULL;
}

/* Of the partitions that the query reads, as far as they have statistics. */
static const ColumnStats *
covered_column_stats(PlannerInfo *root, RelOptInfo *rel, const RollupCover *cover,
                     AttrNumber attnum)
{
	const ColumnStats *all = stats_column(cover->rollup, attnum);

	if (cover->is_exact)
		return all;

	DistinctCounts whole = {all->ndv, cover->members->ndv_sums[attnum - 1]};
	PartitionColumn *parts = palloc(sizeof(PartitionColumn) * cover->nleaves);

	for (int i = 0; i < cover->nleaves; i++)
		parts[i] = (PartitionColumn){cover->leaves[i].stats,
		                             table_leaf_column(root, rel, cover->leaves[i].rel, attnum)};
	return stats_merge_columns_within(parts, cover->nleaves, &whole,
	                                  table_column_is_readable(root, rel, attnum));
}

const ColumnStats *
table_column_stats(PlannerInfo *root, RelOptInfo *rel, AttrNumber attnum)
{
	if (!cbo_fetch_column_stats)
		return NULL;

	const RollupCover *cover = cbo_fetch_bitvector ? cover_with_column(root, rel, attnum) : NULL;

	if (cover != NULL)
		return covered_column_stats(root, rel, cover, attnum);

	PartitionColumn *parts;
	int nparts = partition_columns(root, rel, attnum, &parts);

	if (nparts == 0)
		return NULL;
	return nparts == 1 ? stats_column(parts->table, parts->attnum)
	                   : stats_merge_columns_within(parts, nparts, NULL,
	                                                table_column_is_readable(root, rel, attnum));
}

/* The whole table's distribution, with each key's share of the rows kept. */
static const ColumnDistribution *
covered_distribution(const RollupCover *cover, AttrNumber attnum)
{
	const ColumnDistribution *all = stats_distribution(cover->rollup, attnum);

	if (all == NULL || cover->is_exact)
		return all;

	ColumnDistribution *part = palloc(sizeof(ColumnDistribution));
	double *counts = palloc(sizeof(double) * all->nhot);

	for (int i = 0; i < all->nhot; i++)
		counts[i] = all->hot_counts[i] * cover->gathered_rows / cover->rollup->rows;
	*part = *all;
	part->hot_counts = counts;
	return part;
}

const ColumnDistribution *
table_column_distribution(PlannerInfo *root, RelOptInfo *rel, AttrNumber attnum)
{
	if (!cbo_fetch_column_stats)
		return NULL;

	const RollupCover *cover = cover_with_column(root, rel, attnum);

	if (cover != NULL)
		return covered_distribution(cover, attnum);

	PartitionColumn *parts;
	int nparts = partition_columns(root, rel, attnum, &parts);

	if (nparts == 0)
		return NULL;
	return nparts == 1 ? stats_distribution(parts->table, parts->attnum)
	                   : stats_merge_distributions(parts, nparts);
}

/*
 * The rights that count are the current role's own, even under a view that reads with its owner's:
 * the view may hide rows or columns, and a sample holds them all.
 */
static bool
role_reads_column(PlannerInfo *root, Index relid, AttrNumber attnum)
{
	RangeTblEntry *rte = planner_rt_fetch(relid, root);
	AppendRelInfo *link = parent_link(root, relid);

	/* As in the executor, the table that the query names answers for its children. */
	while (link != NULL && OidIsValid(link->parent_reloid))
	{
		if (attnum > link->num_child_cols || link->parent_colnos[attnum - 1] == 0)
			return false;
		attnum = link->parent_colnos[attnum - 1];
		rte = planner_rt_fetch(link->parent_relid, root);
		link = parent_link(root, link->parent_relid);
	}
	if (rte->rtekind != RTE_RELATION || rte->securityQuals != NIL ||
	    check_enable_rls(rte->relid, InvalidOid, true) == RLS_ENABLED)
		return false;
	return pg_class_aclcheck(rte->relid, GetUserId(), ACL_SELECT) == ACLCHECK_OK ||
	       pg_attribute_aclcheck(rte->relid, attnum, GetUserId(), ACL_SELECT) == ACLCHECK_OK;
}

bool
table_column_is_readable(PlannerInfo *root, RelOptInfo *rel, AttrNumber attnum)
{
	ListCell *cell;

	if (attnum <= 0 || !IS_SIMPLE_REL(rel))
		return false;
	if (rel->rtekind == RTE_RELATION)
		return role_reads_column(root, rel->relid, attnum);
	if (!is_append(root, rel))
		return false;
	foreach (cell, table_children(root, rel))
		if (!table_column_is_readable(root, lfirst(cell),
		                              table_leaf_column(root, rel, lfirst(cell), attnum)))
			return false;
	return true;
}
