/*
 * Removes three kinds of join.
 *
 * A table joined to itself on a unique key: a row's only partner is the row itself, so its columns
 * stand for the partner's.
 *
 * A table reached through a foreign key that is relied on, if nothing but that key is read from it:
 * a row has exactly one partner, whose key equals its own.
 *
 * In both, rows with a null in the key have no partner, so the equalities become null tests.
 *
 * A left join whose right side nobody reads: it can only repeat rows, so it goes where duplicates
 * cannot matter.
 *
 * The range table keeps what is removed, and with it the locks, permission checks and invalidation.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"

#include "rewrite/columns.h"
#include "rewrite/duplicates.h"
#include "rewrite/from_clause.h"
#include "rewrite/harmless.h"
#include "rewrite/key_joins.h"
#include "rewrite/not_null.h"
#include "rewrite/rely.h"
#include "rewrite/sublinks.h"
#include "settings.h"

/* The level as it stands before one removal. */
typedef struct Survey
{
	QueryLevel *level;
	Regions *regions;
	bool has_columns; /* the rest is found when first needed */
	List *unread_outputs;
	List *columns; /* that all else reads */
} Survey;

static const List *
columns_read(Survey *survey)
{
	if (!survey->has_columns)
	{
		survey->unread_outputs = outputs_unread(survey->level);
		survey->columns = columns_apart_from(survey->level->query, survey->unread_outputs);
		survey->has_columns = true;
	}
	return survey->columns;
}

static int
count_references(const List *columns, const Bitmapset *rels)
{
	int count = 0;
	const ListCell *cell;

	foreach (cell, columns)
		count += bms_is_member(((Var *) lfirst(cell))->varno, rels);
	return count;
}

static bool
reads(Node *expression, const Bitmapset *rels)
{
	return count_references(pull_vars_of_level(expression, 0), rels) > 0;
}

static bool
level_permits_removal(Survey *survey)
{
	const Query *query = survey->level->query;

	return !query_has_lateral_item(query) && !columns_name_a_join(query, columns_read(survey)) &&
	       !statement_is_volatile(survey->level) && !statement_locks_rows(survey->level);
}

/* Returns the tree without the relations, or NULL if that leaves nothing. */
static Node *
prune(Node *tree, const Bitmapset *rels, List **homeless)
{
	check_stack_depth();
	if (IsA(tree, RangeTblRef))
		return bms_is_member(((RangeTblRef *) tree)->rtindex, rels) ? NULL : tree;
	if (IsA(tree, FromExpr))
	{
		FromExpr *from = (FromExpr *) tree;
		ListCell *cell;

		foreach (cell, from->fromlist)
		{
			lfirst(cell) = prune(lfirst(cell), rels, homeless);
			if (lfirst(cell) == NULL)
				from->fromlist = foreach_delete_current(from->fromlist, cell);
		}
		if (from->fromlist == NIL && from->quals != NULL)
			*homeless = lappend(*homeless, from->quals);
		return from->fromlist != NIL ? tree : NULL;
	}

	JoinExpr *join = castNode(JoinExpr, tree);

	join->larg = prune(join->larg, rels, homeless);
	join->rarg = prune(join->rarg, rels, homeless);
	if (join->larg != NULL && join->rarg != NULL)
		return tree;

	Node *rest = join->larg != NULL ? join->larg : join->rarg;

	if (rest == NULL || join->jointype != JOIN_INNER)
		return rest;
	return (Node *) makeFromExpr(list_make1(rest), join->quals);
}

/* Returns the conditions that stood on nothing but these relations' scans. */
static List *
remove_relations(Survey *survey, const Bitmapset *rels)
{
	Query *query = survey->level->query;
	Bitmapset *before = from_clause_relids((Node *) query->jointree);
	List *homeless = NIL;
	ListCell *cell;

	foreach (cell, survey->unread_outputs)
	{
		if (reads(lfirst(cell), rels))
			output_make_null(lfirst(cell));
	}
	columns_forget_in_joins(query, rels);
	prune((Node *) query->jointree, rels, &homeless);

	/* The planner expects to find each join of the range table in the tree. */
	from_clause_vacate(
	    query,
	    bms_difference(before, bms_union(rels, from_clause_relids((Node *) query->jointree))));
	return homeless;
}

/* ---- Joins on a key ---- */

