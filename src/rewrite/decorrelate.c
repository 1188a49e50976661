/*
 * Replaces correlated sublinks by joins to their groups; correlation.c says why that is sound.
 *
 * This covers scalar aggregates anywhere in WHERE, HAVING and the select list, and the EXISTS and
 * IN that PostgreSQL does not pull up because they are under an OR or in the select list.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"

#include "rewrite/correlation.h"
#include "rewrite/duplicates.h"
#include "rewrite/guards.h"
#include "rewrite/harmless.h"
#include "rewrite/sublinks.h"
#include "rewrite/total_calls.h"
#include "settings.h"
#include "trees/constants.h"

/* The last two are known as magic sets. */
typedef enum Variant
{
	ALL_GROUPS,

	/*
	 * A lateral join. PostgreSQL charges for a run of a sublink also on the rows that cheaper
	 * conditions have dropped, which all groups might seem to beat. This form costs what it does.
	 */
	GROUP_OF_EACH_ROW,

	/*
	 * No join: EXISTS becomes an IN, to be hashed. PostgreSQL often does that itself, but then
	 * still charges for a run of the subquery for each row, which any join would seem to beat.
	 */
	HASHED_KEYS,

	GROUPS_OF_KEY_RELATIONS, /* those with a partner in the relations that the outer keys are of */
	GROUPS_OF_WHOLE_JOIN
} Variant;

/* An expression whose sublinks are being replaced. */
typedef struct Site
{
	QueryLevel *level;
	const FromClause *from; /* as it was before any replacement */
	Node *conjunct;         /* NULL outside WHERE */
	bool is_harmless;
	bool null_is_false;  /* nothing but AND and OR lie between here and WHERE */
	bool is_conditional; /* an OR, a CASE or a COALESCE may skip it */

	/* A row that other conditions will drop may be given the aggregates of no rows. */
	bool tolerates_missing_groups;
	bool has_changed;
} Site;

static bool
is_candidate(const SubLink *sublink)
{
	const Query *query = castNode(Query, sublink->subselect);

	if (sublink->subLinkType == EXPR_SUBLINK)
		return query->hasAggs && contain_vars_of_level((Node *) query->jointree, 1);
	return sublink->subLinkType == EXISTS_SUBLINK || sublink->subLinkType == ANY_SUBLINK;
}

/* PostgreSQL makes semi-joins and anti-joins of these itself. */
static SubLink *
as_whole_conjunct(Node *conjunct)
{
	Node *operand = is_notclause(conjunct) ? (Node *) get_notclausearg(conjunct) : conjunct;

	return IsA(operand, SubLink) && ((SubLink *) operand)->subLinkType != EXPR_SUBLINK
	           ? (SubLink *) operand
	           : NULL;
}

static bool
has_candidate(Node *node, void *unused)
{
	if (node == NULL || IsA(node, Query))
		return false;
	return (IsA(node, SubLink) && is_candidate((SubLink *) node)) ||
	       expression_tree_walker(node, has_candidate, NULL);
}

static bool
conditions_have_candidate(Node *node, void *unused)
{
	if (node == NULL || as_whole_conjunct(node) != NULL)
		return false;
	if (IsA(node, FromExpr) || IsA(node, JoinExpr) || IsA(node, List) || is_andclause(node))
		return expression_tree_walker(node, conditions_have_candidate, NULL);
	return has_candidate(node, NULL);
}

static bool
might_apply(const QueryLevel *level)
{
	const Query *query = level->query;

	return query->hasSubLinks && level_only_reads(level) && query->jointree->fromlist != NIL &&
	       (conditions_have_candidate((Node *) query->jointree, NULL) ||
	        has_candidate((Node *) query->targetList, NULL) ||
	        has_candidate(query->havingQual, NULL));
}

/*
 * A part of FROM and WHERE that has the keys of all the rows that pass WHERE. It leaves out the
 * conjuncts that may themselves be rewritten, so that no two of them rely on each other.
 */
static bool
find_key_source(const Site *site, const Correlation *correlation, FromClause *source)
{
	const QueryLevel *level = site->level;
	Bitmapset *wanted = pull_varnos(NULL, (Node *) correlation->outer_keys);
	List *key_items = NIL;
	ListCell *cell;

	foreach (cell, site->from->items)
	{
		if (bms_overlap(from_clause_relids(lfirst(cell)), wanted))
			key_items = lappend(key_items, lfirst(cell));
	}
	source->items = level->variant == GROUPS_OF_WHOLE_JOIN ? site->from->items : key_items;
	if (level->variant == GROUPS_OF_WHOLE_JOIN &&
	    list_length(key_items) == list_length(source->items))
		return false;

	Bitmapset *relids = from_clause_relids((Node *) source->items);

	foreach (cell, site->from->conjuncts)
	{
		Node *conjunct = lfirst(cell);

		if (bms_is_subset(pull_varnos(NULL, conjunct), relids) &&
		    !conditions_have_candidate(conjunct, NULL) && is_harmless(level, conjunct))
			source->conjuncts = lappend(source->conjuncts, conjunct);
	}

	/* A lateral item may read another, or a column of a join that has been taken apart. */
	return bms_is_subset(wanted, relids) && is_harmless(level, (Node *) source->items) &&
	       !contain_vars_of_level(
	           (Node *) from_clause_subquery(level->query, source->items, NIL, NIL), 1);
}

