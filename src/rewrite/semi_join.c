/*
 * Turns joins that only filter into semi-joins, where duplicates cannot matter.
 *
 * If nothing but WHERE reads the relations F, then "FROM R, F WHERE c" and "FROM R WHERE EXISTS
 * (SELECT FROM F WHERE c)" have the same rows of R, and differ only in how often each occurs.
 * PostgreSQL pulls the EXISTS up again, with every condition at the level that it had.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"

#include "compat.h"
#include "rewrite/duplicates.h"
#include "rewrite/from_clause.h"
#include "rewrite/harmless.h"
#include "rewrite/sublinks.h"
#include "settings.h"

/* Also turns the joins within each new semi-join into semi-joins. */
#define NESTED_VARIANT 1

static bool
might_apply(const QueryLevel *level)
{
	const List *items = level->query->jointree != NULL ? level->query->jointree->fromlist : NIL;

	return (list_length(items) > 1 || (items != NIL && IsA(linitial(items), JoinExpr))) &&
	       level_ignores_duplicates(level) && level_only_reads(level);
}

static bool
output_is_unused(const QueryLevel *level)
{
	const Query *query = level->query;

	return level->holder != NULL && IsA(level->holder, SubLink) &&
	       ((SubLink *) level->holder)->subLinkType == EXISTS_SUBLINK && !query->hasAggs &&
	       !query->hasTargetSRFs && !query->hasWindowFuncs && query->groupClause == NIL &&
	       query->distinctClause == NIL && query->sortClause == NIL;
}

static bool
has_outer_reference(const QueryLevel *level, Node *node)
{
	int levels_up = 1;

	for (; level->parent != NULL; level = level->parent)
	{
		if (contain_vars_of_level(node, levels_up++))
			return true;
	}
	return false;
}

/* The relations that must stay in FROM. */
static Bitmapset *
needed_relations(const QueryLevel *level, const FromClause *from)
{
	const Query *query = level->query;
	List *readers = list_make3(output_is_unused(level) ? NIL : query->targetList, query->havingQual,
	                           compat_group_expressions(query));
	Bitmapset *needed = pull_varnos(NULL, (Node *) readers);
	ListCell *cell;

	/*
	 * PostgreSQL pulls up no sublink that refers to a level beyond its parent. It removes a
	 * semi-join's duplicates under their own collation, whatever the condition's.
	 */
	foreach (cell, from->conjuncts)
	{
		if (has_outer_reference(level, lfirst(cell)) || overrides_loose_collation(lfirst(cell)))
			needed = bms_join(needed, pull_varnos(NULL, lfirst(cell)));
	}
	foreach (cell, query->rtable)
	{
		const RangeTblEntry *rte = lfirst(cell);

		if (rte->lateral)
			needed = bms_join(needed, from_clause_lateral_reads(rte));
		if (rte->lateral || rte->self_reference)
			needed = bms_add_member(needed, foreach_current_index(cell) + 1);
	}
	return needed;
}

/* The relations of an item that is not needed, and of all such items that conditions link to it. */
static Bitmapset *
linked_filters(Node *first, List *filters, List *conjunct_relids)
{
	Bitmapset *group = from_clause_relids(first);
	bool has_grown = true;

	while (has_grown)
	{
		Bitmapset *neighbors = NULL;
		ListCell *cell;

		CHECK_FOR_INTERRUPTS();
		has_grown = false;
		foreach (cell, conjunct_relids)
		{
			if (bms_overlap(lfirst(cell), group))
				neighbors = bms_add_members(neighbors, lfirst(cell));
		}
		foreach (cell, filters)
		{
			Bitmapset *relids = from_clause_relids(lfirst(cell));

			if (bms_overlap(relids, neighbors) && !bms_overlap(relids, group))
			{
				group = bms_join(group, relids);
				has_grown = true;
			}
		}
	}
	return group;
}

static List *
relids_of_each(List *conjuncts)
{
	List *relids = NIL;
	ListCell *cell;

	foreach (cell, conjuncts)
		relids = lappend(relids, pull_varnos(NULL, lfirst(cell)));
	return relids;
}

static void introduce_semi_joins(QueryLevel *level, bool is_nested);

static void
move_into_exists(QueryLevel *level, FromClause *from, const Bitmapset *group)
{
	FromClause moved = {NIL, NIL, NULL};
	ListCell *cell;

	foreach (cell, from->items)
	{
		if (bms_overlap(from_clause_relids(lfirst(cell)), group))
			moved.items = lappend(moved.items, lfirst(cell));
	}
	foreach (cell, from->conjuncts)
	{
		if (bms_overlap(pull_varnos(NULL, lfirst(cell)), group))
			moved.conjuncts = lappend(moved.conjuncts, lfirst(cell));
	}

	Query *body = from_clause_subquery(level->query, moved.items, moved.conjuncts, NIL);
	Node *exists = sublink_make_exists(body);

	if (level->variant == NESTED_VARIANT)
		introduce_semi_joins(&(QueryLevel){body, level, exists, level->variant, level->pass}, true);
	from->items = list_difference_ptr(from->items, moved.items);
	from->conjuncts = lappend(list_difference_ptr(from->conjuncts, moved.conjuncts), exists);
	from_clause_install(level->query, from);
	from_clause_vacate(level->query, bms_union(group, from->dissolved_joins));
	level->query->hasSubLinks = true;
	if (output_is_unused(level))
		level->query->targetList = NIL;
}

static void
introduce_semi_joins(QueryLevel *level, bool is_nested)
{
	FromClause from = from_clause_of(level->query);
	Bitmapset *needed = needed_relations(level, &from);
	List *conjunct_relids = relids_of_each(from.conjuncts);
	Bitmapset *seen = NULL;
	List *filters = NIL;
	ListCell *cell;

	check_stack_depth();

	/* A column of a join, as from USING, would hide which relations it reads. */
	if (bms_overlap(bms_union(needed, pull_varnos(NULL, (Node *) from.conjuncts)),
	                from.dissolved_joins))
		return;
	foreach (cell, from.items)
	{
		if (!bms_overlap(from_clause_relids(lfirst(cell)), needed))
			filters = lappend(filters, lfirst(cell));
	}
	foreach (cell, filters)
	{
		if (bms_overlap(from_clause_relids(lfirst(cell)), seen))
			continue;

		Bitmapset *group = linked_filters(lfirst(cell), filters, conjunct_relids);

		seen = bms_add_members(seen, group);
		if (!bms_is_subset(from_clause_relids((Node *) from.items), group) &&
		    (is_nested || rewrite_accept(level, from_clause_names(level->query, group))))
			move_into_exists(level, &from, group);
	}
}

static void
apply(QueryLevel *level)
{
	if (!statement_is_volatile(level) && !statement_locks_rows(level))
		introduce_semi_joins(level, false);
}

const Rewrite semi_join_rewrite = {.name = "semi-join introduction",
                                   .is_enabled = &cbo_semi_join_introduction,
                                   .extra_variants = NESTED_VARIANT,
                                   .might_apply = might_apply,
                                   .apply = apply};
