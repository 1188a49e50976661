/*
 * Follows a join's probe keys down the plan, to the scans that they come from.
 *
 * A row may be dropped below a node if that takes from the node's output only rows with the same
 * key, and adds none. That holds for:
 *
 * - a projection, an Append, and either side of an inner join;
 * - the preserved side of a left, semi or anti join;
 * - a column that an inner or semi join makes equal to the key;
 * - a node that stores rows, if the source join runs once: what is stored would outlive its keys;
 * - a grouping by the key, if all the rows of a key go together. Half a group would be dropped
 *   later too, but an expression might first fail on its aggregates.
 *
 * The key is then computed for rows that the query might never have computed it for, so it must be
 * unable to fail.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_am.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "runtime/filter_state.h"
#include "settings.h"

/* About 1,000 rows. Cheaper inputs get no filter. */
#define MIN_INPUT_COST 15.0

/* The search at one node. Its target's keys are over that node's output, and then over its input.
 */
typedef struct Trace
{
	const FilterKey *equalities;
	bool may_pass_stores;
	double loops;
	bool is_in_append;
	FilterTarget target;
} Trace;

static List *trace_node(Trace trace, PlanState *node);

Var *
filter_key_column(Expr *key)
{
	while (key != NULL && IsA(key, RelabelType))
		key = ((RelabelType *) key)->arg;
	return key != NULL && IsA(key, Var) ? (Var *) key : NULL;
}

const char *
filter_column_name(const FilterTarget *target, int key)
{
	const ScanState *node = target->node;
	const Var *column = filter_key_column(target->keys[key]);

	if (column != NULL && IsA(node, IndexOnlyScanState))
		column = filter_key_column(
		    get_tle_by_resno(((IndexOnlyScan *) node->ps.plan)->indextlist, column->varattno)
		        ->expr);
	if (column == NULL)
		return NULL;
	if (node->ss_currentRelation != NULL)
		return NameStr(
		    TupleDescAttr(RelationGetDescr(node->ss_currentRelation), column->varattno - 1)
		        ->attname);

	const Alias *names = exec_rt_fetch(((Scan *) node->ps.plan)->scanrelid, node->ps.state)->eref;

	return column->varattno <= list_length(names->colnames)
	           ? strVal(list_nth(names->colnames, column->varattno - 1))
	           : NULL;
}

static bool
function_may_fail(Oid function, void *unused)
{
	return !get_func_leakproof(function) || func_volatile(function) != PROVOLATILE_IMMUTABLE;
}

static bool
key_may_fail(Node *node, void *unused)
{
	if (node == NULL)
		return false;
	switch (nodeTag(node))
	{
		case T_Var:
			return ((Var *) node)->varattno <= 0;
		case T_Const:
		case T_List:
		case T_RelabelType:
		case T_FuncExpr:
		case T_OpExpr:
			return check_functions_in_node(node, function_may_fail, NULL) ||
			       expression_tree_walker(node, key_may_fail, NULL);
		default:
			return true;
	}
}

static bool
is_usable(Expr *key)
{
	return key != NULL && !key_may_fail((Node *) key, NULL) && contain_var_clause((Node *) key);
}

static Node *
replace_columns(Node *node, void *target_list)
{
	if (node != NULL && IsA(node, Var))
		return (Node *) list_nth_node(TargetEntry, target_list, ((Var *) node)->varattno - 1)->expr;
	return expression_tree_mutator(node, replace_columns, target_list);
}

/* Restates the keys over the node's input. Is any left? */
static bool
pass_projection(Trace *trace, const Plan *plan)
{
	bool has_key = false;

	for (int i = 0; i < MAX_FILTER_KEYS; i++)
	{
		if (trace->target.keys[i] == NULL)
			continue;

		Expr *key = (Expr *) replace_columns((Node *) trace->target.keys[i], plan->targetlist);

		trace->target.keys[i] = is_usable(key) ? key : NULL;
		has_key |= trace->target.keys[i] != NULL;
	}
	return has_key;
}

static bool
reads_other_side(Node *node, void *side)
{
	if (node != NULL && IsA(node, Var))
		return ((Var *) node)->varno != *(int *) side;
	return expression_tree_walker(node, reads_other_side, side);
}

static bool
is_same_equality(const FilterKey *key, Oid equality, Oid collation)
{
	return collation == key->collation && equality_ops_are_compatible(key->equality, equality);
}

