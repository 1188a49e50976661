/*
 * Builds the paths of a join tree with groupings.
 *
 * The search's choices are only advice. As for a plain tree, make_join_rel() checks each join and
 * finds its clauses; what a grouping must keep is read from the planner's own record of who needs
 * each column.
 *
 * A grouping need not be complete, since two rows with weights do as well as one. So each parallel
 * worker can group its own rows and go on joining them. A join of two such inputs would multiply
 * the repeats, though, so only the input that streams on to the next aggregation may stay split.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/prep.h"
#include "optimizer/tlist.h"
#include "parser/parse_oper.h"

#include "compat.h"
#include "planner/aggregate_paths.h"
#include "planner/join_method.h"
#include "planner/join_paths.h"
#include "rewrite/aggregate_keys.h"
#include "statement/record.h"

typedef struct Builder
{
	const AggregateQuery *query;
	PlannerInfo *root;
	JoinEstimator *estimator;
	List *groupings;
} Builder;

typedef struct Subtree
{
	RelOptInfo *rel;
	PathTarget *table_columns; /* the relation's target, without what is carried */
	Carried carried;
	bool has_split_groups; /* in its partial paths */
} Subtree;

/* What becomes of a subtree's rows. */
typedef struct Destination
{
	bool only_filters; /* a join above asks only whether a matching row exists */
	bool streams;      /* they reach an aggregation through the outer sides of joins alone */
} Destination;

typedef struct Grouping
{
	RelOptInfo *input;
	PathTarget *input_target; /* with the keys labelled */
	PathTarget *kept;         /* its columns that are needed above, labelled alike */
	List *keys;               /* SortGroupClauses */
	List *conditions;
	PlannerInfo *numbering; /* knows the grouping's aggregates */
} Grouping;

static bool build_subtree(Builder *builder, const GroupedTree *tree, Destination destination,
                          Subtree *result);

static bool
is_needed_above(const Builder *builder, const RelOptInfo *rel, RelSet set, const Expr *column)
{
	const AggregateQuery *query = builder->query;
	Relids readers = column_readers(builder->root, column);

	if (bms_next_member(bms_difference(readers, rel->relids), 0) >= 0 ||
	    find_column(query->final_columns, column) != NULL)
		return true;
	for (int i = 0; i < query->ntallies; i++)
		if (!tally_is_taken_by(&query->tallies[i], set) &&
		    find_column(query->tallies[i].columns, column) != NULL)
			return true;
	return false;
}

static bool
needs_weight(const AggregateQuery *query, RelSet set)
{
	for (int i = 0; i < query->ntallies; i++)
		if (tally_counts_repeats(&query->tallies[i]) && !tally_is_taken_by(&query->tallies[i], set))
			return true;
	return false;
}

static void
set_target(PlannerInfo *root, Subtree *subtree)
{
	RelOptInfo *rel = subtree->rel;

	subtree->table_columns = rel->reltarget;
	if (subtree->carried.columns == NIL)
		return;

	PathTarget *carried = create_empty_pathtarget();

	carried->exprs = subtree->carried.columns;
	rel->reltarget = copy_pathtarget(rel->reltarget);
	rel->reltarget->exprs = list_concat(rel->reltarget->exprs, carried->exprs);
	rel->reltarget->width += set_pathtarget_cost_width(root, carried)->width;
	rel->consider_parallel &= is_parallel_safe(root, (Node *) carried->exprs);
}

static void
forget_paths(RelOptInfo *rel)
{
	rel->pathlist = NIL;
	rel->partial_pathlist = NIL;
	rel->ppilist = NIL;
	rel->cheapest_unique_path = NULL;
	rel->part_scheme = NULL;
	rel->consider_partitionwise_join = false;
	rel->fdwroutine = NULL;
	rel->serverid = InvalidOid;
}

/* No parameter can be passed into a grouping, nor is one ever asked of these joins. */
static bool
finish_subtree(PlannerInfo *root, const Subtree *subtree)
{
	RelOptInfo *rel = subtree->rel;
	ListCell *cell;

	foreach (cell, rel->pathlist)
		if (((Path *) lfirst(cell))->param_info != NULL)
			rel->pathlist = foreach_delete_current(rel->pathlist, cell);
	if (rel->pathlist == NIL)
		return false;
	if (!subtree->has_split_groups && !compat_rel_is_topmost(root, rel))
		generate_useful_gather_paths(root, rel, false);
	set_cheapest(rel);
	return true;
}

