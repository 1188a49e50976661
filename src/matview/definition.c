/* Reads a materialized view's definition, or finds why queries cannot be matched with it. */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_statistic_ext.h"
#include "common/hashfn.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteHandler.h"
#include "rewrite/rewriteManip.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "certificate/witness.h"
#include "compat.h"
#include "matview/block.h"
#include "matview/definition.h"
#include "matview/locks.h"
#include "rewrite/aggregate_keys.h"
#include "rewrite/columns.h"
#include "rewrite/regions.h"
#include "trees/volatility.h"

/* Views can name each other in a circle. */
#define MOST_VIEW_EXPANSIONS 100

Query *
definition_stored_query(Relation view)
{
	return linitial_node(Query, view->rd_rules->rules[0]->actions);
}

static const char *
locked_flaw(Definition *definition, Oid relid)
{
	if (get_rel_relkind(relid) == '\0')
		return "a relation that it reads was dropped";
	definition->locked = relid;
	return "another transaction has locked a relation that it reads";
}

static const char *
expand_view(Definition *definition, RangeTblEntry *rte)
{
	if (list_length(definition->views) == MOST_VIEW_EXPANSIONS)
		return "it reads too many views";
	definition->views = lappend_oid(definition->views, rte->relid);

	Relation view = open_without_waiting(rte->relid);

	if (view == NULL)
		return locked_flaw(definition, rte->relid);
	rte->rtekind = RTE_SUBQUERY;
	rte->subquery = copyObject(get_view_query(view));
	rte->security_barrier = RelationIsSecurityView(view);
	relation_close(view, NoLock);
	return rte->security_barrier ? "it reads a view that is a security barrier" : NULL;
}

/* PostgreSQL's rewriter would wait for locks, and apply the current role's row security. */
static const char *
expand_views(Definition *definition, Query *query)
{
	const char *flaw = NULL;
	ListCell *cell;

	check_stack_depth();
	foreach (cell, query->cteList)
		if (flaw == NULL)
			flaw = expand_views(definition, (Query *) lfirst_node(CommonTableExpr, cell)->ctequery);
	foreach (cell, query->rtable)
	{
		RangeTblEntry *rte = lfirst(cell);

		if (flaw == NULL && rte->rtekind == RTE_RELATION && rte->relkind == RELKIND_VIEW &&
		    rte->inFromCl)
			flaw = expand_view(definition, rte);
		if (flaw == NULL && rte->rtekind == RTE_SUBQUERY)
			flaw = expand_views(definition, rte->subquery);
	}
	return flaw;
}

static const char *
flaw_of_clauses(const Query *query)
{
	if (query->limitCount != NULL || query->limitOffset != NULL)
		return "it has LIMIT or OFFSET";
	if (query->hasWindowFuncs)
		return "it has a window function";
	if (query->setOperations != NULL)
		return "it has UNION, INTERSECT or EXCEPT";
	if (query->groupingSets != NIL)
		return "it has grouping sets";
	if (query->hasDistinctOn)
		return "it has DISTINCT ON";
	if (query->distinctClause != NIL && (query->hasAggs || query->groupClause != NIL))
		return "it has both DISTINCT and aggregation";
	if (query->havingQual != NULL && query->groupClause == NIL)
		return "it has HAVING without GROUP BY";
	if (query->hasTargetSRFs)
		return "it has a set-returning function";
	if (query->hasSubLinks)
		return "it has a subquery in an expression";
	if (query->rowMarks != NIL)
		return "it locks rows";
	if (query_has_lateral_item(query))
		return "it has a lateral item in FROM";
	if (query_reads_row_of_join(query))
		return "it reads the whole row of a join";
	return tree_is_volatile((Node *) query) ? "it calls a volatile function" : NULL;
}

static const char *
flaw_of_item(Definition *definition, const BlockItem *item)
{
	if (item->relid == 0)
		return "it has a full join, or an outer join to a join";
	if (item->table == NULL)
		return "its FROM has something other than tables and subqueries that only join and filter";

	Relation table = open_without_waiting(item->table->relid);

	if (table == NULL)
		return locked_flaw(definition, item->table->relid);

	char kind = table->rd_rel->relkind;
	bool is_usable = RelationGetRelid(table) >= FirstNormalObjectId &&
	                 (kind == RELKIND_PARTITIONED_TABLE ||
	                  (kind == RELKIND_RELATION && witness_is_possible(table)));

	relation_close(table, NoLock);
	return is_usable ? NULL
	                 : psprintf("it reads \"%s\", which is not an ordinary table",
	                            get_rel_name(item->table->relid));
}