/* What one of the clauses makes equal to the key on the given side of their join, or NULL. */
static Expr *
equal_on_side(const FilterKey *equality, Expr *key, List *clauses, int side)
{
	const Var *column = filter_key_column(key);
	ListCell *cell;

	foreach (cell, column != NULL ? clauses : NIL)
	{
		const OpExpr *clause = lfirst_node(OpExpr, cell);
		Expr *wanted = side == OUTER_VAR ? linitial(clause->args) : lsecond(clause->args);
		const Var *other =
		    filter_key_column(side == OUTER_VAR ? lsecond(clause->args) : linitial(clause->args));

		if (other != NULL && other->varno == column->varno && other->varattno == column->varattno &&
		    exprType((Node *) wanted) == exprType((Node *) key) && is_usable(wanted) &&
		    is_same_equality(equality, clause->opno, clause->inputcollid))
			return wanted;
	}
	return NULL;
}

static List *
trace_join_side(Trace trace, PlanState *input, int side, List *equalities)
{
	for (int i = 0; i < MAX_FILTER_KEYS; i++)
		if (reads_other_side((Node *) trace.target.keys[i], &side))
			trace.target.keys[i] =
			    equal_on_side(&trace.equalities[i], trace.target.keys[i], equalities, side);
	trace.target.joins_between++;
	trace.is_in_append = false;
	return trace_node(trace, input);
}

static List *
trace_join(Trace trace, PlanState *node)
{
	JoinType type = ((const Join *) node->plan)->jointype;
	bool needs_match = type == JOIN_INNER || type == JOIN_SEMI;
	List *equalities = NIL;

	if (!needs_match && type != JOIN_LEFT && type != JOIN_ANTI)
		return NIL;
	if (needs_match && IsA(node, HashJoinState))
		equalities = ((const HashJoin *) node->plan)->hashclauses;
	else if (needs_match && IsA(node, MergeJoinState))
		equalities = ((const MergeJoin *) node->plan)->mergeclauses;

	List *targets = trace_join_side(trace, outerPlanState(node), OUTER_VAR, equalities);

	/* A merge join goes back over its inner rows, and must find them as they were. */
	if (!needs_match || IsA(node, MergeJoinState))
		return targets;
	if (IsA(node, NestLoopState))
		trace.loops *= outerPlan(node->plan)->plan_rows;
	return list_concat(targets,
	                   trace_join_side(trace, innerPlanState(node), INNER_VAR, equalities));
}

static List *
trace_members(Trace trace, const PlanState *append, PlanState **members, int nmembers)
{
	List *targets = NIL;

	/* A group might span a member that gets the filter and one that does not. */
	if (trace.target.is_grouped)
		return NIL;
	if (!trace.is_in_append)
		trace.target.expected_rows = trace.loops * append->plan->plan_rows;
	trace.is_in_append = true;
	trace.target.is_below_append = true;
	for (int i = 0; i < nmembers; i++)
		targets = list_concat(targets, trace_node(trace, members[i]));
	return targets;
}

static List *
trace_store(Trace trace, PlanState *node)
{
	if (!trace.may_pass_stores)
		return NIL;
	if (!IsA(node, MemoizeState) && bms_is_empty(node->plan->extParam))
		trace.loops = 1;
	trace.target.is_behind_store = true;
	return trace_node(trace, outerPlanState(node));
}

static List *
trace_grouping(Trace trace, PlanState *node, int ncolumns, const AttrNumber *columns,
               const Oid *equalities, const Oid *collations)
{
	for (int i = 0; i < MAX_FILTER_KEYS; i++)
	{
		const Var *column = filter_key_column(trace.target.keys[i]);
		bool is_grouped_by = false;

		for (int j = 0; j < ncolumns && column != NULL; j++)
			is_grouped_by |= columns[j] == column->varattno &&
			                 is_same_equality(&trace.equalities[i], equalities[j], collations[j]);
		if (!is_grouped_by)
			trace.target.keys[i] = NULL;
	}
	trace.target.joins_between++;
	trace.is_in_append = false;
	return trace_store(trace, node);
}