static SortGroupClause *
group_clause_for(const Expr *column, Index reference)
{
	SortGroupClause *key = makeNode(SortGroupClause);

	key->tleSortGroupRef = reference;
	get_sort_group_operators(exprType((const Node *) column), false, true, false, &key->sortop,
	                         &key->eqop, NULL, &key->hashable);
	return key;
}

static bool
repeats_a_key(PlannerInfo *root, const RelOptInfo *rel, List *keys, const Expr *column)
{
	ListCell *cell;

	foreach (cell, keys)
		if (columns_are_equal_in(root, rel, lfirst(cell), column))
			return true;
	return false;
}

/*
 * False if one of the columns that the grouping must keep is not safe. A column that equals a key
 * is not hashed: the group's first row supplies it.
 */
static bool
choose_keys(const Builder *builder, RelSet set, List *columns, Grouping *grouping)
{
	PathTarget *input = copy_pathtarget(grouping->input->reltarget);
	List *keys = NIL;
	ListCell *cell;

	input->sortgrouprefs = palloc0(sizeof(Index) * list_length(input->exprs));
	grouping->input_target = input;
	grouping->kept = create_empty_pathtarget();
	foreach (cell, columns)
	{
		Expr *column = lfirst(cell);
		Index *label = &input->sortgrouprefs[foreach_current_index(cell)];

		if (!is_needed_above(builder, grouping->input, set, column))
			continue;
		if (!column_is_safe_key(builder->query, column))
			return false;
		if (!repeats_a_key(builder->root, grouping->input, keys, column))
		{
			keys = lappend(keys, column);
			*label = list_length(keys);
			grouping->keys = lappend(grouping->keys, group_clause_for(column, *label));
		}
		add_column_to_pathtarget(grouping->kept, column, *label);
	}
	set_pathtarget_cost_width(builder->root, grouping->kept);
	return true;
}

/* The executor wants each node's aggregates numbered from 0. A copy of the root counts them. */
static void
prepare_aggregates(const Builder *builder, Grouping *grouping, List *aggregates)
{
	grouping->numbering = builder->root;
	if (builder->query->uses_combine_functions)
		return;

	/* Without keys an Agg node makes a group even of no rows. */
	if (grouping->keys == NIL)
		grouping->conditions = list_make1(group_is_not_empty());
	grouping->numbering = memcpy(palloc(sizeof(PlannerInfo)), builder->root, sizeof(PlannerInfo));
	number_aggregates(grouping->numbering, list_make2(aggregates, grouping->conditions));
}

static Path *
aggregation_path(const Grouping *grouping, RelOptInfo *rel, Path *input, PathTarget *target,
                 AggSplit split)
{
	AggClauseCosts costs = {0};

	get_agg_clause_costs(grouping->numbering, split, &costs);
	return (Path *) create_agg_path(
	    grouping->numbering, rel, input, target, grouping->keys != NIL ? AGG_HASHED : AGG_PLAIN,
	    split, grouping->keys, grouping->conditions, &costs, Min(rel->rows, input->rows));
}

static Path *
labelled_input(PlannerInfo *root, const Grouping *grouping, Path *input)
{
	return (Path *) create_projection_path(root, grouping->input, input, grouping->input_target);
}

/* The workers compute states, and the leader combines them. */
static Path *
two_stage_path(PlannerInfo *root, const Grouping *grouping, const Subtree *grouped, Path *input)
{
	RelOptInfo *rel = grouped->rel;
	PathTarget *states = copy_pathtarget(grouping->kept);
	ListCell *cell;

	foreach (cell, pull_var_clause((Node *) grouped->carried.columns,
	                               PVC_INCLUDE_AGGREGATES | PVC_RECURSE_PLACEHOLDERS))
		add_new_column_to_pathtarget(states, partial_state_of(lfirst(cell)));
	set_pathtarget_cost_width(root, states);

	Path *partial = aggregation_path(grouping, rel, input, states, AGGSPLIT_INITIAL_SERIAL);
	double rows = Min(partial->rows * (partial->parallel_workers + 1), grouping->input->rows);
	Path *gather = (Path *) create_gather_path(root, rel, partial, states, NULL, &rows);

	return aggregation_path(grouping, rel, gather, rel->reltarget, AGGSPLIT_FINAL_DESERIAL);
}