static const char *
describe(const QueryLevel *level, const SubLink *sublink, const FromClause *source)
{
	const char *names = sublink_names(sublink);

	if (level->variant == ALL_GROUPS)
		return names;
	if (level->variant == GROUP_OF_EACH_ROW)
		return psprintf("%s for each row", names);
	if (level->variant == HASHED_KEYS)
		return psprintf("%s as a list of keys", names);
	return psprintf("%s for the keys of %s", names,
	                from_clause_names(level->query, from_clause_relids((Node *) source->items)));
}

/*
 * Is the conjunct a strict comparison of the sublink's count with a constant, which 0 fails? A row
 * without a group is then dropped whether it gets 0 or NULL, and with NULL the join is an inner
 * one.
 */
static bool
rejects_zero_count(const Site *site, const SubLink *sublink, const Correlation *correlation)
{
	if (site->conjunct == NULL || !site->is_harmless || !IsA(site->conjunct, OpExpr) ||
	    correlation->result == NULL || !IsA(correlation->result, Aggref) ||
	    !aggregate_is_count((Aggref *) correlation->result))
		return false;

	OpExpr comparison = *(const OpExpr *) site->conjunct;
	ListCell *cell;

	comparison.args = list_copy(comparison.args);
	foreach (cell, comparison.args)
	{
		if (lfirst(cell) == sublink)
			lfirst(cell) = make_bigint(0);
		else if (!IsA(lfirst(cell), Const))
			return false;
	}

	const Node *verdict = eval_const_expressions(NULL, (Node *) &comparison);

	return op_strict(comparison.opno) && IsA(verdict, Const) &&
	       (((const Const *) verdict)->constisnull ||
	        !DatumGetBool(((const Const *) verdict)->constvalue));
}

/* NULL if the sublink stays. */
static Node *
replace_sublink(Site *site, const SubLink *sublink)
{
	QueryLevel *level = site->level;
	FromClause source = {NIL, NIL, NULL};

	if (!is_candidate(sublink) || (sublink->subLinkType == ANY_SUBLINK && !site->null_is_false))
		return NULL;
	if (level->variant == HASHED_KEYS && sublink->subLinkType != EXISTS_SUBLINK)
		return NULL;
	if (site->conjunct != NULL && conjunct_may_be_guard(level, site->conjunct, site->from,
	                                                    sublink->subLinkType == EXPR_SUBLINK))
		return NULL;

	Correlation *correlation = correlation_of(level, sublink);
	bool is_restricted = level->variant >= GROUPS_OF_KEY_RELATIONS;

	if (correlation == NULL || (is_restricted && !(site->tolerates_missing_groups &&
	                                               find_key_source(site, correlation, &source))))
		return NULL;

	if (!rewrite_accept(level, describe(level, sublink, &source)))
		return NULL;
	site->has_changed = true;
	if (level->variant == HASHED_KEYS)
		return correlation_as_in(correlation, site->null_is_false);
	if (site->is_conditional && sublink->subLinkType == EXPR_SUBLINK)
		rewrite_doubt_gain(level);
	correlation->zero_is_as_null = rejects_zero_count(site, sublink, correlation);
	if (level->variant == GROUP_OF_EACH_ROW)
		correlation_make_lateral(correlation);
	if (is_restricted)
		correlation_restrict(correlation, level->query, &source);

	/* An inner join to restricted groups would have the restriction's selectivity counted twice. */
	return correlation_join(correlation, level->query, !site->is_harmless || is_restricted);
}

/* The operand that is evaluated first, if the node may skip the others. */
static Node *
deciding_operand(Node *node)
{
	if (is_orclause(node))
		return linitial(((BoolExpr *) node)->args);
	if (IsA(node, CoalesceExpr))
		return linitial(((CoalesceExpr *) node)->args);
	if (IsA(node, CaseExpr) && ((CaseExpr *) node)->arg != NULL)
		return (Node *) ((CaseExpr *) node)->arg;
	if (IsA(node, CaseExpr))
		return (Node *) linitial_node(CaseWhen, ((CaseExpr *) node)->args)->expr;
	return NULL;
}

static Node *
replace_sublinks(Node *node, Site *site)
{
	bool null_is_false = site->null_is_false;
	bool is_conditional = site->is_conditional;
	Node *replacement = NULL;

	if (node == NULL || IsA(node, Query) || IsA(node, GroupingFunc))
		return node;
	if (IsA(node, SubLink))
		replacement = replace_sublink(site, (SubLink *) node);
	if (replacement != NULL)
		return replacement;
	site->null_is_false &= is_andclause(node) || is_orclause(node) || IsA(node, List);
	site->is_conditional |=
	    deciding_operand(node) != NULL && !has_candidate(deciding_operand(node), NULL);
	replacement = expression_tree_mutator(node, replace_sublinks, site);
	site->is_conditional = is_conditional;
	site->null_is_false = null_is_false;
	return replacement;
}

