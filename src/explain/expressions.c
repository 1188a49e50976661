/*
 * Adds to the tree what each node filters, joins, groups and projects. It walks the executor's
 * nodes, because the name of a parameter is found among a node's ancestors there.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/ruleutils.h"

#include "compat.h"
#include "explain/expressions.h"
#include "explain/names.h"
#include "trees/detail.h"
#include "trees/plan_nodes.h"

typedef struct Walk
{
	ExplainState *es;
	TreeNode **nodes; /* by plan_node_id; NULL for those that the tree leaves out */
	int nnodes;
	Bitmapset *seen_subplans;
} Walk;

static List *
texts_of(const Walk *walk, Plan *plan, List *ancestors, const List *expressions)
{
	List *context = set_deparse_context_plan(walk->es->deparse_cxt, plan, ancestors);
	List *texts = NIL;
	ListCell *cell;

	foreach (cell, expressions)
		texts = lappend(texts, deparse_expression(lfirst(cell), context, true, false));
	return texts;
}

static void
add_expressions(const Walk *walk, TreeNode *node, const char *key, Plan *plan, List *ancestors,
                const List *expressions, const char *separator)
{
	if (expressions != NIL)
		detail_add_string(&node->details, key,
		                  join_strings(texts_of(walk, plan, ancestors, expressions), separator),
		                  DETAIL_ALWAYS);
}

/* What an index is searched by, or the tuple identifiers that are fetched. */
static List *
search_conditions(const Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_IndexScan:
			return ((const IndexScan *) plan)->indexqualorig;
		case T_IndexOnlyScan:
			return ((const IndexOnlyScan *) plan)->indexqual;
		case T_BitmapHeapScan:
			return ((const BitmapHeapScan *) plan)->bitmapqualorig;
		case T_TidRangeScan:
			return ((const TidRangeScan *) plan)->tidrangequals;
		default:
			return NIL;
	}
}

static List *
join_conditions(const Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_HashJoin:
			return list_concat_copy(((const HashJoin *) plan)->hashclauses,
			                        ((const Join *) plan)->joinqual);
		case T_MergeJoin:
			return list_concat_copy(((const MergeJoin *) plan)->mergeclauses,
			                        ((const Join *) plan)->joinqual);
		case T_NestLoop:
			return ((const Join *) plan)->joinqual;
		default:
			return NIL;
	}
}

static List *
input_columns(const Plan *plan, int count, const AttrNumber *positions)
{
	List *columns = NIL;

	for (int i = 0; i < count; i++)
		columns =
		    lappend(columns, get_tle_by_resno(outerPlan(plan)->targetlist, positions[i])->expr);
	return columns;
}

static List *
group_keys(const Plan *plan)
{
	ListCell *cell;

	if (IsA(plan, Group))
		return input_columns(plan, ((const Group *) plan)->numCols,
		                     ((const Group *) plan)->grpColIdx);
	if (!IsA(plan, Agg))
		return NIL;

	List *keys = NIL;

	/* With grouping sets, those of all the sets. */
	foreach (cell, lcons(unconstify(Plan *, plan), list_copy(((const Agg *) plan)->chain)))
		keys = list_concat_unique(keys, input_columns(plan, lfirst_node(Agg, cell)->numCols,
		                                              lfirst_node(Agg, cell)->grpColIdx));
	return keys;
}

static List *
aggregates(const Plan *plan)
{
	List *found = NIL;
	ListCell *cell;

	if (!IsA(plan, Agg))
		return NIL;
	foreach (cell, pull_var_clause((Node *) list_make2(plan->targetlist, plan->qual),
	                               PVC_INCLUDE_AGGREGATES | PVC_RECURSE_WINDOWFUNCS))
		if (IsA(lfirst(cell), Aggref))
			found = list_append_unique(found, lfirst(cell));
	return found;
}

static List *
output_columns(const Plan *plan)
{
	List *columns = NIL;
	ListCell *cell;

	/* Their target lists are not what they return. */
	if (IsA(plan, ModifyTable) || IsA(plan, ForeignScan) || IsA(plan, RecursiveUnion))
		return NIL;
	foreach (cell, plan->targetlist)
		if (!lfirst_node(TargetEntry, cell)->resjunk)
			columns = lappend(columns, lfirst_node(TargetEntry, cell)->expr);
	return columns;
}

