/*
 * Has PostgreSQL build the paths of the trees that the search chose.
 *
 * Every join goes through make_join_rel(), which checks that it is legal and finds its clauses, so
 * a fault in the search can cost time but never change a result. That call is made with path
 * generation all but switched off, to learn how it would call add_paths_to_joinrel(); the relation
 * then gets its rows, and those calls are repeated for the algorithm that was chosen.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"

#include "compat.h"
#include "planner/bucket_join.h"
#include "planner/join_method.h"
#include "planner/join_paths.h"
#include "settings.h"
#include "statement/planning.h"
#include "statement/record.h"

typedef struct JoinCapture
{
	List *calls;
	List *partition_calls;
} JoinCapture;

/* A set of relations that some proposal joins, and the ways in which it is to be made. */
typedef struct WantedJoin
{
	RelSet set;
	List *orders; /* JoinOrders */
	List *sorts;  /* lists of pathkeys */
	RelOptInfo *rel;
} WantedJoin;

typedef struct PathBuilder
{
	JoinProblem *problem;
	JoinEstimator *estimator;
	List *wanted;
} PathBuilder;

void
capture_join(JoinCapture *capture, RelOptInfo *join, RelOptInfo *outer, RelOptInfo *inner,
             JoinType type, const JoinPathExtraData *extra)
{
	if (capture == NULL)
		return;

	JoinCall *call = palloc(sizeof(JoinCall));

	/* An inner join's SpecialJoinInfo is on the caller's stack. */
	*call = (JoinCall){join, outer, inner, type, *extra->sjinfo, extra->restrictlist};
	if (!IS_OTHER_REL(join))
	{
		capture->calls = lappend(capture->calls, call);
		return;
	}

	/* That of a join of partitions is freed, with its sets, from 17 on. */
	call->join = *(SpecialJoinInfo *) copyObjectImpl(extra->sjinfo);
	capture->partition_calls = lappend(capture->partition_calls, call);
}

static WantedJoin *
wanted_join(PathBuilder *builder, RelSet set)
{
	ListCell *cell;

	foreach (cell, builder->wanted)
		if (relset_equal(((WantedJoin *) lfirst(cell))->set, set))
			return lfirst(cell);

	WantedJoin *wanted = palloc0(sizeof(WantedJoin));

	wanted->set = set;
	if (relset_count(set) == 1)
		wanted->rel = builder->problem->rels[relset_next(set, -1)].info;
	builder->wanted = lappend(builder->wanted, wanted);
	return wanted;
}

static void
want_order(PathBuilder *builder, RelSet outer, RelSet inner, const JoinTree *choice, bool by_bucket)
{
	WantedJoin *wanted = wanted_join(builder, relset_union(outer, inner));
	JoinOrder *order = palloc0(sizeof(JoinOrder));
	ListCell *cell;

	foreach (cell, wanted->orders)
	{
		JoinOrder *known = lfirst(cell);

		if (known->choice == choice &&
		    (relset_equal(known->outer, outer) || relset_equal(known->outer, inner)))
		{
			known->by_bucket |= by_bucket;
			return;
		}
	}
	*order = (JoinOrder){.outer = outer, .inner = inner, .choice = choice, .by_bucket = by_bucket};
	wanted_join(builder, outer);
	wanted_join(builder, inner);
	wanted->orders = lappend(wanted->orders, order);
}

/* A join that will be probed needs parameterized paths, which PostgreSQL finds in its own way. */
static void
want_every_order(PathBuilder *builder, RelSet set)
{
	if (relset_count(set) < 2)
		return;
	relset_foreach (rel, set)
	{
		RelSet rest = relset_minus(set, relset_of(rel));

		want_every_order(builder, rest);
		want_order(builder, rest, relset_of(rel), NULL, false);
	}
}

static void
want_tree(PathBuilder *builder, const JoinTree *tree, bool is_in_bucket)
{
	if (tree->rel >= 0)
		return;
	check_stack_depth();
	is_in_bucket |= tree->by_bucket;
	want_tree(builder, tree->outer, is_in_bucket);
	want_tree(builder, tree->inner, is_in_bucket);
	if (tree->method == METHOD_PROBE && tree->probe == NULL)
		want_every_order(builder, tree->inner->set);
	want_order(builder, tree->outer->set, tree->inner->set, tree,
	           is_in_bucket || bucket_join_is_offered(builder->problem, tree->set));
}

RelOptInfo *
make_join_without_paths(PlannerInfo *root, RelOptInfo *outer, RelOptInfo *inner, bool is_full,
                        JoinOrder *order)
{
	Planning *planning = current_planning();
	List *outer_paths = outer->cheapest_parameterized_paths;
	List *inner_paths = inner->cheapest_parameterized_paths;
	bool has_pseudoconstants = root->hasPseudoConstantQuals;
	JoinCapture capture = {NIL, NIL};

	/* A full join without paths is an error. */
	if (!is_full)
	{
		allow_join_methods(false, false, true, false);
		outer->cheapest_parameterized_paths = NIL;
		inner->cheapest_parameterized_paths = NIL;
	}
	planning->capture = &capture;
	enable_partitionwise_join = order->by_bucket;

	/* Before 17, a join with a clause that has no columns is otherwise kept from the hook. */
	root->hasPseudoConstantQuals = false;

	RelOptInfo *join = make_join_rel(root, outer, inner);

	root->hasPseudoConstantQuals = has_pseudoconstants;
	planning->capture = NULL;
	enable_partitionwise_join = planning->user_settings.enable_partitionwise_join;
	allow_join_methods(true, true, true, true);

	/* An input that the join has proved empty has new paths. */
	if (outer->cheapest_parameterized_paths == NIL)
		outer->cheapest_parameterized_paths = outer_paths;
	if (inner->cheapest_parameterized_paths == NIL)
		inner->cheapest_parameterized_paths = inner_paths;
	order->calls = capture.calls;
	order->partition_calls = capture.partition_calls;
	return join;
}

