/* Flattens a query level: joins, plain subqueries, views and WITH queries become one join. */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/datum.h"

#include "compat.h"
#include "matview/block.h"
#include "rewrite/columns.h"
#include "rewrite/from_clause.h"
#include "rewrite/harmless.h"
#include "rewrite/regions.h"
#include "trees/volatility.h"

static void merge_subqueries(Query *query);

static bool
only_joins_and_filters(const Query *query)
{
	return query->commandType == CMD_SELECT && query->setOperations == NULL && !query->hasAggs &&
	       !query->hasWindowFuncs && !query->hasTargetSRFs && !query->hasSubLinks &&
	       query->groupClause == NIL && query->groupingSets == NIL && query->havingQual == NULL &&
	       query->sortClause == NIL && query->distinctClause == NIL && query->limitCount == NULL &&
	       query->limitOffset == NULL && query->rowMarks == NIL && query->cteList == NIL &&
	       query->jointree->fromlist != NIL && !query_has_lateral_item(query) &&
	       !query_reads_row_of_join(query) && !tree_is_volatile((Node *) query);
}

/* The WITH query of this level that only "rte" reads, if the planner would inline it. */
static CommonTableExpr *
private_cte(const Query *query, const RangeTblEntry *rte)
{
	ListCell *cell;

	foreach (cell, rte->rtekind == RTE_CTE && rte->ctelevelsup == 0 ? query->cteList : NIL)
	{
		CommonTableExpr *cte = lfirst(cell);

		if (strcmp(cte->ctename, rte->ctename) == 0 && cte->cterefcount == 1 &&
		    !cte->cterecursive && cte->ctematerialized != CTEMaterializeAlways)
			return cte;
	}
	return NULL;
}

static Query *
mergeable_subquery(const Query *query, int relid)
{
	const RangeTblEntry *rte = rt_fetch(relid, query->rtable);
	const CommonTableExpr *cte = private_cte(query, rte);
	Query *subquery = cte != NULL ? castNode(Query, cte->ctequery) : rte->subquery;

	if (subquery == NULL || rte->security_barrier || !only_joins_and_filters(subquery) ||
	    bms_is_member(0, columns_of_relation(query, columns_of_query(query), relid)))
		return NULL;
	return subquery;
}

/* Looks only where no outer join can null the subquery's outputs. */
static Node **
find_mergeable(const Query *query, Node **slot)
{
	Node **found = NULL;
	ListCell *cell;

	check_stack_depth();
	if (IsA(*slot, RangeTblRef))
		return mergeable_subquery(query, ((RangeTblRef *) *slot)->rtindex) != NULL ? slot : NULL;
	if (IsA(*slot, FromExpr))
	{
		foreach (cell, ((FromExpr *) *slot)->fromlist)
			if (found == NULL)
				found = find_mergeable(query, (Node **) &lfirst(cell));
		return found;
	}

	JoinExpr *join = castNode(JoinExpr, *slot);

	if (join->jointype == JOIN_INNER || join->jointype == JOIN_LEFT)
		found = find_mergeable(query, &join->larg);
	if (found == NULL && (join->jointype == JOIN_INNER || join->jointype == JOIN_RIGHT))
		found = find_mergeable(query, &join->rarg);
	return found;
}

static Node *
output_for(Var *column, replace_rte_variables_context *context)
{
	Node *output = copyObjectImpl(get_tle_by_resno(context->callback_arg, column->varattno)->expr);

	IncrementVarSublevelsUp(output, (int) column->varlevelsup, 0);
	return output;
}

static void
merge_subquery(Query *query, Node **slot)
{
	int relid = castNode(RangeTblRef, *slot)->rtindex;
	Query *subquery = mergeable_subquery(query, relid);

	query->cteList =
	    list_delete_ptr(query->cteList, private_cte(query, rt_fetch(relid, query->rtable)));
	merge_subqueries(subquery);
	OffsetVarNodes((Node *) subquery, list_length(query->rtable), 0);
	IncrementVarSublevelsUp((Node *) subquery, -1, 1);
	compat_append_range_table(query, subquery);
	query->hasRowSecurity |= subquery->hasRowSecurity;
	from_clause_vacate(query, bms_make_singleton(relid));
	*slot = (Node *) subquery->jointree;
	*query = *castNode(Query, replace_rte_variables((Node *) query, relid, 0, output_for,
	                                                subquery->targetList, NULL));
}

static void
resolve_join_columns(Query *query)
{
	ListCell *cell;

	if (!query_has_join(query))
		return;
	query->targetList = (List *) compat_expand_join_columns(query, (Node *) query->targetList);
	query->havingQual = compat_expand_join_columns(query, query->havingQual);
	query->jointree = (FromExpr *) compat_expand_join_columns(query, (Node *) query->jointree);
	compat_set_group_expressions(query, (List *) compat_expand_join_columns(
	                                        query, (Node *) compat_group_expressions(query)));
	foreach (cell, query->rtable)
		lfirst_node(RangeTblEntry, cell)->joinaliasvars = NIL;
}

static void
merge_subqueries(Query *query)
{
	Node **slot;

	check_stack_depth();
	resolve_join_columns(query);

	/* Grouping sets tell their keys apart by expression, so two must not become alike. */
	while (query->groupingSets == NIL &&
	       (slot = find_mergeable(query, (Node **) &query->jointree)) != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		merge_subquery(query, slot);
	}
}