/* Equal values can differ: 1.0 and 1.00, or under a nondeterministic collation. */
static bool
equal_means_identical(const Conjunct *equality)
{
	const Var *left = equality->sides[0];
	const Var *right = equality->sides[1];
	const OpExpr *op = (OpExpr *) equality->clause;
	Oid type;
	Oid right_type;

	if (left->vartype != right->vartype || left->vartypmod != right->vartypmod ||
	    left->varcollid != right->varcollid)
		return false;
	op_input_types(op->opno, &type, &right_type);
	if (type == INTERVALOID || (type == BPCHAROID && left->vartypmod < 0))
		return false;

	Oid family = linitial_oid(get_mergejoin_opfamilies(op->opno));
	Oid test = get_opfamily_proc(family, type, type, BTEQUALIMAGE_PROC);

	return OidIsValid(test) &&
	       DatumGetBool(OidFunctionCall1Coll(test, op->inputcollid, ObjectIdGetDatum(type)));
}

/* Its own, or a reader's if the planner can merge the level into that. */
static bool
may_meet_grouping_sets(const QueryLevel *level)
{
	const Query *query = level->query;

	if (query->hasAggs || query->groupClause != NIL)
		return has_grouping_sets(query);
	return some_level(statement_of(level), has_grouping_sets);
}

static bool
source_can_stand_in(Survey *survey, const KeyJoin *join)
{
	const Query *query = survey->level->query;
	const List *columns = columns_read(survey);
	Bitmapset *key = NULL;
	ListCell *cell;

	if (count_references(columns, bms_make_singleton(join->partner)) ==
	    list_length(join->equalities))
		return true;

	/* Both hold expressions that must stay distinct. */
	if (query->hasWindowFuncs || may_meet_grouping_sets(survey->level))
		return false;
	if (join->foreign_key == NULL)
		return true;
	for (int column = 0; column < join->foreign_key->nkeys; column++)
		key = bms_add_member(key, join->foreign_key->confkey[column]);
	if (!bms_is_subset(columns_of_relation(query, columns, join->partner), key))
		return false;
	foreach (cell, join->equalities)
	{
		if (!equal_means_identical(lfirst(cell)))
			return false;
	}
	return true;
}

/* Does the condition read the partner, at a place in the tree where the source is not joined yet?
 */
static bool
must_move(const Conjunct *conjunct, const KeyJoin *join)
{
	return !bms_is_member(join->source, conjunct->scope) &&
	       reads(conjunct->clause, bms_make_singleton(join->partner));
}

/* The partner's conditions will run on the source's rows, and in another order. */
static bool
conditions_permit(const Survey *survey, const KeyJoin *join)
{
	const Region *region = survey->regions->region_of[join->source];
	Bitmapset *partner = bms_make_singleton(join->partner);
	ListCell *cell;

	foreach (cell, survey->regions->all)
	{
		if (bms_equal(((Region *) lfirst(cell))->partners, partner))
			return false;
	}
	foreach (cell, survey->regions->conjuncts)
	{
		Conjunct *conjunct = lfirst(cell);

		if (list_member_ptr(join->equalities, conjunct) || !reads(conjunct->clause, partner))
			continue;
		if (checkExprHasSubLink(conjunct->clause) ||
		    !is_harmless(survey->level, conjunct->clause) ||
		    (must_move(conjunct, join) && conjunct->region != region))
			return false;
	}
	return region->type != JOIN_FULL;
}

static void
redirect_column(Var *column, const KeyJoin *join)
{
	if (join->foreign_key != NULL)
	{
		int position = 0;

		while (join->foreign_key->confkey[position] != column->varattno)
			position++;
		column->varattno = join->foreign_key->conkey[position];
	}
	column->varno = join->source;
	column->varnosyn = join->source;
	column->varattnosyn = column->varattno;
}

static void
remove_partner(Survey *survey, const KeyJoin *join)
{
	Query *query = survey->level->query;
	const Region *region = survey->regions->region_of[join->source];
	List *conditions = NIL;
	ListCell *cell;

	foreach (cell, region->conjuncts)
	{
		Conjunct *conjunct = lfirst(cell);

		if (must_move(conjunct, join))
			conditions = lappend(conditions, conjunct->clause);
		if (must_move(conjunct, join) || list_member_ptr(join->equalities, conjunct))
			*conjunct->slot = makeBoolConst(true, false);
	}
	foreach (cell, key_join_null_tests(join))
	{
		if (!is_never_null(query, (Node *) lfirst_node(NullTest, cell)->arg))
			conditions = lappend(conditions, lfirst(cell));
	}
	conditions =
	    list_concat(conditions, remove_relations(survey, bms_make_singleton(join->partner)));

	Node **top = region->join != NULL ? &region->join->quals : &query->jointree->quals;

	if (conditions != NIL)
		*top = make_and_qual(*top, (Node *) make_ands_explicit(conditions));
	foreach (cell, columns_of_query(query))
	{
		if (((Var *) lfirst(cell))->varno == join->partner)
			redirect_column(lfirst(cell), join);
	}
}

