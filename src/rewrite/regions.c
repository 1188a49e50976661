/* Divides a FROM clause into regions. */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "rewrite/columns.h"
#include "rewrite/regions.h"

static Bitmapset *add_tree(Regions *regions, Region *region, Node **slot);

int
regions_side_of(const Conjunct *conjunct, int relid)
{
	for (int side = 0; side < 2 && conjunct->sides[0] != NULL; side++)
		if (conjunct->sides[side]->varno == relid)
			return side;
	return -1;
}

static void
find_sides(Conjunct *conjunct)
{
	const OpExpr *op = (const OpExpr *) conjunct->clause;

	if (!IsA(op, OpExpr) || list_length(op->args) != 2)
		return;

	Var *left = column_if_plain(linitial(op->args));
	Var *right = column_if_plain(lsecond(op->args));

	if (left == NULL || right == NULL || left->varno == right->varno)
		return;
	conjunct->sides[0] = left;
	conjunct->sides[1] = right;
}

static void
add_conjuncts(Regions *regions, Region *region, Node **slot, Bitmapset *scope)
{
	ListCell *cell;

	if (*slot == NULL)
		return;
	check_stack_depth();
	if (is_andclause(*slot))
	{
		foreach (cell, ((BoolExpr *) *slot)->args)
			add_conjuncts(regions, region, (Node **) &lfirst(cell), scope);
		return;
	}

	Conjunct *conjunct = palloc(sizeof(Conjunct));

	*conjunct = (Conjunct){.clause = *slot, .slot = slot, .region = region, .scope = scope};
	find_sides(conjunct);
	regions->conjuncts = lappend(regions->conjuncts, conjunct);
	if (region != NULL)
		region->conjuncts = lappend(region->conjuncts, conjunct);
}

static Region *
add_region(Regions *regions, Region *parent, JoinExpr *join, Node **slot)
{
	Region *region = palloc(sizeof(Region));

	*region = (Region){.parent = parent, .join = join, .type = JOIN_INNER, .tree = *slot};
	if (join != NULL)
		region->type = join->jointype == JOIN_RIGHT ? JOIN_LEFT : join->jointype;
	regions->all = lappend(regions->all, region);
	region->all_rels = add_tree(regions, region, slot);
	return region;
}

static Bitmapset *
add_join(Regions *regions, Region *region, JoinExpr *join)
{
	Node **left = join->jointype == JOIN_RIGHT ? &join->rarg : &join->larg;
	Node **right = join->jointype == JOIN_RIGHT ? &join->larg : &join->rarg;
	Bitmapset *partners = join->jointype == JOIN_FULL
	                          ? add_region(regions, region, join, left)->all_rels
	                          : add_tree(regions, region, left);
	Bitmapset *scope;

	if (join->jointype == JOIN_INNER)
		scope = bms_union(partners, add_tree(regions, region, right));
	else
	{
		region = add_region(regions, region, join, right);
		region->partners = partners;
		scope = bms_union(partners, region->all_rels);
	}
	add_conjuncts(regions, join->jointype == JOIN_FULL ? NULL : region, &join->quals, scope);
	return scope;
}

/* Returns the relations in the tree. */
static Bitmapset *
add_tree(Regions *regions, Region *region, Node **slot)
{
	Bitmapset *scope = NULL;
	ListCell *cell;

	check_stack_depth();
	if (IsA(*slot, JoinExpr))
		return add_join(regions, region, (JoinExpr *) *slot);
	if (IsA(*slot, RangeTblRef))
	{
		int relid = ((RangeTblRef *) *slot)->rtindex;

		regions->region_of[relid] = region;
		regions->slot_of[relid] = slot;
		region->rels = bms_add_member(region->rels, relid);
		return bms_make_singleton(relid);
	}

	FromExpr *from = castNode(FromExpr, *slot);

	foreach (cell, from->fromlist)
		scope = bms_add_members(scope, add_tree(regions, region, (Node **) &lfirst(cell)));
	add_conjuncts(regions, region, &from->quals, scope);
	return scope;
}

Regions *
regions_of_query(const Query *query)
{
	Regions *regions = palloc0(sizeof(Regions));
	Size entries = list_length(query->rtable) + 1;
	Node *top = (Node *) query->jointree;

	regions->rtable = query->rtable;
	regions->region_of = palloc0(sizeof(Region *) * entries);
	regions->slot_of = palloc0(sizeof(Node **) * entries);
	add_region(regions, NULL, NULL, &top);
	return regions;
}

void
regions_filter_scan(const Regions *regions, int relid, List *clauses)
{
	Node **slot = regions->slot_of[relid];

	*slot = (Node *) makeFromExpr(list_make1(*slot), (Node *) make_ands_explicit(clauses));
}

bool
query_has_join(const Query *query)
{
	const List *items = query->jointree != NULL ? query->jointree->fromlist : NIL;

	return list_length(items) > 1 || (items != NIL && !IsA(linitial(items), RangeTblRef));
}

bool
query_has_lateral_item(const Query *query)
{
	ListCell *cell;

	foreach (cell, query->rtable)
	{
		if (lfirst_node(RangeTblEntry, cell)->lateral)
			return true;
	}
	return false;
}