static bool
is_variable(Node *node, void *params)
{
	if (node == NULL)
		return false;
	switch (nodeTag(node))
	{
		case T_Param:
			return params == NULL || ((Param *) node)->paramkind != PARAM_EXTERN;
		case T_ArrayCoerceExpr:
			return is_variable((Node *) ((ArrayCoerceExpr *) node)->arg, params);
		case T_ArrayExpr:
		case T_CollateExpr:
		case T_Const:
		case T_FuncExpr:
		case T_OpExpr:
		case T_RelabelType:
			return expression_tree_walker(node, is_variable, params);
		default:
			return true;
	}
}

static Node *
fold_constants(Node *node, void *params)
{
	if (node == NULL || IsA(node, Query) || IsA(node, Const))
		return node;
	if (is_variable(node, params) || !value_is_safe_to_fold(node))
		return expression_tree_mutator(node, fold_constants, params);

	PlannerGlobal global = {.type = T_PlannerGlobal, .boundParams = params};
	PlannerInfo root = {.type = T_PlannerInfo, .glob = &global};

	return eval_const_expressions(&root, node);
}

static List *
conjuncts_of(Node *condition, ParamListInfo params)
{
	List *conjuncts = NIL;
	ListCell *cell;

	foreach (cell, from_clause_split(fold_constants(condition, params)))
	{
		const Const *constant = lfirst(cell);

		if (!IsA(constant, Const) || constant->constisnull || !DatumGetBool(constant->constvalue))
			conjuncts = lappend(conjuncts, lfirst(cell));
	}
	return conjuncts;
}

static BlockItem *
add_item(QueryBlock *block, Node *node)
{
	BlockItem *item = palloc0(sizeof(BlockItem));

	item->node = node;
	block->items = lappend(block->items, item);
	if (!IsA(node, RangeTblRef))
		return item;
	item->relid = ((RangeTblRef *) node)->rtindex;

	const RangeTblEntry *rte = rt_fetch(item->relid, block->query->rtable);

	if (rte->rtekind == RTE_RELATION && rte->securityQuals == NIL && rte->tablesample == NULL)
		item->table = rte;
	return item;
}

/* Inner joins and filters above the preserved side of a left join can move above that join. */
static void
dissolve(QueryBlock *block, Node *node, ParamListInfo params)
{
	JoinExpr *join = IsA(node, JoinExpr) ? (JoinExpr *) node : NULL;
	ListCell *cell;

	check_stack_depth();
	if (IsA(node, FromExpr))
	{
		foreach (cell, ((FromExpr *) node)->fromlist)
			dissolve(block, lfirst(cell), params);
		block->conjuncts =
		    list_concat(block->conjuncts, conjuncts_of(((FromExpr *) node)->quals, params));
	}
	else if (join != NULL && join->jointype == JOIN_INNER)
		dissolve(block, (Node *) makeFromExpr(list_make2(join->larg, join->rarg), join->quals),
		         params);
	else if (join != NULL && (join->jointype == JOIN_LEFT || join->jointype == JOIN_RIGHT))
	{
		bool is_left = join->jointype == JOIN_LEFT;

		dissolve(block, is_left ? join->larg : join->rarg, params);

		BlockItem *item = add_item(block, is_left ? join->rarg : join->larg);

		item->left_join = join->rtindex;
		item->on = conjuncts_of(join->quals, params);
		rt_fetch(join->rtindex, block->query->rtable)->jointype = JOIN_LEFT;
	}
	else
		add_item(block, node);
}

QueryBlock *
block_of(Query *query, ParamListInfo params)
{
	if (query->commandType != CMD_SELECT || query->setOperations != NULL ||
	    query_has_lateral_item(query) || query_reads_row_of_join(query) ||
	    tree_is_volatile((Node *) query))
		return NULL;

	QueryBlock *block = palloc0(sizeof(QueryBlock));

	block->query = query;
	if (query->groupingSets == NIL)
		compat_drop_group_entry(query);
	merge_subqueries(query);
	query->targetList = (List *) fold_constants((Node *) query->targetList, NULL);
	compat_set_group_expressions(
	    query, (List *) fold_constants((Node *) compat_group_expressions(query), NULL));
	block->having = conjuncts_of(query->havingQual, NULL);
	dissolve(block, (Node *) query->jointree, params);
	return block;
}

static bool
collect_tables(Node *node, Bitmapset **relids)
{
	if (node == NULL || IsA(node, Query))
		return false;
	if (IsA(node, Var) && ((Var *) node)->varlevelsup == 0)
		*relids = bms_add_member(*relids, ((Var *) node)->varno);
	return expression_tree_walker(node, collect_tables, (void *) relids);
}

Bitmapset *
tables_read_by(Node *expression)
{
	Bitmapset *relids = NULL;

	collect_tables(expression, &relids);
	return relids;
}

static bool
add_shape(Node *node, uint32 *sum)
{
	if (node == NULL || IsA(node, Query))
		return false;

	uint32 own = nodeTag(node);

	if (IsA(node, OpExpr))
		own += ((OpExpr *) node)->opno;
	else if (IsA(node, FuncExpr))
		own += ((FuncExpr *) node)->funcid;
	else if (IsA(node, Const) && !((Const *) node)->constisnull)
		own += datum_image_hash(((Const *) node)->constvalue, ((Const *) node)->constbyval,
		                        ((Const *) node)->constlen);
	expression_tree_walker(node, add_shape, &own);
	*sum += murmurhash32(own);
	return false;
}

uint32
shape_hash(Node *expression)
{
	uint32 hash = 0;

	add_shape(expression, &hash);
	return hash;
}