/* The parts of a condition ran in their order, and one may guard the next. A join could part them.
 */
static Node *
replace_in_order(Node *expression, Site *site)
{
	bool had_changed = site->has_changed;
	bool harmless = is_harmless(site->level, expression);

	site->has_changed = false;
	expression = replace_sublinks(expression, site);
	if (site->has_changed && !harmless && site->level->variant != HASHED_KEYS)
		expression = keep_in_order(expression);
	site->has_changed |= had_changed;
	return expression;
}

static bool
rewrite_where(QueryLevel *level, const FromClause *from, List **conjuncts)
{
	bool has_changed = false;
	ListCell *cell;

	foreach (cell, from->conjuncts)
	{
		Node *conjunct = lfirst(cell);

		if (conditions_have_candidate(conjunct, NULL))
		{
			bool harmless = is_harmless(level, conjunct);
			Site site = {.level = level,
			             .from = from,
			             .conjunct = conjunct,
			             .is_harmless = harmless,
			             .null_is_false = true,
			             .tolerates_missing_groups = harmless};

			conjunct = replace_in_order(conjunct, &site);
			has_changed |= site.has_changed;
		}
		*conjuncts = lappend(*conjuncts, conjunct);
	}
	return has_changed;
}

/* The level whose FROM this one may be merged into, or NULL. */
static const QueryLevel *
reader_of(const QueryLevel *level)
{
	return level->holder != NULL && !IsA(level->holder, SubLink) ? level->parent : NULL;
}

/*
 * PostgreSQL computes an output with a sublink after ORDER BY and LIMIT, and tests a reader's
 * condition on it after HAVING. Without the sublink both come first: they meet more rows, and the
 * condition may split a group.
 */
static bool
output_may_run_earlier(const QueryLevel *level, const TargetEntry *output)
{
	const QueryLevel *sorter = level;

	if (reader_of(level) != NULL && (level->query->havingQual != NULL ||
	                                 !keys_are_exact(level->query, level->query->groupClause)))
		return false;
	while (sorter != NULL &&
	       (sorter->query->sortClause == NIL || sorter->query->limitCount == NULL))
		sorter = reader_of(sorter);
	if (sorter == NULL || output->ressortgroupref != 0)
		return true;
	for (const QueryLevel *up = level; up != sorter; up = up->parent)
	{
		if (!is_harmless(up->parent, (Node *) up->parent->query->targetList))
			return false;
	}
	return is_harmless(level, (Node *) output->expr);
}

/*
 * Outside an aggregate's arguments, a grouped level takes the joined columns from any one row of
 * the group, as it would the sublink's parameters. Grouping sets would make those NULL. An
 * enclosing level may evaluate the select list as part of its own conditions, before the rest of
 * WHERE.
 */
static bool
rewrite_outputs(QueryLevel *level, const FromClause *from)
{
	Query *query = level->query;
	Site site = {.level = level, .from = from, .tolerates_missing_groups = level->parent == NULL};
	List *having = from_clause_split(query->havingQual);
	List *outputs = NIL;
	ListCell *cell;

	if (query->groupingSets != NIL)
		return false;
	foreach (cell, query->targetList)
	{
		if (has_candidate(lfirst(cell), NULL) && output_may_run_earlier(level, lfirst(cell)))
			outputs = lappend(outputs, lfirst(cell));
	}
	foreach (cell, outputs)
	{
		TargetEntry *output = lfirst(cell);

		output->expr = (Expr *) replace_in_order((Node *) output->expr, &site);
	}

	/* Without aggregates and sublinks, a conjunct of HAVING moves to WHERE and meets each row. */
	site.tolerates_missing_groups = true;
	foreach (cell, having)
	{
		if (contain_aggs_of_level(lfirst(cell), 0) ||
		    (is_harmless(level, lfirst(cell)) && keys_are_exact(query, query->groupClause)))
			lfirst(cell) = replace_in_order(lfirst(cell), &site);
	}
	if (having != NIL)
		query->havingQual = (Node *) make_ands_explicit(having);
	return site.has_changed;
}

static void
apply(QueryLevel *level)
{
	Query *query = level->query;
	FromExpr *as_written = query->jointree;
	FromClause from = from_clause_of(query);
	List *conjuncts = NIL;

	if (statement_is_volatile(level) || statement_locks_rows(level))
		return;
	from_clause_install(query, &from);

	bool has_changed = rewrite_where(level, &from, &conjuncts);

	has_changed |= rewrite_outputs(level, &from);
	if (!has_changed)
		query->jointree = as_written;
	else if (conjuncts != NIL)
		query->jointree->quals = (Node *) make_ands_explicit(conjuncts);
}

const Rewrite decorrelation_rewrite = {.name = "decorrelation",
                                       .is_enabled = &cbo_decorrelation,
                                       .extra_variants = GROUPS_OF_WHOLE_JOIN,
                                       .might_apply = might_apply,
                                       .apply = apply};