static void
add_grouping_paths(const Builder *builder, const Grouping *grouping, Destination destination,
                   Subtree *result)
{
	PlannerInfo *root = builder->root;
	RelOptInfo *rel = result->rel;
	bool is_alone = builder->query->uses_combine_functions;
	AggSplit split = is_alone ? AGGSPLIT_INITIAL_SERIAL : AGGSPLIT_SIMPLE;
	ListCell *cell;

	/* The cheapest input may have a Gather, and a parallel join above would need one without. */
	foreach (cell, list_make2(grouping->input->cheapest_total_path,
	                          get_cheapest_parallel_safe_total_inner(grouping->input->pathlist)))
		if (lfirst(cell) != NULL)
			add_path(rel,
			         aggregation_path(grouping, rel, labelled_input(root, grouping, lfirst(cell)),
			                          rel->reltarget, split));
	if (!rel->consider_parallel || grouping->input->partial_pathlist == NIL)
		return;

	Path *input = labelled_input(root, grouping, linitial(grouping->input->partial_pathlist));

	if (destination.streams || is_alone)
		add_partial_path(rel, aggregation_path(grouping, rel, input, rel->reltarget, split));
	result->has_split_groups = destination.streams && !is_alone;
	if (!is_alone && grouping->keys != NIL && !grouping->numbering->hasNonPartialAggs &&
	    !grouping->numbering->hasNonSerialAggs)
		add_path(rel, two_stage_path(root, grouping, result, input));
}

static bool
build_grouping(Builder *builder, const GroupedTree *tree, Destination destination, Subtree *result)
{
	const AggregateQuery *query = builder->query;
	RelSet set = tree->tree.set;
	Subtree input;

	if (!build_subtree(builder, tree->input, (Destination){destination.only_filters, true}, &input))
		return false;

	Grouping grouping = {.input = input.rel};
	RelOptInfo *rel = memcpy(palloc(sizeof(RelOptInfo)), input.rel, sizeof(RelOptInfo));

	if (!choose_keys(builder, set, input.table_columns->exprs, &grouping) ||
	    input.rel->cheapest_total_path->param_info != NULL ||
	    (query->uses_combine_functions && grouping.keys == NIL))
		return false;
	rel->reltarget = copy_pathtarget(grouping.kept);
	rel->reltarget->sortgrouprefs = NULL;
	rel->rows = clamp_row_est(tree->tree.rows);
	forget_paths(rel);
	*result = (Subtree){.rel = rel};
	result->carried = carried_by_grouping(query, &input.carried, input.rel, set,
	                                      !destination.only_filters && needs_weight(query, set));
	prepare_aggregates(builder, &grouping, result->carried.columns);
	set_target(builder->root, result);
	add_grouping_paths(builder, &grouping, destination, result);
	builder->groupings = lappend(builder->groupings, rel->relids);
	return finish_subtree(builder->root, result);
}

/* On 15 a join lists each placeholder that is read above it, even one that a grouping has used up.
 */
static void
keep_supplied_columns(RelOptInfo *join, const Subtree *outer, const Subtree *inner)
{
	ListCell *cell;

	foreach (cell, join->reltarget->exprs)
		if (IsA(lfirst(cell), PlaceHolderVar) &&
		    find_column(outer->table_columns->exprs, lfirst(cell)) == NULL &&
		    find_column(inner->table_columns->exprs, lfirst(cell)) == NULL)
			join->reltarget->exprs = foreach_delete_current(join->reltarget->exprs, cell);
}

/* make_join_rel() understands only the columns of tables. */
static RelOptInfo *
join_subtrees(PlannerInfo *root, const Subtree *outer, const Subtree *inner, JoinOrder *order)
{
	PathTarget *outer_target = outer->rel->reltarget;
	PathTarget *inner_target = inner->rel->reltarget;

	outer->rel->reltarget = outer->table_columns;
	inner->rel->reltarget = inner->table_columns;

	RelOptInfo *join = make_join_without_paths(root, outer->rel, inner->rel,
	                                           order->choice->kind == JOIN_KIND_FULL, order);

	outer->rel->reltarget = outer_target;
	inner->rel->reltarget = inner_target;
	return join;
}

