/*
 * Repeats ORDER BY and LIMIT below joins that drop no rows, and in the branches of UNION ALL.
 *
 * A left join makes at least one row from each row of its preserved side. So does an inner join on
 * nothing but a foreign key that is relied on, once the rows with a null key are gone. The first n
 * rows of the result, in an order that this side decides, then come from this side's first n. Where
 * it decides only the leading keys, the rows that tie with the last one are needed too. Likewise,
 * the first n rows of a union are among the first n of its branches.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/int.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_clause.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/fmgroids.h"

#include "compat.h"
#include "rewrite/columns.h"
#include "rewrite/duplicates.h"
#include "rewrite/from_clause.h"
#include "rewrite/harmless.h"
#include "rewrite/key_joins.h"
#include "rewrite/rely.h"
#include "rewrite/rough_size.h"
#include "rewrite/sublinks.h"
#include "settings.h"
#include "trees/constants.h"

/* A literal or a parameter, without the cast to bigint that the parser adds. */
static Node *
limit_operand(Node *node)
{
	if (IsA(node, FuncExpr) && ((FuncExpr *) node)->funcid == F_INT8_INT4)
		return linitial(((FuncExpr *) node)->args);
	return node;
}

static bool
is_literal_count(Node *node, int64 *count)
{
	const Const *literal = (Const *) limit_operand(node);

	if (!IsA(literal, Const) || literal->constisnull)
		return false;
	*count = literal->consttype == INT4OID ? DatumGetInt32(literal->constvalue)
	                                       : DatumGetInt64(literal->constvalue);
	return *count >= 0;
}

/* LIMIT plus OFFSET, or NULL if that cannot be computed safely. */
static Node *
rows_needed(const Query *query)
{
	int64 count;
	int64 offset = 0;

	if (query->limitOffset != NULL && !is_literal_count(query->limitOffset, &offset))
		return NULL;
	if (offset == 0 && IsA(limit_operand(query->limitCount), Param))
		return copyObject(query->limitCount);
	if (!is_literal_count(query->limitCount, &count) || pg_add_s64_overflow(count, offset, &count))
		return NULL;
	return make_bigint(count);
}

/* Is each joined row one row of the result? */
static bool
keeps_rows(const Query *query)
{
	return !query->hasAggs && query->groupClause == NIL && query->groupingSets == NIL &&
	       query->havingQual == NULL && query->distinctClause == NIL && !query->hasWindowFuncs &&
	       !query->hasTargetSRFs;
}

static void
add_sort_key(Query *query, TargetEntry *output, const SortGroupClause *model)
{
	SortGroupClause *key = copyObjectImpl(model);

	key->tleSortGroupRef = assignSortGroupRef(output, query->targetList);
	query->sortClause = lappend(query->sortClause, key);
}

/* ---- Joins ---- */

/* The part of the join tree that gets the limit. */
typedef struct Core
{
	Node **slot;
	List *null_tests; /* on its foreign keys that the joins above it follow */
} Core;

/* Where the tree holds the side that a left or right join preserves; NULL for any other node. */
static Node **
preserved_side(Node *node)
{
	JoinExpr *join = (JoinExpr *) node;

	if (!IsA(node, JoinExpr) || (join->jointype != JOIN_LEFT && join->jointype != JOIN_RIGHT))
		return NULL;
	return join->jointype == JOIN_LEFT ? &join->larg : &join->rarg;
}

static bool
reads_only(Node *expression, Node *tree)
{
	return bms_is_subset(pull_varnos(NULL, expression), from_clause_relids(tree));
}

static Node *
sort_expression(const Query *query, int position)
{
	return get_sortgroupclause_expr(list_nth(query->sortClause, position), query->targetList);
}

/* Is the join's condition a foreign key to "partner" and no more? If so, gives the null tests. */
static List *
foreign_key_null_tests(const QueryLevel *level, const JoinExpr *join, Node *partner)
{
	if (!IsA(partner, RangeTblRef) || query_has_lateral_item(level->query))
		return NIL;

	const Regions *regions = regions_of_query(level->query);
	const Region *outermost = linitial(regions->all);
	List *clauses = from_clause_split(join->quals);
	ListCell *cell;
	ListCell *candidate;

	foreach (cell, outermost->conjuncts)
	{
		const Conjunct *first = lfirst(cell);
		int side = regions_side_of(first, ((RangeTblRef *) partner)->rtindex);

		if (side < 0 || regions->region_of[first->sides[1 - side]->varno] != outermost)
			continue;
		foreach (candidate, key_joins_by_foreign_key(regions, first, 1 - side))
		{
			const KeyJoin *key = lfirst(candidate);

			if (key_join_consists_of(key, clauses) && rely_allows(level, key->foreign_key))
				return key_join_null_tests(key);
		}
	}
	return NIL;
}

