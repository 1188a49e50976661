/* Makes a relation's rows, and the paths that read it, follow pg_cbo's estimate. */
#include "postgres.h"

#include "access/amapi.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"

#include "compat.h"
#include "estimate/arithmetic.h"
#include "estimate/table.h"
#include "planner/access_cost.h"
#include "planner/page_cost.h"
#include "planner/scan_paths.h"
#include "statement/record.h"

/* A smaller correction does not change how a table is best read, and its paths are kept. */
#define REBUILD_FACTOR 2.0

/* Through an index, a smaller share of a table is always read sooner than all of it in order. */
#define SURELY_SELECTIVE 0.1

/* The index whose paths are being rebuilt. Its cost function takes no argument of the caller's. */
static amcostestimate_function *original_cost_functions;

/*
 * An index's own estimate knows nothing of the relation's rows. It cannot select fewer rows than
 * pass all filters, and where it applies them all it selects just those.
 */
static void
corrected_index_cost(PlannerInfo *root, IndexPath *path, double loops, Cost *startup, Cost *total,
                     Selectivity *selectivity, double *correlation, double *pages)
{
	const RelOptInfo *rel = path->indexinfo->rel;
	int position = 0;

	while (list_nth(rel->indexlist, position) != path->indexinfo)
		position++;
	original_cost_functions[position](root, path, loops, startup, total, selectivity, correlation,
	                                  pages);
	if (path->path.param_info != NULL || path->indexclauses == NIL || *selectivity <= 0)
		return;

	Selectivity passing = Min(rel->rows / Max(rel->tuples, 1), 1);
	int applied = 0;
	ListCell *cell;

	foreach (cell, path->indexclauses)
	{
		if (!list_member_ptr(rel->baserestrictinfo, lfirst_node(IndexClause, cell)->rinfo))
			return;
		applied += !lfirst_node(IndexClause, cell)->lossy;
	}
	if (passing > *selectivity || applied == list_length(rel->baserestrictinfo))
	{
		*total += (passing - *selectivity) * rel->tuples * cpu_index_tuple_cost;
		*total = Max(*total, *startup);
		*selectivity = passing;
	}
}

static void
create_corrected_index_paths(PlannerInfo *root, RelOptInfo *rel)
{
	amcostestimate_function *enclosing = original_cost_functions;
	amcostestimate_function *originals =
	    palloc(sizeof(amcostestimate_function) * list_length(rel->indexlist));
	ListCell *cell;

	foreach (cell, rel->indexlist)
	{
		IndexOptInfo *index = lfirst(cell);

		originals[foreach_current_index(cell)] = (amcostestimate_function) index->amcostestimate;
		index->amcostestimate = corrected_index_cost;
	}
	original_cost_functions = originals;
	PG_TRY();
	{
		create_index_paths(root, rel);
	}
	PG_FINALLY();
	{
		original_cost_functions = enclosing;
	}
	PG_END_TRY();
	foreach (cell, rel->indexlist)
		lfirst_node(IndexOptInfo, cell)->amcostestimate = originals[foreach_current_index(cell)];
}

/* Another extension's paths, and TID scans, which may be the only correct ones, must stay. */
static bool
has_only_ordinary_paths(const RelOptInfo *rel)
{
	ListCell *cell;

	foreach (cell, rel->pathlist)
	{
		NodeTag type = ((Path *) lfirst(cell))->pathtype;

		if (type != T_SeqScan && type != T_IndexScan && type != T_IndexOnlyScan &&
		    type != T_BitmapHeapScan && type != T_Gather && type != T_GatherMerge)
			return false;
	}
	return true;
}

static void
forget_paths(RelOptInfo *rel)
{
	rel->pathlist = NIL;
	rel->partial_pathlist = NIL;
	rel->ppilist = NIL;
}

static void
rebuild_table_paths(PlannerInfo *root, RelOptInfo *rel)
{
	forget_paths(rel);
	add_path(rel, create_seqscan_path(root, rel, rel->lateral_relids, 0));
	if (rel->consider_parallel && rel->lateral_relids == NULL)
	{
		int workers = compute_parallel_worker(rel, rel->pages, -1, max_parallel_workers_per_gather);

		if (workers > 0)
			add_partial_path(rel, create_seqscan_path(root, rel, NULL, workers));
		page_cost_share_among_workers(current_planning(), rel);
	}
	create_corrected_index_paths(root, rel);
}

static void
scale_paths(const RelOptInfo *rel, List *paths, double factor)
{
	ListCell *cell;

	foreach (cell, paths)
	{
		Path *path = lfirst(cell);

		if (bms_equal(PATH_REQ_OUTER(path), rel->lateral_relids))
			path->rows = clamp_row_est(path->rows * factor);
	}
}

