/*
 * Matches a view's FROM and WHERE with those of a query level.
 *
 * Each of the view's tables is paired with one of the level's, or is extra. An extra table must
 * have given every row exactly one partner when the view was filled. The level's conditions must
 * imply the view's, so that the view has every row wanted; those that the view's do not imply are
 * asked of its rows again. After that, columns which the level equates are equal in every remaining
 * row, so any of them can stand for another.
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "utils/rel.h"
#include "utils/typcache.h"

#include "compat.h"
#include "matview/match.h"
#include "matview/new_level.h"
#include "rewrite/aggregate_keys.h"
#include "rewrite/columns.h"
#include "rewrite/not_null.h"

/* Self-joins can be paired in many ways. */
#define MOST_PAIRINGS 64

#define JOINS_DIFFER "it joins the tables in another way"

/* The view's conditions, as one pairing reads them. */
typedef struct ViewJoin
{
	TableSet remaining;
	List *conjuncts;
	List *on[MOST_VIEW_TABLES];
	List *facts; /* the conjuncts that went with extra tables */
} ViewJoin;

typedef struct Search
{
	Match start;
	const BlockItem *items[MOST_VIEW_TABLES]; /* NULL for an extra table */
	int pairings;
	Match *best;
} Search;

void *
match_fail(Match *match, const char *failure)
{
	if (match->failure == NULL)
		match->failure = failure;
	return NULL;
}

List *
match_adopt(const Match *match, List *expressions)
{
	return (List *) renumber_columns((Node *) expressions, match->relids);
}

/* ---- Equal columns ---- */

static List *
class_of(List *classes, const Var *column)
{
	ListCell *cell;
	ListCell *member;

	foreach (cell, classes)
		foreach (member, lfirst(cell))
			if (column_is_same(lfirst(member), column))
				return lfirst(cell);
	return NIL;
}

static bool
is_inner_column(const Match *match, const Var *column)
{
	ListCell *cell;

	if (column == NULL || column->varattno <= 0)
		return false;
	foreach (cell, match->block->items)
		if (((BlockItem *) lfirst(cell))->relid == column->varno)
			return ((BlockItem *) lfirst(cell))->left_join == 0;
	return column->varno > match->view_relid;
}

/* Does it say that two columns are identical, and not merely equal? */
static bool
equates_columns(const Match *match, Node *conjunct, Var **sides)
{
	const OpExpr *test = (OpExpr *) conjunct;

	if (!IsA(conjunct, OpExpr) || list_length(test->args) != 2)
		return false;

	Var *a = sides[0] = column_if_plain(linitial(test->args));
	Var *b = sides[1] = column_if_plain(lsecond(test->args));

	return is_inner_column(match, a) && is_inner_column(match, b) && !column_is_same(a, b) &&
	       a->vartype == b->vartype && a->vartypmod == b->vartypmod &&
	       a->varcollid == b->varcollid && test->inputcollid == a->varcollid &&
	       test->opno == lookup_type_cache(a->vartype, TYPECACHE_EQ_OPR)->eq_opr &&
	       expression_has_exact_equality((Expr *) a);
}

/* Returns the conjuncts that equate no columns. */
static List *
add_equalities(const Match *match, List **classes, List *conjuncts)
{
	List *others = NIL;
	ListCell *cell;
	Var *sides[2];

	foreach (cell, conjuncts)
	{
		List *merged = NIL;

		if (!equates_columns(match, lfirst(cell), sides))
		{
			others = lappend(others, lfirst(cell));
			continue;
		}
		for (int i = 0; i < 2; i++)
		{
			List *class = class_of(*classes, sides[i]);

			*classes = list_delete_ptr(*classes, class);
			if (class_of(list_make1(merged), sides[i]) == NIL)
				merged = class != NIL ? list_concat(merged, class) : lappend(merged, sides[i]);
		}
		*classes = lappend(*classes, merged);
	}
	return others;
}

static bool
precedes(Node *a, Node *b)
{
	uint32 a_shape = shape_hash(a);
	uint32 b_shape = shape_hash(b);
	const Var *a_column = column_if_plain(a);
	const Var *b_column = column_if_plain(b);

	if (a_column == NULL || b_column == NULL)
		return a_shape < b_shape;
	return a_column->varno != b_column->varno ? a_column->varno < b_column->varno
	                                          : a_column->varattno < b_column->varattno;
}

/* Not every operator that is its own commutator does: "+" of paths concatenates them. */
static bool
commutes(const OpExpr *operation)
{
	TYPCATEGORY result = TypeCategory(operation->opresulttype);

	return get_commutator(operation->opno) == operation->opno &&
	       (result == TYPCATEGORY_BOOLEAN || result == TYPCATEGORY_NUMERIC ||
	        result == TYPCATEGORY_TIMESPAN);
}

