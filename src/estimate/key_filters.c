/* Filters on a join key itself. One that holds on both sides of a join must count only once. */
#include "postgres.h"

#include "access/sysattr.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/restrictinfo.h"
#include "parser/parsetree.h"

#include "estimate/containment.h"
#include "estimate/key_filters.h"
#include "estimate/key_stats.h"
#include "estimate/table.h"

static double traced_share(PlannerInfo *root, Node *column, int depth);

static double
own_share(PlannerInfo *root, const RelOptInfo *rel, AttrNumber attnum)
{
	List *filters = NIL;
	ListCell *cell;

	foreach (cell, rel->baserestrictinfo)
	{
		Node *clause = (Node *) lfirst_node(RestrictInfo, cell)->clause;
		Bitmapset *columns = NULL;
		int only;

		pull_varattnos(clause, rel->relid, &columns);
		if (bms_get_singleton_member(columns, &only) &&
		    only == attnum - FirstLowInvalidHeapAttributeNumber &&
		    find_nonnullable_rels(clause) != NULL)
			filters = lappend(filters, lfirst(cell));
	}
	return filters != NIL ? clauselist_selectivity(root, filters, 0, JOIN_INNER, NULL) : 1;
}

static double
inner_share(PlannerInfo *root, RelOptInfo *rel, AttrNumber attnum, int depth)
{
	RangeTblEntry *rte = planner_rt_fetch(rel->relid, root);
	ListCell *cell;

	if (rte->rtekind == RTE_SUBQUERY && rte->inh)
	{
		double largest = 0;

		foreach (cell, table_children(root, rel))
		{
			AppendRelInfo *link = root->append_rel_array[((RelOptInfo *) lfirst(cell))->relid];
			double share =
			    traced_share(root, list_nth(link->translated_vars, attnum - 1), depth + 1);

			largest = Max(largest, share);
		}
		return largest > 0 ? largest : 1;
	}

	PlannerInfo *subroot = rte->rtekind == RTE_CTE ? cte_root(root, rte) : rel->subroot;

	if (subroot == NULL || subroot->simple_rel_array == NULL || rte->security_barrier)
		return 1;

	TargetEntry *output = get_tle_by_resno(subroot->parse->targetList, attnum);

	return output != NULL ? traced_share(subroot, (Node *) output->expr, depth + 1) : 1;
}

static double
traced_share(PlannerInfo *root, Node *column, int depth)
{
	Var *var;
	RelOptInfo *rel = depth <= MAX_TRACE_DEPTH ? rel_of_column(root, column, &var) : NULL;

	if (rel == NULL)
		return 1;

	double own = own_share(root, rel, var->varattno);

	if (rel->rtekind == RTE_RELATION)
		return own;

	double inner = inner_share(root, rel, var->varattno, depth);

	return Min(own, inner);
}

double
column_filter_share(PlannerInfo *root, Node *column)
{
	return traced_share(root, column, 0);
}

double
cte_filter_share(PlannerInfo *root, RelOptInfo *rel, List *restrictions)
{
	Bitmapset *columns = NULL;
	double share = 1;

	if (rel->rtekind != RTE_CTE)
		return 1;
	pull_varattnos((Node *) extract_actual_clauses(restrictions, false), rel->relid, &columns);
	for (int member = -1; (member = bms_next_member(columns, member)) >= 0;)
	{
		int attnum = member + FirstLowInvalidHeapAttributeNumber;

		if (attnum > 0)
			share *= inner_share(root, rel, (AttrNumber) attnum, 0);
	}
	return share > 0 ? share : 1;
}

/* Of a table's key, the distinct count covers only the partitions that the filters leave. */
static double
value_share(const JoinProblem *problem, const JoinKey *key)
{
	const ProblemRel *rel = &problem->rels[key->rel];
	double share = key->filter_share;

	if (rel->info->rtekind == RTE_RELATION)
		share = Max(share, problem_rel_pass_rate(rel));
	return share < 1 - key->null_share ? share / (1 - key->null_share) : 1;
}

/* The key's own filters keep or drop whole values. Only the others thin them at random. */
double
filtered_key_ndv(const JoinProblem *problem, const JoinKey *key, double ndv)
{
	const ScanEstimate *scan = problem->rels[key->rel].scan;
	double share = value_share(problem, key);
	double rows = Max(scan->table_rows * (1 - key->null_share) * share, scan->rows);

	return ndv_after_filter(ndv * share, rows, scan->rows / Max(rows, 1));
}

double
shared_domain_share(const JoinProblem *problem, const JoinKey *key, RelSet holders)
{
	double own = value_share(problem, key);
	double share = 1;

	for (int i = 0; i < key->equals->nkeys; i++)
	{
		const JoinKey *other = key->equals->keys[i];

		if (!relset_has(holders, other->rel) || other->filter_share >= 1)
			continue;

		double others = value_share(problem, other);
		double left = key->ndv > 0 && other->ndv > 0
		                  ? Max(key->ndv * own, other->ndv * others) / Max(key->ndv, other->ndv)
		                  : Max(own, others);

		share = Min(share, left);
	}
	return share;
}