/* The side of a join whose rows all reach its result, if they pass the tests; or NULL. */
static Node **
kept_side(const QueryLevel *level, Node *node, List **null_tests)
{
	JoinExpr *join = (JoinExpr *) node;

	*null_tests = NIL;
	if (!IsA(node, JoinExpr) || join->jointype != JOIN_INNER)
		return preserved_side(node);
	*null_tests = foreign_key_null_tests(level, join, join->rarg);
	if (*null_tests != NIL)
		return &join->larg;
	*null_tests = foreign_key_null_tests(level, join, join->larg);
	return *null_tests != NIL ? &join->rarg : NULL;
}

/* The smallest such side that decides WHERE and the first sort key. Its slot is NULL if none does.
 */
static Core
find_core(const QueryLevel *level)
{
	const Query *query = level->query;
	Node *first_key = query->sortClause != NIL ? sort_expression(query, 0) : NULL;
	Node *node = linitial(query->jointree->fromlist);
	Core core = {NULL, NIL};

	for (;;)
	{
		List *tests;
		Node **side = kept_side(level, node, &tests);

		CHECK_FOR_INTERRUPTS();
		tests = list_concat(tests, core.null_tests);
		if (side == NULL ||
		    !reads_only((Node *) list_make3(query->jointree->quals, first_key, tests), *side))
			return core;
		core = (Core){side, tests};
		node = *side;
	}
}

/* How many of the leading sort keys the tree decides. A sublink would have to be repeated. */
static int
count_sort_keys(const Query *query, Node *tree)
{
	int count = 0;

	while (count < list_length(query->sortClause) &&
	       reads_only(sort_expression(query, count), tree) &&
	       !checkExprHasSubLink(sort_expression(query, count)))
		count++;
	return count;
}

/* Makes the query read the relations' columns from "relid". Adds those to its outputs. */
static List *
redirect_columns(Query *query, const Bitmapset *rels, int relid, List *outputs)
{
	ListCell *cell;

	foreach (cell, columns_of_query(query))
	{
		Var *column = lfirst(cell);
		Var *original = copyObject(column);
		int position = 0;

		if (!bms_is_member(column->varno, rels))
			continue;
		original->varlevelsup = 0;
		outputs = list_append_unique(outputs, original);
		while (!equal(list_nth(outputs, position), original))
			position++;
		*column = *makeVar(relid, (AttrNumber) (position + 1), column->vartype, column->vartypmod,
		                   column->varcollid, column->varlevelsup);
	}
	return outputs;
}

static void
move_core_to_subquery(Query *query, const Core *core, int nkeys, Node *limit)
{
	Query before = *query;
	List *items = list_make1(*core->slot);
	List *conjuncts = list_concat(from_clause_split(query->jointree->quals), core->null_tests);
	Bitmapset *rels = from_clause_relids(*core->slot);
	RangeTblRef *item = makeNode(RangeTblRef);
	List *outputs = NIL;

	for (int i = 0; i < nkeys; i++)
		outputs = lappend(outputs, copyObject(sort_expression(query, i)));
	before.rtable = list_copy(query->rtable);
	item->rtindex = list_length(query->rtable) + 1;
	*core->slot = (Node *) item;
	query->jointree->quals = NULL;
	from_clause_vacate(query, rels);
	columns_forget_in_joins(query, rels);
	outputs = redirect_columns(query, rels, item->rtindex, outputs);

	Query *subquery = from_clause_subquery(&before, items, conjuncts, outputs);

	for (int i = 0; i < nkeys; i++)
		add_sort_key(subquery, list_nth(subquery->targetList, i), list_nth(query->sortClause, i));
	subquery->limitCount = limit;
	subquery->limitOption =
	    nkeys < list_length(query->sortClause) ? LIMIT_OPTION_WITH_TIES : query->limitOption;
	from_clause_add_subquery(query, subquery, "first_rows");
}