static bool
has_full_join(const JoinGraph *graph)
{
	for (int i = 0; i < graph->nconstraints; i++)
		if (graph->constraints[i].kind == JOIN_KIND_FULL)
			return true;
	return false;
}

static void
add_paths_of_orders(PathBuilder *builder, RelOptInfo *join, List *orders)
{
	const JoinOrder *split = NULL;
	bool has_rivals = false;
	ListCell *cell;

	foreach (cell, orders)
	{
		const JoinOrder *order = lfirst(cell);

		if (split == NULL && order->by_bucket &&
		    add_bucket_join_paths(builder->problem, join, order))
			split = order;
	}
	foreach (cell, orders)
	{
		if (IS_DUMMY_REL(join) || (lfirst(cell) == split && split->choice->by_bucket))
			continue;
		add_join_order_paths(builder->problem, builder->estimator, join, lfirst(cell));
		has_rivals |= lfirst(cell) != split;
	}

	/* Of a topmost join that has partitions, PostgreSQL would keep only the paths that use them. */
	if (split == NULL || (has_rivals && compat_rel_is_topmost(builder->problem->root, join)))
		join->nparts = 0;
}

static RelOptInfo *
make_join(PathBuilder *builder, WantedJoin *wanted)
{
	PlannerInfo *root = builder->problem->root;
	RelOptInfo *join = NULL;
	ListCell *cell;

	foreach (cell, wanted->orders)
	{
		JoinOrder *order = lfirst(cell);

		order->outer_rel = wanted_join(builder, order->outer)->rel;
		order->inner_rel = wanted_join(builder, order->inner)->rel;
		if (order->outer_rel == NULL || order->inner_rel == NULL)
			continue;

		RelOptInfo *made = make_join_without_paths(root, order->outer_rel, order->inner_rel,
		                                           has_full_join(&builder->problem->graph), order);

		/* From 16 on, two orders may differ in the outer joins that they count as done. */
		if (join == NULL)
			join = made;
		else if (made != join)
			order->calls = order->partition_calls = NIL;
	}
	if (join == NULL || IS_DUMMY_REL(join))
		return join;
	join->pathlist = NIL;
	join->partial_pathlist = NIL;
	join->ppilist = NIL;
	if (cbo_estimator != ESTIMATOR_POSTGRES || builder->problem->known_rows != NIL)
	{
		join->rows = clamp_row_est(estimate_join_rows(builder->estimator, wanted->set));
		if (record_is_active())
			record_estimate(root, join, estimate_join_source(builder->estimator, wanted->set));
	}
	add_paths_of_orders(builder, join, wanted->orders);
	if (join->pathlist == NIL)
		return NULL;
	if (!compat_rel_is_topmost(root, join))
		generate_useful_gather_paths(root, join, false);
	set_cheapest(join);
	return join;
}

/* From 16 on, a column is not the sort key until each outer join that may null it is done. */
static bool
holds_sort_keys(PlannerInfo *root, RelOptInfo *rel, List *pathkeys)
{
	ListCell *cell;

	foreach (cell, pathkeys)
		if (!relation_can_be_sorted_early(root, rel, lfirst_node(PathKey, cell)->pk_eclass, false))
			return false;
	return true;
}

static void
add_sorts(PlannerInfo *root, RelOptInfo *rel, List *sorts)
{
	ListCell *cell;

	if (sorts == NIL || IS_DUMMY_REL(rel) || rel->cheapest_total_path->param_info != NULL)
		return;

	/* Not add_path(), which would free the sort's own input if the two cost about the same. */
	foreach (cell, sorts)
		if (holds_sort_keys(root, rel, lfirst(cell)))
			rel->pathlist =
			    lappend(rel->pathlist,
			            create_sort_path(root, rel, rel->cheapest_total_path, lfirst(cell), -1));
	set_cheapest(rel);
}

static int
compare_size(const ListCell *a, const ListCell *b)
{
	return relset_count(((const WantedJoin *) lfirst(a))->set) -
	       relset_count(((const WantedJoin *) lfirst(b))->set);
}

RelOptInfo *
build_join_paths(JoinProblem *problem, JoinEstimator *estimator, List *proposals)
{
	PlannerInfo *root = problem->root;
	PathBuilder builder = {problem, estimator, NIL};
	int known_joins = list_length(root->join_rel_list);
	ListCell *cell;

	foreach (cell, proposals)
	{
		const Proposal *proposal = lfirst(cell);

		want_tree(&builder, proposal->tree, false);
		if (proposal->sorted != NULL)
			wanted_join(&builder, proposal->sorted->set)->sorts = list_make1(proposal->pathkeys);
	}

	/* add_path() frees the paths that it displaces: a relation is finished before it is used. */
	list_sort(builder.wanted, compare_size);
	foreach (cell, builder.wanted)
	{
		WantedJoin *wanted = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		if (wanted->rel == NULL)
			wanted->rel = make_join(&builder, wanted);
		if (wanted->rel != NULL)
			add_sorts(root, wanted->rel, wanted->sorts);
	}

	RelOptInfo *top = ((WantedJoin *) llast(builder.wanted))->rel;

	if (top != NULL && bms_is_subset(PATH_REQ_OUTER(top->cheapest_total_path), top->lateral_relids))
		return top;
	root->join_rel_list = list_truncate(root->join_rel_list, known_joins);
	root->join_rel_hash = NULL;
	return NULL;
}