static List *
trace_aggregate(Trace trace, PlanState *node)
{
	const Agg *plan = (const Agg *) node->plan;

	if (plan->groupingSets != NIL)
		return NIL;

	/* A partial aggregate's groups are arbitrary parts anyway. */
	trace.target.is_grouped |= !DO_AGGSPLIT_SKIPFINAL(plan->aggsplit);
	return trace_grouping(trace, node, plan->numCols, plan->grpColIdx, plan->grpOperators,
	                      plan->grpCollations);
}

static List *
trace_unique(Trace trace, PlanState *node)
{
	const Unique *plan = (const Unique *) node->plan;

	trace.target.is_grouped = true;
	return trace_grouping(trace, node, plan->numCols, plan->uniqColIdx, plan->uniqOperators,
	                      plan->uniqCollations);
}

static List *
target_at(Trace trace, PlanState *node)
{
	FilterTarget *target = palloc(sizeof(FilterTarget));
	double rows = node->plan->plan_rows;

	*target = trace.target;
	target->node = (ScanState *) node;

	/* The filter comes before the scan's own conditions. */
	if (IsA(node, SeqScanState) && !node->plan->parallel_aware)
		rows = Max(rows, target->node->ss_currentRelation->rd_rel->reltuples);
	target->expected_rows = Max(trace.is_in_append ? target->expected_rows : 0, trace.loops * rows);
	return list_make1(target);
}

static List *
trace_subquery(Trace trace, PlanState *node)
{
	List *targets = trace_node(trace, ((SubqueryScanState *) node)->subplan);

	return targets != NIL ? targets : target_at(trace, node);
}

/* Its workers report through the counter of rechecked rows, which a B-tree leaves unused. */
static bool
scans_btree(const IndexOnlyScanState *node)
{
	Oid index = ((const IndexOnlyScan *) node->ss.ps.plan)->indexid;
	HeapTuple entry = SearchSysCache1(RELOID, ObjectIdGetDatum(index));

	if (entry == NULL)
		return false;

	bool is_btree = ((Form_pg_class) GETSTRUCT(entry))->relam == BTREE_AM_OID;

	ReleaseSysCache(entry);
	return is_btree;
}

static List *
trace_node(Trace trace, PlanState *node)
{
	check_stack_depth();
	if (node == NULL ||
	    (trace.loops * node->plan->total_cost < MIN_INPUT_COST && !trace.is_in_append &&
	     !cbo_force_rewrites) ||
	    !pass_projection(&trace, node->plan))
		return NIL;
	trace.target.path = bms_add_member(bms_copy(trace.target.path), node->plan->plan_node_id);
	switch (nodeTag(node))
	{
		case T_SeqScanState:
		case T_IndexScanState:
		case T_BitmapHeapScanState:
		case T_TidRangeScanState:
		case T_SampleScanState:
		case T_CteScanState:
		case T_FunctionScanState:
			return target_at(trace, node);
		case T_IndexOnlyScanState:
			return scans_btree((IndexOnlyScanState *) node) ? target_at(trace, node) : NIL;
		case T_SubqueryScanState:
			return trace_subquery(trace, node);
		case T_ResultState:
			return trace_node(trace, outerPlanState(node));
		case T_HashJoinState:
		case T_MergeJoinState:
		case T_NestLoopState:
			return trace_join(trace, node);
		case T_AppendState:
			return trace_members(trace, node, ((AppendState *) node)->appendplans,
			                     ((AppendState *) node)->as_nplans);
		case T_MergeAppendState:
			return trace_members(trace, node, ((MergeAppendState *) node)->mergeplans,
			                     ((MergeAppendState *) node)->ms_nplans);
		case T_HashState:
		case T_SortState:
		case T_IncrementalSortState:
		case T_MaterialState:
		case T_MemoizeState:
			return trace_store(trace, node);
		case T_AggState:
			return trace_aggregate(trace, node);
		case T_UniqueState:
			return trace_unique(trace, node);
		default:
			return NIL;
	}
}

List *
filter_find_targets(HashJoinState *join, const FilterKey *equalities, Expr **keys,
                    bool may_pass_stores)
{
	Trace trace = {.equalities = equalities, .may_pass_stores = may_pass_stores, .loops = 1};

	for (int i = 0; i < MAX_FILTER_KEYS; i++)
		trace.target.keys[i] = is_usable(keys[i]) ? keys[i] : NULL;
	return trace_node(trace, outerPlanState(join));
}
