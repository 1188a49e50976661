/* Plans a query level that reads one relation. */
#include "postgres.h"

#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "parser/parsetree.h"

#include "estimate/scan_rows.h"
#include "estimate/units.h"
#include "hints/hints.h"
#include "monitor/missing_stats.h"
#include "monitor/warnings.h"
#include "planner/bucket_aggregate.h"
#include "planner/group_sizes.h"
#include "planner/ordered_scan.h"
#include "planner/scan_paths.h"
#include "planner/single_table.h"
#include "statement/effort.h"
#include "statement/planning.h"

/* The plan that takes min and max from the ends of indexes, if it beats the scan. */
static const Path *
cheaper_index_ends(const PlannerInfo *root, const RelOptInfo *rel)
{
	if (root->upper_rels[UPPERREL_GROUP_AGG] == NIL)
		return NULL;

	/* No other grouped path is made this early. */
	const RelOptInfo *grouped = linitial(root->upper_rels[UPPERREL_GROUP_AGG]);
	const Path *ends = grouped->pathlist != NIL ? linitial(grouped->pathlist) : NULL;

	return ends != NULL && ends->total_cost < ((Path *) linitial(rel->pathlist))->total_cost ? ends
	                                                                                         : NULL;
}

/* The time that PostgreSQL expects, if it may stop early. The paths are in order of total cost. */
static double
expected_time(PlannerInfo *root, const RelOptInfo *rel)
{
	const Path *ends = cheaper_index_ends(root, rel);
	double cost = (ends != NULL ? ends : (Path *) linitial(rel->pathlist))->total_cost;
	ListCell *cell;

	if (root->limit_tuples > 0)
		foreach (cell, rel->pathlist)
		{
			const Path *path = lfirst(cell);
			double share = Min(root->limit_tuples / Max(path->rows, 1), 1);

			if (pathkeys_contained_in(root->query_pathkeys, path->pathkeys))
				cost =
				    Min(cost, path->startup_cost + share * (path->total_cost - path->startup_cost));
		}
	return cost * NANOSECONDS_PER_COST_UNIT;
}

/* Do indexes apply all the filters, so that the first entry that each finds is a result? */
static bool
starts_at_a_match(const Path *path)
{
	List *members = NIL;
	ListCell *cell;

	if (IsA(path, IndexPath))
		return list_length(((const IndexPath *) path)->indexclauses) ==
		       list_length(((const IndexPath *) path)->indexinfo->indrestrictinfo);
	if (IsA(path, AppendPath))
		members = ((const AppendPath *) path)->subpaths;
	else if (IsA(path, MergeAppendPath))
		members = ((const MergeAppendPath *) path)->subpaths;
	foreach (cell, members)
		if (!starts_at_a_match(lfirst(cell)))
			return false;
	return members != NIL;
}

/* By key, or at an end of an index. No estimate would change such a plan. */
static bool
is_lookup(const PlannerInfo *root, const RelOptInfo *rel)
{
	ListCell *cell;

	if ((rel->rows <= 1 && rel->indexlist != NIL) || cheaper_index_ends(root, rel) != NULL)
		return true;
	foreach (cell, root->limit_tuples == 1 && root->query_pathkeys != NIL ? rel->pathlist : NIL)
	{
		const Path *path = lfirst(cell);

		if (pathkeys_contained_in(root->query_pathkeys, path->pathkeys) && starts_at_a_match(path))
			return true;
	}
	return false;
}

void
plan_single_table(PlannerInfo *root, RelOptInfo *rel)
{
	if (rel->pathlist == NIL || IS_DUMMY_REL(rel) || rel->rtekind == RTE_RESULT)
		return;

	ScanEstimate *hinted = statement_hints != NULL ? hints_estimate_single_table(root, rel) : NULL;

	if (hinted != NULL)
	{
		apply_scan_estimate(root, hinted);
		return;
	}
	warn_of_missing_statistics(root, rel);

	double budget = sampling_budget(expected_time(root, rel));

	/* A lookup is as it should be, and must not pay for finding that out. */
	if (budget == 0 && cbo_estimator == ESTIMATOR_SKETCH && is_lookup(root, rel))
		return;
	if ((rel->baserestrictinfo != NIL || budget > 0) && !hints_are_on_trial())
		missing_stats_note(root, rel);

	Bitmapset *wanted =
	    budget > 0 && !planner_rt_fetch(rel->relid, root)->inh ? grouping_columns(root, rel) : NULL;

	/* One column of a whole table has the distinct count of its statistics. */
	if (rel->baserestrictinfo == NIL && bms_num_members(wanted) == 1)
		wanted = NULL;

	ScanEstimate *scan =
	    estimate_scan(root, rel, wanted, planning_grant_sampling(Min(budget, MOST_TABLE_BUDGET)));

	apply_scan_estimate(root, scan);
	charge_for_late_matches(root, scan);
	if (wanted != NULL && scan->sample != NULL)
		size_groups(root, scan, scan->sample->passing, scan->sample->npassing);
	consider_bucket_aggregation(root, rel);
}