static void
set_rows(RelOptInfo *rel, double rows)
{
	double factor = clamp_row_est(rows) / Max(rel->rows, 1);

	scale_paths(rel, rel->pathlist, factor);
	scale_paths(rel, rel->partial_pathlist, factor);
	rel->rows = clamp_row_est(rows);
}

static void
record_scan(PlannerInfo *root, const ScanEstimate *scan)
{
	record_estimate(root, scan->rel, scan->source);
	if (record_wants_reasons())
		record_arithmetic(root, scan->rel, scan_arithmetic(scan));
}

/*
 * With pages priced as in memory, PostgreSQL would read most of a table through an index: it
 * charges far too little for each entry. Such paths get the cost that pg_cbo's model gives them
 * beside a sequential scan. Returns whether any did.
 */
static bool
charge_for_long_index_scans(PlannerInfo *root, const ScanEstimate *scan)
{
	RelOptInfo *rel = scan->rel;
	Path *sequential = NULL;
	ListCell *cell;

	if (random_page_cost >= current_planning()->user_settings.random_page_cost || !enable_seqscan ||
	    rel->lateral_relids != NULL || !has_only_ordinary_paths(rel))
		return false;
	foreach (cell, rel->pathlist)
	{
		Path *path = lfirst(cell);

		if (path->pathtype == T_SeqScan)
			break;
		if (path->pathtype != T_IndexScan || path->param_info != NULL ||
		    ((const IndexPath *) path)->indexselectivity < SURELY_SELECTIVE)
			continue;

		double ratio = scan_path_cost(root, scan, path) / sequential_scan_cost(root, scan);

		if (ratio <= 1)
			continue;
		if (sequential == NULL)
			sequential = create_seqscan_path(root, rel, NULL, 0);
		path->total_cost = Max(path->total_cost, sequential->total_cost * ratio);
	}
	if (sequential == NULL)
		return false;

	/* Not add_path(), which would free paths that others may refer to. */
	rel->pathlist = lcons(sequential, rel->pathlist);
	return true;
}

/* Returns whether the relation has new paths. */
static bool
apply_to_leaf(PlannerInfo *root, const ScanEstimate *scan)
{
	RelOptInfo *rel = scan->rel;
	double factor = clamp_row_est(scan->rows) / Max(rel->rows, 1);
	bool is_table = table_is_plain(root, rel);

	if (is_table)
		rel->tuples = Max(scan->table_rows, 1);
	set_rows(rel, scan->rows);
	record_scan(root, scan);
	if (!is_table)
		return false;

	bool rebuilds =
	    (factor >= REBUILD_FACTOR || factor <= 1 / REBUILD_FACTOR) && has_only_ordinary_paths(rel);

	if (rebuilds)
		rebuild_table_paths(root, rel);
	return charge_for_long_index_scans(root, scan) || rebuilds;
}

static void
finish_paths(PlannerInfo *root, RelOptInfo *rel)
{
	if (rel->reloptkind == RELOPT_BASEREL && !compat_rel_is_topmost(root, rel))
		generate_useful_gather_paths(root, rel, false);
	set_cheapest(rel);
}

/* Sums the leaves' rows into an append relation, and renews its paths if theirs are new. */
static void
apply_to_append(PlannerInfo *root, RelOptInfo *rel, bool has_new_paths)
{
	List *children = table_children(root, rel);
	double rows = 0;
	ListCell *cell;

	if (children == NIL)
		return;
	check_stack_depth();
	foreach (cell, children)
	{
		apply_to_append(root, lfirst(cell), has_new_paths);
		rows += ((RelOptInfo *) lfirst(cell))->rows;
	}
	set_rows(rel, rows);
	if (!has_new_paths)
		return;
	forget_paths(rel);
	add_paths_to_append_rel(root, rel, children);
	finish_paths(root, rel);
}

void
reprice_scan_paths(PlannerInfo *root, const ScanEstimate *scan)
{
	if (table_is_plain(root, scan->rel) && charge_for_long_index_scans(root, scan))
		set_cheapest(scan->rel);
}

void
apply_scan_estimate(PlannerInfo *root, const ScanEstimate *scan)
{
	bool has_new_paths = false;
	ListCell *cell;

	if (strcmp(scan->source, "postgres") == 0)
		return;
	foreach (cell, scan->leaves != NIL ? scan->leaves : list_make1((ScanEstimate *) scan))
	{
		const ScanEstimate *leaf = lfirst(cell);

		if (apply_to_leaf(root, leaf))
		{
			finish_paths(root, leaf->rel);
			has_new_paths = true;
		}
	}
	if (scan->leaves == NIL)
		return;
	scan->rel->tuples = Max(scan->table_rows, 1);
	apply_to_append(root, scan->rel, has_new_paths);

	/* Each leaf is rounded up to one row, which many of them would add up. */
	set_rows(scan->rel, scan->rows);
	record_scan(root, scan);
}
