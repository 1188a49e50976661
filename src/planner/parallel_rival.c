/*
 * Looks for a tree that costs more work than the best one, and less time when workers share it.
 *
 * Workers can share only the joins above the scan of a large table. The best tree often starts from
 * a small one and probes the rest, so that PostgreSQL would have no parallel plan to consider.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"

#include "estimate/units.h"
#include "planner/access_cost.h"
#include "planner/parallel_rival.h"
#include "statement/planning.h"

/* Returns whether workers can scan any relation. */
static bool
describe_shared_scans(JoinProblem *problem)
{
	bool has_any = false;

	for (int i = 0; i < problem->graph.nrels; i++)
	{
		const ScanEstimate *scan = problem->rels[i].scan;
		GraphRel *target = &problem->graph.rels[i];

		if (scan->rel->partial_pathlist == NIL)
			continue;

		Path *path = linitial(scan->rel->partial_pathlist);
		double work = scan->leaves != NIL || scan->rel->rtekind != RTE_RELATION
		                  ? target->scan_cost
		                  : scan_path_cost(problem->root, scan, path);

		target->shared_speedup = workers_speedup(path->parallel_workers);
		target->shared_scan_cost = work / target->shared_speedup;
		has_any = true;
	}
	return has_any;
}

static bool
is_same_tree(const JoinTree *a, const JoinTree *b)
{
	if (!relset_equal(a->set, b->set) || a->method != b->method)
		return false;
	return a->rel >= 0 || (is_same_tree(a->outer, b->outer) && is_same_tree(a->inner, b->inner));
}

Proposal *
propose_parallel_rival(JoinProblem *problem, const SearchRequest *request, const JoinTree *best,
                       double time)
{
	double start = parallel_setup_cost * NANOSECONDS_PER_COST_UNIT;
	CostModel model = *request->model;
	SearchRequest shared = *request;

	if (!model.extended || time <= 2 * start || !describe_shared_scans(problem))
		return NULL;
	model.is_parallel = true;
	shared.model = &model;

	SearchResult result = search_join_order(&shared);

	current_planning()->steps_spent += result.steps;
	if (result.outcome != SEARCH_FOUND || result.tree->cost + start >= time ||
	    is_same_tree(result.tree, best))
		return NULL;

	Proposal *rival = palloc0(sizeof(Proposal));

	rival->tree = result.tree;
	return rival;
}