/*
 * Makes outer joins of the inner ones above the core, which changes no row. The core is then never
 * read again for each partner, when it might pick other rows among its ties.
 */
static void
preserve_core(Query *query, const Core *core)
{
	int member = bms_next_member(from_clause_relids(*core->slot), -1);
	Node *node = linitial(query->jointree->fromlist);
	ListCell *cell;

	while (node != *core->slot)
	{
		JoinExpr *join = castNode(JoinExpr, node);
		bool is_left = bms_is_member(member, from_clause_relids(join->larg));

		node = is_left ? join->larg : join->rarg;
		if (join->jointype != JOIN_INNER)
			continue;
		join->jointype = is_left ? JOIN_LEFT : JOIN_RIGHT;
		rt_fetch(join->rtindex, query->rtable)->jointype = join->jointype;

		int partner = castNode(RangeTblRef, is_left ? join->rarg : join->larg)->rtindex;

		foreach (cell,
		         list_difference_ptr(columns_of_query(query), pull_vars_of_level(join->quals, 0)))
		{
			if (((Var *) lfirst(cell))->varno == partner)
				compat_mark_nullable(lfirst(cell), join->rtindex);
		}
	}
}

static bool
has_join_on_top(const Query *query)
{
	const List *items = query->jointree->fromlist;

	return list_length(items) == 1 && IsA(linitial(items), JoinExpr) && keeps_rows(query) &&
	       (preserved_side(linitial(items)) != NULL || key_join_is_possible(query->rtable));
}

static bool
rows_are_stored(const RangeTblEntry *rte)
{
	if (rte->rtekind != RTE_RELATION)
		return false;
	for (int attnum = 1; attnum <= list_length(rte->eref->colnames); attnum++)
		if (compat_is_virtual_column(rte->relid, (AttrNumber) attnum))
			return false;
	return true;
}

/* The core's subquery computes its columns for each row, also those that a CASE would skip. */
static bool
core_columns_are_harmless(const QueryLevel *level, const Core *core)
{
	Bitmapset *rels = from_clause_relids(*core->slot);
	List *exempt = outputs_unread(level);
	ListCell *cell;

	foreach (cell, level->query->targetList)
	{
		TargetEntry *output = lfirst(cell);

		/* A sort key is computed for each row in any case. */
		if (output->ressortgroupref != 0 && IsA(output->expr, Var))
			exempt = lappend(exempt, output);
	}
	foreach (cell, columns_apart_from(level->query, exempt))
	{
		Var column = *(Var *) lfirst(cell);
		bool is_stored_row = column.varattno == InvalidAttrNumber &&
		                     rows_are_stored(rt_fetch(column.varno, level->query->rtable));

		column.varlevelsup = 0;
		if (bms_is_member(column.varno, rels) && !is_stored_row &&
		    !is_harmless(level, (Node *) &column))
			return false;
	}
	return true;
}

static void
push_below_joins(QueryLevel *level)
{
	Query *query = level->query;
	Core core = has_join_on_top(query) ? find_core(level) : (Core){NULL, NIL};

	if (core.slot == NULL || columns_name_a_join(query, columns_of_query(query)) ||
	    !core_columns_are_harmless(level, &core))
		return;

	int nkeys = count_sort_keys(query, *core.slot);

	if ((nkeys == 0 && query->sortClause != NIL) ||
	    !rewrite_accept(level, from_clause_names(query, from_clause_relids(*core.slot))))
		return;
	if (core.null_tests != NIL)
		rely_note_use(level);
	preserve_core(query, &core);
	move_core_to_subquery(query, &core, nkeys, rows_needed(query));
}

/* ---- UNION ALL ---- */

static bool
is_union_all(const Node *node)
{
	return node != NULL && IsA(node, SetOperationStmt) &&
	       ((const SetOperationStmt *) node)->op == SETOP_UNION &&
	       ((const SetOperationStmt *) node)->all;
}

/* The level's own UNION ALL, or the one that is all it reads; otherwise NULL. */
static Query *
union_under(Query *query)
{
	if (query->setOperations != NULL)
		return is_union_all(query->setOperations) ? query : NULL;

	const List *items = query->jointree->fromlist;

	if (list_length(items) != 1 || !IsA(linitial(items), RangeTblRef) ||
	    query->jointree->quals != NULL || !keeps_rows(query))
		return NULL;

	const RangeTblEntry *rte = rt_fetch(((RangeTblRef *) linitial(items))->rtindex, query->rtable);

	if (rte->rtekind != RTE_SUBQUERY || rte->security_barrier ||
	    !is_union_all(rte->subquery->setOperations) || rte->subquery->sortClause != NIL ||
	    rte->subquery->limitCount != NULL || rte->subquery->limitOffset != NULL)
		return NULL;
	return rte->subquery;
}

