/* Tells the search, and then PostgreSQL's paths, what runtime filters will spare. */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/rel.h"

#include "planner/access_cost.h"
#include "planner/filter_cost.h"
#include "settings.h"

/* Others must be hashed, which costs what the probe would. */
static bool
is_integer_column(const JoinKey *key)
{
	if (key->attnum == 0)
		return false;
	switch (exprType((Node *) key->expr))
	{
		case INT2OID:
		case INT4OID:
		case INT8OID:
		case OIDOID:
		case DATEOID:
		case TIMEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return true;
		default:
			return false;
	}
}

/* Does the key alone choose among the table's first level of partitions? */
static bool
decides_partition(const RelOptInfo *rel, const JoinKey *key)
{
	return rel->part_scheme != NULL && rel->partexprs != NULL && key->attnum != 0 &&
	       (rel->part_scheme->partnatts == 1 ||
	        rel->part_scheme->strategy == PARTITION_STRATEGY_RANGE) &&
	       list_member(rel->partexprs[0], key->expr);
}

/* Filters stop at a volatile call, and are not applied to another server's rows. */
static bool
can_be_filtered(const ScanEstimate *scan)
{
	ListCell *cell;

	/* A partition has its table's conditions; a branch of UNION ALL has its own. */
	foreach (cell, scan->leaves)
	{
		const ScanEstimate *leaf = lfirst(cell);

		if (scan->rel->part_scheme != NULL ? leaf->rel->fdwroutine != NULL : !can_be_filtered(leaf))
			return false;
	}
	return scan->rel->fdwroutine == NULL &&
	       !contain_volatile_functions((Node *) scan->rel->baserestrictinfo);
}

/* What the scan costs if a filter removes every row. Only a sequential scan gets much cheaper. */
static double
unavoidable_cost(PlannerInfo *root, const ScanEstimate *scan)
{
	if (scan->leaves != NIL)
		return cost_of_leaves(root, scan, unavoidable_cost);

	double cost = cheapest_scan_cost(root, scan);
	if (scan->rel->rtekind == RTE_RELATION && scan->rel->cheapest_total_path != NULL &&
	    scan->rel->cheapest_total_path->pathtype == T_SeqScan)
		cost = Min(cost, page_reading_cost(scan));
	return cost;
}

/* The columns that lie at the same place in every row without NULLs. */
static int
count_fixed_columns(PlannerInfo *root, const RelOptInfo *rel)
{
	int count = 0;

	if (!IS_SIMPLE_REL(rel) || rel->rtekind != RTE_RELATION)
		return MaxAttrNumber;

	Relation table = table_open(planner_rt_fetch(rel->relid, root)->relid, NoLock);
	TupleDesc columns = RelationGetDescr(table);

	while (count < columns->natts && TupleDescAttr(columns, count)->attlen > 0)
		count++;
	table_close(table, NoLock);
	return count;
}

static ScanFiltering
filtering_of(PlannerInfo *root, const ProblemRel *rel, double scan_cost)
{
	const RelOptInfo *info = rel->info;
	ScanFiltering filtering = {0};
	RelSet hashed_by = RELSET_EMPTY;

	if (!can_be_filtered(rel->scan))
		return filtering;

	int fixed_columns = count_fixed_columns(root, info);

	if (info->part_scheme != NULL && cbo_dynamic_partition_pruning && enable_partition_pruning)
	{
		filtering.partitions = bms_num_members(info->live_parts);
		filtering.has_ranges = info->part_scheme->strategy == PARTITION_STRATEGY_RANGE;
	}
	for (int slot = 0; slot < rel->nkeys; slot++)
	{
		const JoinKey *key = rel->keys[slot];

		if (is_integer_column(key))
			filtering.filtered_by = relset_union(filtering.filtered_by, key->equals->rels);
		else
			hashed_by = relset_union(hashed_by, key->equals->rels);
		if (key->attnum > fixed_columns)
			filtering.walked_by = relset_union(filtering.walked_by, key->equals->rels);
		if (filtering.partitions > 1 && decides_partition(info, key))
			filtering.pruned_by = relset_union(filtering.pruned_by, key->equals->rels);
	}
	filtering.filtered_by = relset_minus(filtering.filtered_by, hashed_by);
	if (scan_cost > 0 && !relset_is_empty(filtering.filtered_by))
		filtering.avoidable_share = Max(1 - (unavoidable_cost(root, rel->scan) / scan_cost), 0);
	return filtering;
}

void
describe_filtering(JoinProblem *problem)
{
	problem->graph.has_runtime_filters = cbo_semijoin_reduction;
	for (int i = 0; i < problem->graph.nrels; i++)
		problem->graph.rels[i].filtering =
		    filtering_of(problem->root, &problem->rels[i], problem->graph.rels[i].scan_cost);
}

/* Otherwise a rival tree, or another form of the query, would win by work that is never done. */
void
credit_runtime_filters(List *paths, const JoinTree *choice)
{
	ListCell *cell;

	foreach (cell, choice->spared_share > 0 ? paths : NIL)
	{
		Path *path = lfirst(cell);

		if (!IsA(path, HashPath))
			continue;

		const Path *scan = ((HashPath *) path)->jpath.outerjoinpath;
		Cost spared = choice->spared_share *
		              (scan->total_cost - scan->startup_cost + (scan->rows * cpu_operator_cost));

		path->total_cost = Max(path->total_cost - spared, path->startup_cost);
	}
}