/* Whether the search takes this input for the right side of a semi-join or an anti-join. */
static bool
is_filter_of(const Builder *builder, const JoinTree *join, const JoinTree *input)
{
	const JoinGraph *graph = &builder->query->problem->graph;

	if (join->kind != JOIN_KIND_SEMI && join->kind != JOIN_KIND_ANTI)
		return false;
	for (int i = 0; i < graph->nconstraints; i++)
		if (graph->constraints[i].kind == join->kind &&
		    relset_is_subset(graph->constraints[i].min_right, input->set) &&
		    relset_is_subset(input->set, graph->constraints[i].syntactic_right) &&
		    !relset_is_subset(join->set, graph->constraints[i].syntactic_right))
			return true;
	return false;
}

/* What the join, as PostgreSQL has identified it, makes of an input. False if that is a surprise.
 */
static bool
pass_through_join(const SpecialJoinInfo *join, bool is_filter, Subtree *input)
{
	bool is_right = bms_is_subset(join->min_righthand, input->rel->relids);

	if (join->jointype == JOIN_FULL || (join->jointype == JOIN_LEFT && is_right))
		input->carried = carried_when_nullable(&input->carried);
	if (is_right && (join->jointype == JOIN_SEMI || join->jointype == JOIN_ANTI))
		return input->carried.columns == NIL;
	return !is_filter;
}

static bool
build_join(Builder *builder, const JoinTree *tree, Destination destination, Subtree *result)
{
	bool outer_filters = is_filter_of(builder, tree, tree->outer);
	bool inner_filters = is_filter_of(builder, tree, tree->inner);
	Destination of_outer = {destination.only_filters || outer_filters, destination.streams};
	Destination of_inner = {destination.only_filters || inner_filters, false};
	Subtree outer;
	Subtree inner;

	if (!build_subtree(builder, grouped_tree_of(tree->outer), of_outer, &outer) ||
	    !build_subtree(builder, grouped_tree_of(tree->inner), of_inner, &inner))
		return false;

	JoinOrder order = {.outer = tree->outer->set,
	                   .inner = tree->inner->set,
	                   .choice = tree,
	                   .outer_rel = outer.rel,
	                   .inner_rel = inner.rel};
	RelOptInfo *join = join_subtrees(builder->root, &outer, &inner, &order);

	if (join == NULL || order.calls == NIL || IS_DUMMY_REL(join) || IS_DUMMY_REL(outer.rel) ||
	    IS_DUMMY_REL(inner.rel))
		return false;

	const SpecialJoinInfo *identified = &((JoinCall *) linitial(order.calls))->join;

	if (!pass_through_join(identified, outer_filters, &outer) ||
	    !pass_through_join(identified, inner_filters, &inner))
		return false;
	keep_supplied_columns(join, &outer, &inner);
	forget_paths(join);
	join->rows = clamp_row_est(tree->rows);
	*result = (Subtree){.rel = join, .has_split_groups = outer.has_split_groups};
	result->carried = carried_by_join(builder->query, &outer.carried, &inner.carried);
	set_target(builder->root, result);
	if (record_is_active())
		record_estimate(builder->root, join,
		                grouped_tree_of(tree)->ngroupings > 0
		                    ? "grouped inputs"
		                    : estimate_join_source(builder->estimator, tree->set));
	add_join_order_paths(builder->query->problem, builder->estimator, join, &order);
	return finish_subtree(builder->root, result);
}

static bool
build_subtree(Builder *builder, const GroupedTree *tree, Destination destination, Subtree *result)
{
	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	if (tree->input != NULL)
		return build_grouping(builder, tree, destination, result);
	if (tree->tree.rel < 0)
		return build_join(builder, &tree->tree, destination, result);

	RelOptInfo *rel = builder->query->problem->rels[tree->tree.rel].info;

	*result = (Subtree){rel, rel->reltarget, carried_by_scan(builder->query), false};
	return true;
}

bool
build_grouped_join(const AggregateQuery *query, JoinEstimator *estimator, const GroupedTree *tree,
                   GroupedJoin *result)
{
	PlannerInfo *root = query->problem->root;
	Builder builder = {query, root, estimator, NIL};
	int known_joins = list_length(root->join_rel_list);
	RecordMark start = record_mark();
	Subtree top;

	if (build_subtree(&builder, tree, (Destination){.streams = true}, &top))
	{
		*result = (GroupedJoin){top.rel, top.carried, builder.groupings};
		return true;
	}
	root->join_rel_list = list_truncate(root->join_rel_list, known_joins);
	root->join_rel_hash = NULL;
	record_discard(start, record_mark());
	return false;
}
