/* Describes to the search the columns that a grouping may have to keep. */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/pathnode.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"

#include "compat.h"
#include "estimate/containment.h"
#include "estimate/distinct.h"
#include "estimate/key_filters.h"
#include "planner/aggregate_columns.h"
#include "planner/group_sizes.h"
#include "planner/problem_builder.h"
#include "rewrite/aggregate_keys.h"

/* The relations that must be joined before the joins are done with the column. */
static RelSet
joins_reading(const JoinProblem *problem, const Expr *value)
{
	Relids readers = bms_copy(column_readers(problem->root, value));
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

	while (IsA(value, PlaceHolderVar))
		value = (Node *) ((PlaceHolderVar *) value)->phexpr;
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

		if (member->parent_relid == (Index) ((Var *) value)->varno && child != NULL &&
		    !IS_DUMMY_REL(child))
			sum += distinct_values(
			    root, child, list_nth(member->translated_vars, ((Var *) value)->varattno - 1));
	}
	return sum > 0 ? sum : Max(rel->tuples, rel->rows);
}

static const JoinKey *
join_key_of(const ProblemRel *rel, const Expr *value)
{
	for (int slot = 0; slot < rel->nkeys; slot++)
		if (expression_is_column(rel->keys[slot]->expr, value))
			return rel->keys[slot];
	return NULL;
}

/* Filters are seldom independent of a column. 0 unless the sample shows nearly all that they leave.
 */
static double
sampled_values(PlannerInfo *root, const ProblemRel *rel, const Expr *value)
{
	const RelSample *sample = rel->scan->sample;

	if (sample == NULL || sample->passing == NULL || rel->scan->leaves != NIL ||
	    rel->info->rtekind != RTE_RELATION || !IsA(value, Var) ||
	    ((const Var *) value)->varattno <= 0 ||
	    !bms_is_member(((const Var *) value)->varattno, grouping_columns(root, rel->info)))
		return 0;

	const SampleColumn *column = sample->columns[((const Var *) value)->varattno];

	return column != NULL ? count_distinct(&column, 1, sample->passing, sample->npassing) : 0;
}

static void
estimate_values(const JoinProblem *problem, Expr *value, GroupColumn *column)
{
	const ProblemRel *rel = &problem->rels[column->rel];
	const JoinKey *key = join_key_of(rel, value);
	double ndv = key != NULL && key->has_stats && key->ndv > 0
	                 ? key->ndv
	                 : distinct_values(problem->root, rel->info, (Node *) value);

	column->is_join_key = key != NULL;

	if (key != NULL && key->filter_share < 1)
		ndv = filtered_key_ndv(problem, key, ndv);
	else
	{
		column->null_share = key != NULL ? key->null_share : 0;
		ndv = ndv_after_filter(ndv, rel->scan->table_rows * (1 - column->null_share),
		                       problem_rel_pass_rate(rel));
	}

	double sampled = sampled_values(problem->root, rel, value);

	column->ndv = Max(Min(sampled > 0 ? sampled : ndv, rel->scan->rows), 1);
}

static int
width_of(PlannerInfo *root, Expr *value)
{
	PathTarget target = {.exprs = list_make1(value)};

	return set_pathtarget_cost_width(root, &target)->width;
}

static GroupColumn
describe_column(const AggregateQuery *query, int rel, Expr *value)
{
	GroupColumn column = {.rel = rel,
	                      .needed_by = joins_reading(query->problem, value),
	                      .is_needed_at_top = find_column(query->final_columns, value) != NULL,
	                      .can_group = column_is_safe_key(query, value),
	                      .is_nullable =
	                          relset_has(relset_union(query->nullable, query->filtering), rel),
	                      .width = width_of(query->problem->root, value)};

	for (int i = 0; i < query->ntallies; i++)
	{
		const Tally *tally = &query->tallies[i];

		if (find_column(tally->columns, value) == NULL)
			continue;
		column.needed_by = relset_union(column.needed_by, tally->rels);
		column.is_needed_at_top |= !tally->can_be_early;
	}
	estimate_values(query->problem, value, &column);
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
mark_equal_columns(const KeyClass *equals, List *values, GroupColumn *columns)
{
	int first = -1;
	ListCell *cell;

	foreach (cell, values)
	{
		int number = foreach_current_index(cell);

		for (int i = 0; i < equals->nkeys && columns[number].is_join_key; i++)
		{
			if (!expression_is_column(equals->keys[i]->expr, lfirst(cell)))
				continue;
			first = first < 0 ? number : first;
			merge_classes(columns, list_length(values), columns[first].equals,
			              columns[number].equals);
		}
	}
}

bool
describe_group_columns(const AggregateQuery *query, GroupedRequest *request)
{
	const JoinProblem *problem = query->problem;
	List *values = NIL;
	ListCell *cell;

	for (int rel = 0; rel < problem->graph.nrels; rel++)
		values = list_concat(values, problem->rels[rel].info->reltarget->exprs);
	if (list_length(values) > MAX_GROUP_COLUMNS)
		return false;

	GroupColumn *columns = palloc(sizeof(GroupColumn) * list_length(values));

	for (int rel = 0, number = 0; rel < problem->graph.nrels; rel++)
		foreach (cell, problem->rels[rel].info->reltarget->exprs)
		{
			if (!is_column(lfirst(cell)))
				return false;
			columns[number] = describe_column(query, rel, lfirst(cell));
			columns[number].equals = number;
			number++;
		}
	foreach (cell, problem->classes)
		mark_equal_columns(lfirst(cell), values, columns);
	request->columns = columns;
	request->ncolumns = list_length(values);
	return true;
}