static Node *
make_canonical(Node *node, void *context)
{
	const Match *match = context;

	if (node == NULL || IsA(node, Query))
		return node;
	if (IsA(node, Var) && ((Var *) node)->varlevelsup == 0)
	{
		List *class = class_of(match->classes, (Var *) node);
		const Var *column = class != NIL ? linitial(class) : node;

		return (Node *) makeVar(column->varno, column->varattno, column->vartype, column->vartypmod,
		                        column->varcollid, 0);
	}
	node = expression_tree_mutator(node, make_canonical, context);

	OpExpr *operation = (OpExpr *) node;

	if (IsA(node, OpExpr) && list_length(operation->args) == 2 &&
	    precedes(lsecond(operation->args), linitial(operation->args)) && commutes(operation))
		operation->args = list_make2(lsecond(operation->args), linitial(operation->args));
	return node;
}

Node *
match_canonical(const Match *match, Node *expression)
{
	return make_canonical(expression, unconstify(Match *, match));
}

static List *
canonical_list(const Match *match, List *expressions)
{
	return (List *) match_canonical(match, (Node *) expressions);
}

/* The view's copy of one of these columns. "outputs" must not be canonical. */
static Var *
stored_column(const Match *match, List *outputs, List *columns)
{
	ListCell *cell;

	foreach (cell, outputs)
	{
		TargetEntry *output = lfirst(cell);

		if (IsA(output->expr, Var) && class_of(list_make1(columns), (Var *) output->expr) != NIL)
			return makeVarFromTargetEntry(match->view_relid, output);
	}
	return NULL;
}

static Expr *
make_equality(Var *a, Var *b)
{
	const TypeCacheEntry *type =
	    lookup_type_cache(a->vartype, TYPECACHE_EQ_OPR | TYPECACHE_BTREE_OPFAMILY);
	Expr *sides[] = {(Expr *) copyObject(a), (Expr *) copyObject(b)};

	for (int i = 0; i < 2; i++)
		if (type->btree_opintype != a->vartype && !IsPolymorphicType(type->btree_opintype))
			sides[i] = (Expr *) makeRelabelType(sides[i], type->btree_opintype, -1, a->varcollid,
			                                    COERCE_IMPLICIT_CAST);
	return make_opclause(type->eq_opr, BOOLOID, false, sides[0], sides[1], InvalidOid,
	                     a->varcollid);
}

/* Equates the parts of one of the level's classes that the view has not. */
static void
complete_class(Match *match, List *class, List *view_classes, List *outputs)
{
	List *parts = NIL;
	Var *first = NULL;
	ListCell *cell;

	foreach (cell, class)
	{
		List *part = class_of(view_classes, lfirst(cell));

		parts = list_append_unique_ptr(parts, part != NIL ? part : list_make1(lfirst(cell)));
	}
	foreach (cell, list_length(parts) > 1 ? parts : NIL)
	{
		Var *column = linitial(lfirst(cell));

		if (bms_is_member(column->varno, match->covered) || column->varno > match->view_relid)
			column = stored_column(match, outputs, lfirst(cell));
		if (column == NULL)
			match_fail(match, "it lacks a column that the query joins on");
		else if (first == NULL)
			first = column;
		else
			match->filters = lappend(match->filters, make_equality(first, column));
	}
}

static bool
classes_are_within(List *classes, List *wider)
{
	ListCell *cell;
	ListCell *member;

	foreach (cell, classes)
	{
		List *class = class_of(wider, linitial(lfirst(cell)));

		foreach (member, lfirst(cell))
			if (class == NIL || class_of(wider, lfirst(member)) != class)
				return false;
	}
	return true;
}

/* ---- Extra tables and outer joins ---- */

static bool
is_read_by_other_joins(const Match *match, const ViewJoin *join, int position)
{
	for (int i = 0; i < match->definition->ntables; i++)
		if (i != position && (definition_tables_in((Node *) join->on[i]) & TABLE_BIT(position)))
			return true;
	return false;
}

/* The conditions of a join that gave each row one partner, if nothing else tests the table. */
static List *
lossless_join(const Match *match, const ViewJoin *join, int position)
{
	bool is_left = match->definition->tables[position].is_left_joined;
	TableSet sources = join->remaining & match->joins->at_most_once[position] &
	                   (is_left ? ~(TableSet) 0 : match->joins->at_least_once[position]);
	TableSet neighbors = definition_tables_in((Node *) join->on[position]);
	ListCell *cell;

	foreach (cell, join->conjuncts)
	{
		TableSet tables = definition_tables_in(lfirst(cell));

		if ((tables & TABLE_BIT(position)) && is_left)
			return NIL;
		if (tables & TABLE_BIT(position))
			neighbors |= tables;
	}
	if (is_read_by_other_joins(match, join, position))
		return NIL;
	for (int source = 0; source < match->definition->ntables; source++)
		if ((sources & TABLE_BIT(source)) && neighbors == (TABLE_BIT(source) | TABLE_BIT(position)))
			return definition_join(match->definition, source, position);
	return NIL;
}