static Node *
renumber(Node *node, void *context)
{
	const int *relids = context;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, renumber, context);

	const Var *column = (Var *) node;

	return (Node *) makeVar(relids[column->varno - 1], column->varattno, column->vartype,
	                        column->vartypmod, column->varcollid, 0);
}

Node *
renumber_columns(Node *expression, const int *relids)
{
	return renumber(expression, unconstify(int *, relids));
}

/* The scale of what EXTRACT returns depends on the field alone. */
static bool
equal_keys_are_identical(const Expr *key)
{
	Oid function = IsA(key, FuncExpr) ? ((const FuncExpr *) key)->funcid : InvalidOid;

	if (function == F_EXTRACT_TEXT_DATE || function == F_EXTRACT_TEXT_TIMESTAMP ||
	    function == F_EXTRACT_TEXT_TIMESTAMPTZ)
		return IsA(linitial(((const FuncExpr *) key)->args), Const);
	return expression_has_exact_equality(key);
}

static const char *
describe_grouping(Definition *definition, const Query *query, List *outputs)
{
	ListCell *cell;

	definition->is_grouped =
	    query->hasAggs || query->groupClause != NIL || query->distinctClause != NIL;
	foreach (cell, query->groupClause != NIL ? query->groupClause : query->distinctClause)
	{
		SortGroupClause *clause = lfirst(cell);
		Node *key = get_sortgroupclause_expr(clause, outputs);

		if (clause->eqop != lookup_type_cache(exprType(key), TYPECACHE_EQ_OPR)->eq_opr)
			return "it groups by an equality other than the type's own";
		definition->grouping = lappend(definition->grouping, key);
	}
	return NULL;
}

static void
describe_outputs(Definition *definition, List *outputs)
{
	bool keys_are_identical = true;
	ListCell *cell;

	foreach (cell, definition->grouping)
		keys_are_identical &= equal_keys_are_identical(lfirst(cell));
	foreach (cell, outputs)
	{
		const TargetEntry *written = lfirst(cell);
		TargetEntry *output = makeTargetEntry(written->expr, written->resno, NULL, false);
		bool is_key = list_member(definition->grouping, output->expr);

		if (written->resjunk)
			continue;
		if (contain_aggs_of_level((Node *) output->expr, 0))
			definition->totals = lappend(definition->totals, output);
		else if (!contain_var_clause((Node *) output->expr))
			continue; /* a query has a constant's value even where the view has no row */
		else if (keys_are_identical || (is_key && equal_keys_are_identical(output->expr)))
			definition->columns = lappend(definition->columns, output);
		else if (is_key)
			definition->loose_columns = lappend(definition->loose_columns, output);
	}
}

static bool
note_columns(Node *node, Definition *definition)
{
	if (node == NULL || !IsA(node, Var))
		return expression_tree_walker(node, note_columns, definition);

	ViewTable *table = &definition->tables[((Var *) node)->varno - 1];

	table->columns = bms_add_member(table->columns, ((Var *) node)->varattno);
	return false;
}

/* The expression of a virtual column can change while the rows stay as they are. */
static bool
reads_virtual_column(const Definition *definition)
{
	for (int i = 0; i < definition->ntables; i++)
		for (int attnum = -1;
		     (attnum = bms_next_member(definition->tables[i].columns, attnum)) >= 0;)
			if (compat_is_virtual_column(definition->tables[i].relid, (AttrNumber) attnum))
				return true;
	return false;
}

/*
 * The parser lets a primary key vouch for its table's other columns, although the key does not
 * cover the table's children. Such a column may differ within a group.
 */
static bool
relies_on_key_of_parent(Node *node, Definition *definition)
{
	if (node == NULL || IsA(node, Aggref) || list_member(definition->grouping, node))
		return false;
	if (!IsA(node, Var))
		return expression_tree_walker(node, relies_on_key_of_parent, definition);

	const ViewTable *table = &definition->tables[((Var *) node)->varno - 1];

	return table->with_children && get_rel_relkind(table->relid) == RELKIND_RELATION &&
	       has_subclass(table->relid);
}