static bool
try_key_join(Survey *survey, const KeyJoin *join)
{
	QueryLevel *level = survey->level;
	const ForeignKeyCacheInfo *key = join->foreign_key;

	if (!source_can_stand_in(survey, join) || (key != NULL && !rely_allows(level, key)) ||
	    !conditions_permit(survey, join) || !level_permits_removal(survey))
		return false;

	const char *name = rt_fetch(join->partner, level->query->rtable)->eref->aliasname;

	if (!rewrite_accept(
	        level, key != NULL
	                   ? psprintf("%s, by foreign key %s", name, get_constraint_name(key->conoid))
	                   : psprintf("%s, joined to itself on a unique key", name)))
		return false;
	if (key != NULL)
		rely_note_use(level);
	remove_partner(survey, join);
	return true;
}

static bool
try_equality(Survey *survey, const Conjunct *equality, int side)
{
	const Regions *regions = survey->regions;
	ListCell *cell;

	if (equality->region == NULL ||
	    regions->region_of[equality->sides[0]->varno] != equality->region ||
	    regions->region_of[equality->sides[1]->varno] != equality->region)
		return false;

	const KeyJoin *join = key_join_to_itself(regions, equality, side);

	if (join != NULL && try_key_join(survey, join))
		return true;
	foreach (cell, key_joins_by_foreign_key(regions, equality, side))
	{
		if (try_key_join(survey, lfirst(cell)))
			return true;
	}
	return false;
}

/* ---- Left joins ---- */

/* The tables inside a subquery or a policy are checked only if that is planned. */
static bool
are_plain_tables(const Query *query, const Bitmapset *rels)
{
	for (int relid = -1; (relid = bms_next_member(rels, relid)) >= 0;)
	{
		const RangeTblEntry *rte = rt_fetch(relid, query->rtable);

		if (rte->rtekind != RTE_RELATION || rte->securityQuals != NIL)
			return false;
	}
	return true;
}

static bool
try_left_join(Survey *survey, const Region *region)
{
	QueryLevel *level = survey->level;

	if (region->type != JOIN_LEFT || !level_ignores_duplicates(level) ||
	    !are_plain_tables(level->query, region->all_rels))
		return false;

	Node *removed = (Node *) list_make2(region->tree, region->join->quals);

	if (count_references(pull_vars_of_level(removed, 0), region->all_rels) !=
	        count_references(columns_read(survey), region->all_rels) ||
	    checkExprHasSubLink(removed) || !is_harmless(level, removed) ||
	    !level_permits_removal(survey) || statement_has_output_sublinks(level))
		return false;
	if (!rewrite_accept(level, psprintf("%s, which only repeats rows",
	                                    from_clause_names(level->query, region->all_rels))))
		return false;
	remove_relations(survey, region->all_rels);
	return true;
}

static bool
eliminate_one(QueryLevel *level)
{
	Survey survey = {.level = level, .regions = regions_of_query(level->query)};
	ListCell *cell;

	if (list_length(survey.regions->conjuncts) > REGIONS_MOST_CONJUNCTS)
		return false;
	foreach (cell, survey.regions->all)
	{
		if (try_left_join(&survey, lfirst(cell)))
			return true;
	}
	foreach (cell, survey.regions->conjuncts)
	{
		const Conjunct *conjunct = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		if (conjunct->sides[0] != NULL &&
		    (try_equality(&survey, conjunct, 0) || try_equality(&survey, conjunct, 1)))
			return true;
	}
	return false;
}

static bool
has_left_join(const Query *query)
{
	ListCell *cell;

	foreach (cell, query->rtable)
	{
		const RangeTblEntry *rte = lfirst(cell);

		if (rte->rtekind == RTE_JOIN && (rte->jointype == JOIN_LEFT || rte->jointype == JOIN_RIGHT))
			return true;
	}
	return false;
}

static bool
might_apply(const QueryLevel *level)
{
	const Query *query = level->query;

	return query_has_join(query) && level_only_reads(level) &&
	       (key_join_is_possible(query->rtable) ||
	        (has_left_join(query) && level_ignores_duplicates(level)));
}

static void
apply(QueryLevel *level)
{
	while (eliminate_one(level))
		CHECK_FOR_INTERRUPTS();
}

const Rewrite join_elimination_rewrite = {.name = "join elimination",
                                          .is_enabled = &cbo_join_elimination,
                                          .never_loses = true,
                                          .might_apply = might_apply,
                                          .apply = apply};