/* Takes off the extra tables, and turns inner joins into left joins where the level has those. */
static bool
shed_lossless_joins(const Search *search, const Match *match, ViewJoin *join)
{
	TableSet wanted = 0;
	TableSet before;

	for (int i = 0; i < match->definition->ntables; i++)
		if (search->items[i] == NULL ||
		    (search->items[i]->left_join != 0 && !match->definition->tables[i].is_left_joined))
			wanted |= TABLE_BIT(i);
	do
	{
		before = wanted;
		for (int i = 0; i < match->definition->ntables; i++)
		{
			List *conditions = (wanted & TABLE_BIT(i)) ? lossless_join(match, join, i) : NIL;

			if (conditions == NIL)
				continue;
			wanted &= ~TABLE_BIT(i);
			join->remaining &= ~TABLE_BIT(i);
			join->conjuncts = list_difference_ptr(join->conjuncts, conditions);
			join->on[i] = search->items[i] != NULL ? conditions : NIL;
			if (search->items[i] == NULL && !match->definition->tables[i].is_left_joined)
				join->facts = list_concat(join->facts, conditions);
		}
	} while (wanted != before);
	return wanted == 0;
}

/* For the view's left join to serve as an inner join, the rows without a partner must go. */
static void
drop_unmatched_rows(Match *match, int position, List *outputs)
{
	ListCell *cell;

	if (match->joins->at_least_once[position] != 0)
		return;
	foreach (cell, outputs)
	{
		TargetEntry *output = lfirst(cell);
		NullTest *test = makeNode(NullTest);

		if (!IsA(output->expr, Var) || ((Var *) output->expr)->varno != match->relids[position] ||
		    !is_never_null(match->block->query, (Node *) output->expr))
			continue;
		test->arg = (Expr *) makeVarFromTargetEntry(match->view_relid, output);
		test->nulltesttype = IS_NOT_NULL;
		test->location = -1;
		match->filters = lappend(match->filters, test);
		return;
	}
	match_fail(match, "it cannot tell which rows of its left join found no partner");
}

/* ---- Conditions ---- */

/* Local times, compared with timestamptz, are out of order where the clocks go forward. */
static bool
has_mutable_comparison(Node *node, void *unused)
{
	if (node == NULL)
		return false;
	if (IsA(node, OpExpr))
		return op_volatile(((OpExpr *) node)->opno) != PROVOLATILE_IMMUTABLE;
	if (IsA(node, ScalarArrayOpExpr))
		return op_volatile(((ScalarArrayOpExpr *) node)->opno) != PROVOLATILE_IMMUTABLE;
	return IsA(node, BoolExpr) && expression_tree_walker(node, has_mutable_comparison, NULL);
}

static bool
implies(List *conjuncts, Node *conjunct)
{
	return has_mutable_comparison(conjunct, NULL)
	           ? list_member(conjuncts, conjunct)
	           : predicate_implied_by(list_make1(conjunct), conjuncts, false);
}

bool
match_implies_all(List *conjuncts, List *consequences)
{
	ListCell *cell;

	foreach (cell, consequences)
		if (!implies(conjuncts, lfirst(cell)))
			return false;
	return true;
}

static bool
left_joins_agree(const Search *search, const Match *match, const ViewJoin *join)
{
	for (int i = 0; i < match->definition->ntables; i++)
	{
		if (search->items[i] == NULL || search->items[i]->left_join == 0)
			continue;

		List *ours = canonical_list(match, search->items[i]->on);
		List *theirs = canonical_list(match, match_adopt(match, join->on[i]));

		if (!match_implies_all(ours, theirs) || !match_implies_all(theirs, ours))
			return false;
	}
	return true;
}