static void
describe_node(const Walk *walk, TreeNode *node, Plan *plan, List *ancestors)
{
	List *filters = plan->qual;

	if (IsA(plan, Result))
		filters = list_concat_copy((List *) ((Result *) plan)->resconstantqual, filters);
	if (IsA(plan, TidScan))
		add_expressions(walk, node, "Search", plan, ancestors, ((TidScan *) plan)->tidquals,
		                " OR ");
	add_expressions(walk, node, "Search", plan, ancestors, search_conditions(plan), " AND ");
	add_expressions(walk, node, "Condition", plan, ancestors, join_conditions(plan), " AND ");
	if (outerPlan(plan) != NULL)
		add_expressions(walk, node, "Group By", outerPlan(plan), lcons(plan, list_copy(ancestors)),
		                group_keys(plan), ", ");
	add_expressions(walk, node, "Aggregates", plan, ancestors, aggregates(plan), ", ");
	add_expressions(walk, node, "Filter", plan, ancestors, filters, " AND ");
}

static TreeNode *
node_of(const Walk *walk, const PlanState *state)
{
	int id = state->plan->plan_node_id;

	return id < walk->nnodes && walk->nodes[id] != NULL && walk->nodes[id]->state == state
	           ? walk->nodes[id]
	           : NULL;
}

/* The node of the tree that stands for this one, which may only hand on its input's rows. */
static TreeNode *
standing_for(const Walk *walk, PlanState *state)
{
	while (state != NULL && node_of(walk, state) == NULL)
	{
		List *inputs = plan_input_states(state);

		state = inputs != NIL ? linitial(inputs) : NULL;
	}
	return state != NULL ? node_of(walk, state) : NULL;
}

static void
describe_plan(Walk *walk, PlanState *state, List *ancestors, bool is_top)
{
	Plan *plan = state->plan;
	TreeNode *node = standing_for(walk, state);
	List *below = lcons(plan, list_copy(ancestors));
	ListCell *cell;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	if (node != NULL && is_top)
		add_expressions(walk, node, "Project", plan, ancestors, output_columns(plan), ", ");
	if (node != NULL && node->state == state)
		describe_node(walk, node, plan, ancestors);
	else if (node != NULL && IsA(plan, Result) && !detail_exists(node->details, "Only If"))
		add_expressions(walk, node, "Only If", plan, ancestors,
		                (List *) ((Result *) plan)->resconstantqual, " AND ");
	foreach (cell, plan_input_states(state))
		describe_plan(walk, lfirst(cell), below, IsA(plan, SubqueryScan));
	foreach (cell, list_concat_copy(state->initPlan, state->subPlan))
	{
		const SubPlanState *subplan = lfirst(cell);

		if (bms_is_member(subplan->subplan->plan_id, walk->seen_subplans))
			continue;
		walk->seen_subplans = bms_add_member(walk->seen_subplans, subplan->subplan->plan_id);
		describe_plan(walk, subplan->planstate, lcons(subplan->subplan, list_copy(below)), true);
	}
}

void
explain_expressions(ExplainState *es, PlanState *top, TreeNode *tree)
{
	List *nodes = tree_nodes(tree);
	Walk walk = {.es = es};
	List *earlier = NIL;
	ListCell *cell;

	foreach (cell, nodes)
		walk.nnodes = Max(walk.nnodes, ((TreeNode *) lfirst(cell))->state->plan->plan_node_id + 1);
	walk.nodes = palloc0(sizeof(TreeNode *) * walk.nnodes);
	/* These details come before those that the nodes have already. */
	foreach (cell, nodes)
	{
		TreeNode *node = lfirst(cell);

		walk.nodes[node->state->plan->plan_node_id] = node;
		earlier = lappend(earlier, node->details);
		node->details = NIL;
	}
	describe_plan(&walk, top, NIL, true);
	foreach (cell, nodes)
		((TreeNode *) lfirst(cell))->details = list_concat(
		    ((TreeNode *) lfirst(cell))->details, list_nth(earlier, foreach_current_index(cell)));
}
