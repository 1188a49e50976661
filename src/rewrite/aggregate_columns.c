/* Describes to the search the columns that a grouping may have to keep. */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/pathnode.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"

#include "compat.h"
#include "estimate/containment.h"
#include "planner/problem_builder.h"
#include "rewrite/aggregate_columns.h"
#include "rewrite/aggregate_paths.h"
#include "rewrite/aggregate_safety.h"

/* The relations that must be joined before the joins are done with the column. */
static RelSet
joins_reading(const JoinProblem *problem, const RelOptInfo *table, const Var *var)
{
	Relids readers = bms_copy(table->attr_needed[var->varattno - table->min_attr]);
	ListCell *cell;

	readers = bms_del_member(readers, 0);
	foreach (cell, problem->root->join_info_list)
	{
		const SpecialJoinInfo *join = lfirst(cell);

		if (bms_is_member(compat_outer_join_relid(join), readers))
			readers =
			    bms_add_members(bms_add_members(readers, join->min_lefthand), join->min_righthand);
	}
	return problem_rels_of(problem, readers, NULL);
}

/* Before the relation's filters. Where nothing is known, no value is taken to repeat. */
static double
distinct_values(PlannerInfo *root, const RelOptInfo *rel, Node *value)
{
	VariableStatData statistics;
	bool is_guess;
	double sum = 0;
	ListCell *cell;

	if (IsA(value, Const))
		return 1;
	check_stack_depth();
	examine_variable(root, value, 0, &statistics);

	double ndv = get_variable_numdistinct(&statistics, &is_guess);

	ReleaseVariableStats(statistics);
	if (!is_guess)
		return ndv;
	if (!IsA(value, Var) || ((Var *) value)->varattno <= 0)
		return Max(rel->tuples, rel->rows);
	foreach (cell, root->append_rel_list)
	{
		const AppendRelInfo *member = lfirst(cell);
		RelOptInfo *child = root->simple_rel_array[member->child_relid];

		if (member->parent_relid == rel->relid && child != NULL && !IS_DUMMY_REL(child))
			sum += distinct_values(
			    root, child, list_nth(member->translated_vars, ((Var *) value)->varattno - 1));
	}
	return sum > 0 ? sum : Max(rel->tuples, rel->rows);
}

static bool
key_is_column(const JoinKey *key, const Var *var)
{
	Var *column = column_under_relabeling(key->expr);

	return column != NULL && column->varno == var->varno && column->varattno == var->varattno;
}

static void
estimate_values(const JoinProblem *problem, const RelOptInfo *table, Var *var, GroupColumn *column)
{
	const ProblemRel *rel = &problem->rels[column->rel];
	double ndv = 0;

	for (int slot = 0; slot < rel->nkeys; slot++)
		if (key_is_column(rel->keys[slot], var))
		{
			column->is_join_key = true;
			column->null_share = rel->keys[slot]->null_share;
			ndv = rel->keys[slot]->has_stats ? rel->keys[slot]->ndv : 0;
		}
	if (ndv <= 0)
		ndv = distinct_values(problem->root, table, (Node *) var);
	ndv = ndv_after_filter(ndv, rel->scan->table_rows * (1 - column->null_share),
	                       problem_rel_pass_rate(rel));
	column->ndv = Max(Min(ndv, rel->scan->rows), 1);
}

static GroupColumn
describe_column(const AggregateQuery *query, int rel, Var *var)
{
	const RelOptInfo *table = find_base_rel(query->problem->root, var->varno);
	GroupColumn column = {.rel = rel,
	                      .needed_by = joins_reading(query->problem, table, var),
	                      .is_needed_at_top = list_has_column(query->final_columns, var),
	                      .can_group = column_is_safe_key(var),
	                      .is_nullable =
	                          relset_has(relset_union(query->nullable, query->filtering), rel),
	                      .width = table->attr_widths[var->varattno - table->min_attr]};

	for (int i = 0; i < query->ntallies; i++)
	{
		const Tally *tally = &query->tallies[i];

		if (!list_has_column(tally->columns, var))
			continue;
		column.needed_by = relset_union(column.needed_by, tally->rels);
		column.is_needed_at_top |= !tally->can_be_early;
	}
	estimate_values(query->problem, table, var, &column);
	return column;
}

static void
merge_classes(GroupColumn *columns, int ncolumns, int a, int b)
{
	for (int i = 0; i < ncolumns; i++)
		if (columns[i].equals == Max(a, b))
			columns[i].equals = Min(a, b);
}

static void
mark_equal_columns(const KeyClass *equals, List *vars, GroupColumn *columns)
{
	int first = -1;
	ListCell *cell;

	foreach (cell, vars)
	{
		int number = foreach_current_index(cell);

		for (int i = 0; i < equals->nkeys && columns[number].is_join_key; i++)
		{
			if (!key_is_column(equals->keys[i], lfirst(cell)))
				continue;
			first = first < 0 ? number : first;
			merge_classes(columns, list_length(vars), columns[first].equals,
			              columns[number].equals);
		}
	}
}

bool
describe_group_columns(const AggregateQuery *query, GroupedRequest *request)
{
	const JoinProblem *problem = query->problem;
	List *vars = NIL;
	ListCell *cell;

	for (int rel = 0; rel < problem->graph.nrels; rel++)
		vars = list_concat(vars, problem->rels[rel].info->reltarget->exprs);
	if (list_length(vars) > MAX_GROUP_COLUMNS)
		return false;

	GroupColumn *columns = palloc(sizeof(GroupColumn) * list_length(vars));

	foreach (cell, vars)
	{
		Var *var = lfirst(cell);
		int number = foreach_current_index(cell);

		if (!IsA(var, Var))
			return false;
		columns[number] = describe_column(query, problem->rel_of_relid[var->varno], var);
		columns[number].equals = number;
	}
	foreach (cell, problem->classes)
		mark_equal_columns(lfirst(cell), vars, columns);
	request->columns = columns;
	request->ncolumns = list_length(vars);
	return true;
}