/* Returns the level's conjuncts that still have to be restated over the view. */
static List *
match_conditions(const Search *search, Match *match, const ViewJoin *join, List *outputs)
{
	List *facts = match_adopt(match, join->facts);
	List *view_classes = NIL;
	List *theirs = add_equalities(match, &view_classes, match_adopt(match, join->conjuncts));
	List *ours = add_equalities(match, &match->classes, match->block->conjuncts);
	List *unproven = NIL;
	ListCell *cell;
	ListCell *canonical;

	if (!classes_are_within(view_classes, match->classes))
		return match_fail(match, JOINS_DIFFER);

	bool has_all_rows =
	    match_implies_all(canonical_list(match, ours), canonical_list(match, theirs));

	/* The facts hold of the rows that pass the view's filters, and so cannot prove those. */
	add_equalities(match, &view_classes, facts);
	add_equalities(match, &match->classes, facts);
	if (!left_joins_agree(search, match, join))
		return match_fail(match, JOINS_DIFFER);
	if (!has_all_rows)
		return match_fail(match, "it may lack rows that the query needs");

	List *ours_canonical = canonical_list(match, ours);

	theirs = canonical_list(match, theirs);
	foreach (cell, match->classes)
		complete_class(match, lfirst(cell), view_classes, outputs);
	forboth (cell, ours, canonical, ours_canonical)
	{
		if (!implies(theirs, lfirst(canonical)))
			unproven = lappend(unproven, lfirst(cell));
	}
	return unproven;
}

static void
try_pairing(const Search *search, Match *match)
{
	const Definition *definition = match->definition;
	ViewJoin join = {.conjuncts = definition->conjuncts, .remaining = ~(TableSet) 0};

	for (int i = 0; i < definition->ntables; i++)
	{
		join.on[i] = definition->tables[i].on;
		match->relids[i] =
		    search->items[i] != NULL ? search->items[i]->relid : match->view_relid + 1 + i;
		if (search->items[i] == NULL)
			continue;
		match->used |= TABLE_BIT(i);
		match->covered = bms_add_member(match->covered, match->relids[i]);
	}
	if (match->used == 0 || !shed_lossless_joins(search, match, &join))
	{
		match_fail(match, "it has a join that the query has not, and that lost or repeated rows");
		return;
	}

	List *outputs = match_adopt(match, definition->columns);

	for (int i = 0; i < definition->ntables; i++)
	{
		if (search->items[i] == NULL || search->items[i]->left_join != 0 ||
		    !definition->tables[i].is_left_joined)
			continue;
		join.conjuncts = list_concat_copy(join.conjuncts, join.on[i]);
		drop_unmatched_rows(match, i, outputs);
	}

	List *unproven = match_conditions(search, match, &join, outputs);

	if (match->failure != NULL)
		return;
	match->columns = canonical_list(match, outputs);
	match->loose_columns = canonical_list(match, match_adopt(match, definition->loose_columns));
	match->totals = canonical_list(match, match_adopt(match, definition->totals));
	new_level_build(match, unproven);
}

static bool
is_paired(const Search *search, int positions, const BlockItem *item)
{
	for (int i = 0; i < positions; i++)
		if (search->items[i] == item)
			return true;
	return false;
}

/* Pairs the tables from this position on. Returns whether the search is over. */
static bool
pair_tables(Search *search, int position)
{
	const Definition *definition = search->start.definition;
	ListCell *cell;

	CHECK_FOR_INTERRUPTS();
	if (position == definition->ntables)
	{
		Match *match = palloc(sizeof(Match));

		*match = search->start;
		try_pairing(search, match);
		if (match->result != NULL || search->best == NULL)
			search->best = match;
		return match->result != NULL;
	}
	foreach (cell, search->start.block->items)
	{
		const BlockItem *item = lfirst(cell);

		if (item->table == NULL || item->table->relid != definition->tables[position].relid ||
		    item->table->inh != definition->tables[position].with_children ||
		    is_paired(search, position, item))
			continue;
		search->items[position] = item;
		if (pair_tables(search, position + 1) || ++search->pairings > MOST_PAIRINGS)
			return true;
	}
	search->items[position] = NULL;
	return search->start.joins->at_most_once[position] != 0 && pair_tables(search, position + 1);
}

Match *
match_view(const QueryBlock *block, const Definition *definition, const JoinFacts *joins)
{
	Search search = {.start = {.block = block,
	                           .definition = definition,
	                           .joins = joins,
	                           .view_relid = list_length(block->query->rtable) + 1}};

	pair_tables(&search, 0);
	if (search.best != NULL)
		return search.best;

	Match *none = palloc0(sizeof(Match));

	match_fail(none, "a table of it is not in the query, or is under row security");
	return none;
}

void
match_attach_view(Match *match, Relation view)
{
	RangeTblEntry *rte = makeNode(RangeTblEntry);
	TupleDesc columns = RelationGetDescr(view);
	List *names = NIL;

	for (int i = 0; i < columns->natts; i++)
		names = lappend(names, makeString(pstrdup(NameStr(TupleDescAttr(columns, i)->attname))));
	rte->relid = RelationGetRelid(view);
	rte->relkind = RELKIND_MATVIEW;
	rte->eref = makeAlias(RelationGetRelationName(view), names);
	compat_add_table_to_read(match->result, rte);
}
