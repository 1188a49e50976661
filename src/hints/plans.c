/* Looks at the finished plans of a hinted statement. */
#include "postgres.h"

#include "miscadmin.h"
#include "parser/parsetree.h"

#include "hints/names.h"
#include "hints/plans.h"
#include "trees/plan_nodes.h"

/* Marks a hinted hash table, in a field that merely tunes batches. No column has this number. */
#define HINTED_SKEW_COLUMN PG_INT16_MAX

static int
scanned_tag(const PlannedStmt *statement, const Plan *plan)
{
	/* A leaf is a scan, unless it is one of these. */
	if (plan->lefttree != NULL || plan_listed_inputs(plan) != NIL || IsA(plan, Result) ||
	    IsA(plan, Append) || ((const Scan *) plan)->scanrelid == 0)
		return 0;
	return names_tag_of(rt_fetch(((const Scan *) plan)->scanrelid, statement->rtable));
}

static List *
append_shape(List *shape, const PlannedStmt *statement, const Plan *plan)
{
	ListCell *cell;

	check_stack_depth();
	if (plan == NULL)
		return lappend_oid(shape, T_Invalid);
	shape = list_concat(shape, list_make4_oid(nodeTag(plan), plan->parallel_aware,
	                                          plan_variant(plan), scanned_tag(statement, plan)));
	foreach (cell, plan_listed_inputs(plan))
		shape = append_shape(shape, statement, lfirst(cell));
	return append_shape(append_shape(shape, statement, plan->lefttree), statement, plan->righttree);
}

static List *
shape_of(const PlannedStmt *statement)
{
	List *shape = append_shape(NIL, statement, statement->planTree);
	ListCell *cell;

	foreach (cell, statement->subplans)
		shape = append_shape(shape, statement, lfirst(cell));
	return shape;
}

bool
plans_have_same_shape(const PlannedStmt *a, const PlannedStmt *b)
{
	return equal(shape_of(a), shape_of(b));
}

/* Returns the tags of the tables that the plan reads. */
static Bitmapset *
mark_map_joins(const PlannedStmt *statement, Plan *plan, const Bitmapset *tags)
{
	ListCell *cell;

	check_stack_depth();
	if (plan == NULL)
		return NULL;

	Bitmapset *read = mark_map_joins(statement, plan->lefttree, tags);
	Bitmapset *inner = mark_map_joins(statement, plan->righttree, tags);

	if (IsA(plan, HashJoin) && bms_overlap(inner, tags) && !bms_overlap(read, tags) &&
	    bms_is_subset(inner, tags))
		castNode(Hash, plan->righttree)->skewColumn = HINTED_SKEW_COLUMN;
	foreach (cell, plan_listed_inputs(plan))
		read = bms_join(read, mark_map_joins(statement, lfirst(cell), tags));
	if (scanned_tag(statement, plan) != 0)
		read = bms_add_member(read, scanned_tag(statement, plan));
	return bms_join(read, inner);
}

void
plan_mark_map_joins(PlannedStmt *statement, const Bitmapset *tags)
{
	ListCell *cell;

	mark_map_joins(statement, statement->planTree, tags);
	foreach (cell, statement->subplans)
		mark_map_joins(statement, lfirst(cell), tags);
}

bool
hash_join_is_hinted(const Plan *join)
{
	return ((const Hash *) join->righttree)->skewColumn == HINTED_SKEW_COLUMN;
}
