/* What testing a condition costs. */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"

#include "estimate/qual_cost.h"
#include "estimate/units.h"

/* A hashed subquery that costs less than this many calls of the plain one is the likely choice. */
#define CALLS_TO_PREFER_HASHING 1000

/*
 * An EXISTS under OR has two plans, and PostgreSQL picks one at the very end. Until then it charges
 * for the plain one, which can be a whole scan for each row. Sums up that overcharge.
 */
static bool
add_overcharge(Node *node, Cost *overcharge)
{
	if (node == NULL)
		return false;
	if (!IsA(node, AlternativeSubPlan))
		return expression_tree_walker(node, add_overcharge, overcharge);

	const SubPlan *plain = linitial(((AlternativeSubPlan *) node)->subplans);
	const SubPlan *hashed = llast(((AlternativeSubPlan *) node)->subplans);

	if (hashed->startup_cost < plain->per_call_cost * CALLS_TO_PREFER_HASHING)
		*overcharge += plain->per_call_cost - hashed->per_call_cost;
	return false;
}

double
qual_row_cost(PlannerInfo *root, List *restrictions)
{
	Cost overcharge = 0;
	QualCost cost;
	ListCell *cell;

	cost_qual_eval(&cost, restrictions, root);
	if (root->hasAlternativeSubPlans)
		foreach (cell, restrictions)
			add_overcharge((Node *) lfirst_node(RestrictInfo, cell)->clause, &overcharge);
	return Max(cost.per_tuple - overcharge, 0) * NANOSECONDS_PER_OPERATOR /
	       Max(cpu_operator_cost, DEFAULT_CPU_OPERATOR_COST / 10);
}