/* The column of the union that a sort key is, or NULL. */
static const Var *
sorted_column(const Query *query, int position)
{
	Node *key = sort_expression(query, position);

	return IsA(key, Var) ? column_if_plain(key) : NULL;
}

/* A branch whose values the union converts need not sort as the union does. */
static bool
branch_takes_limit(const Query *query, const Query *branch)
{
	if (branch->setOperations != NULL || branch->sortClause != NIL || branch->limitCount != NULL ||
	    branch->limitOffset != NULL || branch->distinctClause != NIL || branch->hasTargetSRFs ||
	    branch->rowMarks != NIL || branch->groupingSets != NIL || branch->jointree->fromlist == NIL)
		return false;
	for (int i = 0; i < list_length(query->sortClause); i++)
	{
		const Var *column = sorted_column(query, i);

		if (column == NULL)
			return false;

		Node *value = (Node *) get_tle_by_resno(branch->targetList, column->varattno)->expr;

		if (exprType(value) != column->vartype || exprCollation(value) != column->varcollid)
			return false;
	}
	return true;
}

static List *
branches_taking_limit(const Query *query, const Query *all, Node *node)
{
	check_stack_depth();
	if (is_union_all(node) && equal(((SetOperationStmt *) node)->colTypes,
	                                ((SetOperationStmt *) all->setOperations)->colTypes))
		return list_concat(branches_taking_limit(query, all, ((SetOperationStmt *) node)->larg),
		                   branches_taking_limit(query, all, ((SetOperationStmt *) node)->rarg));
	if (!IsA(node, RangeTblRef))
		return NIL;

	Query *branch = rt_fetch(((RangeTblRef *) node)->rtindex, all->rtable)->subquery;

	return branch_takes_limit(query, branch) ? list_make1(branch) : NIL;
}

static void
push_into_union(QueryLevel *level, Query *all)
{
	const Query *query = level->query;
	List *branches = branches_taking_limit(query, all, all->setOperations);
	QueryLevel *parent = all == query ? level : &(QueryLevel){.query = all, .parent = level};
	ListCell *cell;

	if (branches == NIL || !rewrite_accept(level, "into UNION ALL"))
		return;
	foreach (cell, branches)
	{
		QueryLevel branch = {.query = lfirst(cell), .parent = parent, .pass = level->pass};

		for (int i = 0; i < list_length(query->sortClause); i++)
			add_sort_key(
			    branch.query,
			    get_tle_by_resno(branch.query->targetList, sorted_column(query, i)->varattno),
			    list_nth(query->sortClause, i));
		branch.query->limitCount = rows_needed(query);
		branch.query->limitOption = query->limitOption;
		push_below_joins(&branch);
	}
}

static bool
might_apply(const QueryLevel *level)
{
	Query *query = level->query;

	if (query->limitCount == NULL || !level_only_reads(level))
		return false;
	if (has_join_on_top(query))
		return cbo_force_rewrites || rough_query_rows(query) >= FEWEST_ROWS_FOR_REWRITE;

	const Query *all = union_under(query);
	ListCell *cell;

	foreach (cell, all != NULL ? all->rtable : NIL)
	{
		const RangeTblEntry *branch = lfirst(cell);

		if (branch->rtekind == RTE_SUBQUERY &&
		    (cbo_force_rewrites || rough_query_rows(branch->subquery) >= FEWEST_ROWS_FOR_REWRITE))
			return true;
	}
	return false;
}

static void
apply(QueryLevel *level)
{
	Query *all = union_under(level->query);

	if (rows_needed(level->query) == NULL || statement_is_volatile(level) ||
	    statement_locks_rows(level))
		return;
	if (all != NULL)
		push_into_union(level, all);
	else
		push_below_joins(level);
}

const Rewrite limit_pushdown_rewrite = {.name = "limit pushdown",
                                        .is_enabled = &cbo_limit_pushdown,
                                        .might_apply = might_apply,
                                        .apply = apply};
