/* Tells plans of one statement apart by what they do, whatever they were expected to cost. */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "parser/parsetree.h"

#include "estimate/observed_rows.h"
#include "reexecution/shape.h"
#include "runtime/conditional.h"
#include "trees/plan_nodes.h"

static uint64
detail_of(const PlannedStmt *statement, const Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_SeqScan:
		case T_CteScan:
		case T_FunctionScan:
			return table_mark(rt_fetch(((const Scan *) plan)->scanrelid, statement->rtable));
		default:
			return plan_variant(plan);
	}
}

static uint64
shape_with(uint64 shape, const PlannedStmt *statement, const Plan *plan)
{
	ListCell *cell;

	check_stack_depth();
	if (plan == NULL)
		return shape + 1;

	/* A branch held in reserve is no reason to start over. */
	if (is_conditional_plan(plan))
		return shape_with(shape, statement, linitial(plan_listed_inputs(plan)));

	uint64 facts[] = {nodeTag(plan), detail_of(statement, plan)};

	shape = hash_bytes_extended((const uint8 *) facts, sizeof(facts), shape);
	foreach (cell, plan_listed_inputs(plan))
		shape = shape_with(shape, statement, lfirst(cell));
	return shape_with(shape_with(shape, statement, plan->lefttree), statement, plan->righttree);
}

uint64
plan_shape(const PlannedStmt *statement)
{
	uint64 shape = shape_with(0, statement, statement->planTree);
	ListCell *cell;

	foreach (cell, statement->subplans)
		shape = shape_with(shape, statement, lfirst(cell));
	return shape;
}