static const char *
describe_block(Definition *definition, const QueryBlock *block)
{
	int *positions = palloc0(list_length(block->query->rtable) * sizeof(int));
	List *everything = NIL;
	ListCell *cell;

	if (block->items == NIL || list_length(block->items) > MOST_VIEW_TABLES)
		return block->items == NIL ? "it reads no table" : "it joins too many tables";
	definition->tables = palloc0(list_length(block->items) * sizeof(ViewTable));
	foreach (cell, block->items)
	{
		const BlockItem *item = lfirst(cell);
		const char *flaw = flaw_of_item(definition, item);

		if (flaw != NULL)
			return flaw;
		positions[item->relid - 1] = definition->ntables + 1;

		ViewTable table = {item->table->relid, item->table->inh, item->left_join != 0,
		                   (List *) renumber_columns((Node *) item->on, positions), NULL};

		definition->tables[definition->ntables++] = table;
		everything = lappend(everything, table.on);
		definition->hash = hash_combine64(definition->hash, ((uint64) table.relid << 2) +
		                                                        (table.with_children ? 2 : 0) +
		                                                        table.is_left_joined);
	}

	List *outputs = (List *) renumber_columns((Node *) block->query->targetList, positions);

	definition->conjuncts = (List *) renumber_columns((Node *) block->conjuncts, positions);
	definition->having = (List *) renumber_columns((Node *) block->having, positions);
	everything = list_make4(everything, outputs, definition->conjuncts, definition->having);

	const char *flaw = calls_collect(&definition->calls, (Node *) everything);

	if (flaw == NULL)
		flaw = describe_grouping(definition, block->query, outputs);
	if (flaw != NULL)
		return flaw;
	note_columns((Node *) everything, definition);
	if (reads_virtual_column(definition))
		return "it reads a virtual generated column";
	if (definition->is_grouped &&
	    relies_on_key_of_parent((Node *) list_make2(outputs, definition->having), definition))
		return "it relies on the primary key of a table that has children";
	describe_outputs(definition, outputs);

	const char *text = nodeToString(everything);

	definition->hash =
	    hash_bytes_extended((const uint8 *) text, (int) strlen(text), definition->hash);
	return NULL;
}

static bool
has_user_code(int cache, Oid oid, AttrNumber column)
{
	HeapTuple tuple = SearchSysCacheCopy1(cache, ObjectIdGetDatum(oid));
	bool is_null = true;
	Datum tree = HeapTupleIsValid(tuple) ? SysCacheGetAttr(cache, tuple, column, &is_null) : 0;
	Calls calls = {0};

	return !is_null && (calls_collect(&calls, stringToNode(TextDatumGetCString(tree))) != NULL ||
	                    calls.has_user_code);
}

/* The planner evaluates these expressions as the querying role, and believes what they say. */
static bool
planner_would_run_user_code(Relation view)
{
	bool would = false;
	ListCell *cell;

	foreach (cell, RelationGetIndexList(view))
		would = would || has_user_code(INDEXRELID, lfirst_oid(cell), Anum_pg_index_indexprs) ||
		        has_user_code(INDEXRELID, lfirst_oid(cell), Anum_pg_index_indpred);
	foreach (cell, RelationGetStatExtList(view))
		would =
		    would || has_user_code(STATEXTOID, lfirst_oid(cell), Anum_pg_statistic_ext_stxexprs);
	return would;
}

Definition *
definition_of(Relation view)
{
	Definition *definition = palloc0(sizeof(Definition));
	Query *query = copyObject(definition_stored_query(view));

	definition->flaw =
	    witness_is_possible(view) ? expand_views(definition, query) : "it is not stored as a heap";
	if (definition->flaw == NULL)
		definition->flaw = flaw_of_clauses(query);
	if (definition->flaw == NULL)
		definition->flaw = describe_block(definition, block_of(query, NULL));
	definition->calls.has_user_code |= planner_would_run_user_code(view);
	return definition;
}

static bool
collect_positions(Node *node, TableSet *tables)
{
	if (node != NULL && IsA(node, Var))
		*tables |= TABLE_BIT(((Var *) node)->varno - 1);
	return expression_tree_walker(node, collect_positions, tables);
}

TableSet
definition_tables_in(Node *expression)
{
	TableSet tables = 0;

	collect_positions(expression, &tables);
	return tables;
}

List *
definition_join(const Definition *definition, int source, int partner)
{
	TableSet pair = TABLE_BIT(source) | TABLE_BIT(partner);
	List *conditions = definition->tables[partner].on;
	ListCell *cell;

	foreach (cell, definition->tables[partner].is_left_joined ? NIL : definition->conjuncts)
	{
		TableSet tables = definition_tables_in(lfirst(cell));

		if (tables == pair || tables == TABLE_BIT(partner))
			conditions = lappend(conditions, lfirst(cell));
	}
	return source != partner && definition_tables_in((Node *) conditions) == pair ? conditions
	                                                                              : NIL;
}
