/*
 * Joins of tables that are partitioned alike, partition by partition: Hive's bucket joins.
 *
 * With enable_partitionwise_join, PostgreSQL joins the partitions of every pair that its search
 * tries. Here the search prices a bucket join by formula, and only the joins of the chosen tree are
 * expanded. PostgreSQL still decides whether a join may be split: the search's view is only a hope.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"

#include "planner/access_cost.h"
#include "planner/bucket_join.h"
#include "settings.h"
#include "statement/planning.h"

#define foreach_partition(index, rel)                                                              \
	for (int index = -1; ((index) = bms_next_member((rel)->live_parts, index)) >= 0;)

static bool
are_bucket_joins_allowed(void)
{
	return (cbo_bucket_mapjoin || cbo_sortmerge_join) &&
	       (current_planning()->user_settings.enable_partitionwise_join ||
	        !planning_user_has_set(BORROWED_enable_partitionwise_join));
}

/* PostgreSQL cannot translate a reference to the whole row into the partitions' joins. */
static bool
can_be_split(RelOptInfo *rel)
{
	return rel->reloptkind == RELOPT_BASEREL && IS_PARTITIONED_REL(rel) &&
	       bms_is_empty(rel->attr_needed[InvalidAttrNumber - rel->min_attr]);
}

/* As the server does when its setting is on. It has not prepared the partitions that are empty. */
static void
allow_splitting(RelOptInfo *rel)
{
	check_stack_depth();
	rel->consider_partitionwise_join = true;
	foreach_partition(i, rel) if (!IS_DUMMY_REL(rel->part_rels[i]))
	    allow_splitting(rel->part_rels[i]);
}

bool
has_foreign_partition(const RelOptInfo *rel)
{
	check_stack_depth();
	foreach_partition(i, rel) if (rel->part_rels[i]->fdwroutine != NULL ||
	                              has_foreign_partition(rel->part_rels[i])) return true;
	return false;
}

double
effective_buckets(RelOptInfo *rel)
{
	double total = 0;
	double largest = 1;

	if (!IS_PARTITIONED_REL(rel))
		return 0;
	foreach_partition(i, rel)
	{
		total += rel->part_rels[i]->rows;
		largest = Max(largest, rel->part_rels[i]->rows);
	}
	return Max(total / largest, 1);
}

static bool
is_partition_key(const RelOptInfo *rel, int position, Expr *expr)
{
	while (IsA(expr, RelabelType))
		expr = ((RelabelType *) expr)->arg;
	return list_member(rel->partexprs[position], expr);
}

/* Does the query make the two relations' partition keys at this position equal? */
static bool
joins_on_key(const JoinProblem *problem, int a, int b, int position)
{
	const ProblemRel *rel = &problem->rels[a];

	for (int slot = 0; slot < rel->nkeys; slot++)
	{
		const KeyClass *equals = rel->keys[slot]->equals;

		if (!is_partition_key(rel->info, position, rel->keys[slot]->expr))
			continue;
		for (int i = 0; i < equals->nkeys; i++)
			if (equals->keys[i]->rel == b &&
			    is_partition_key(problem->rels[b].info, position, equals->keys[i]->expr))
				return true;
	}
	return false;
}

static bool
are_peers(const JoinProblem *problem, int a, int b)
{
	PartitionScheme scheme = problem->rels[a].info->part_scheme;

	if (scheme != problem->rels[b].info->part_scheme)
		return false;
	for (int position = 0; position < scheme->partnatts; position++)
		if (!joins_on_key(problem, a, b, position))
			return false;
	return true;
}

static bool
is_ordered_by_partition_key(const RelOptInfo *table, const Path *path)
{
	ListCell *cell;

	if (path->pathkeys == NIL || path->param_info != NULL)
		return false;
	foreach (cell, linitial_node(PathKey, path->pathkeys)->pk_eclass->ec_members)
		if (is_partition_key(table, 0, lfirst_node(EquivalenceMember, cell)->em_expr))
			return true;
	return false;
}

/* Of reading each partition in the order of the partition key; infinite if one has no such way. */
static double
sorted_scan_cost(PlannerInfo *root, const ScanEstimate *scan)
{
	double total = 0;
	ListCell *cell;
	ListCell *path;

	foreach (cell, scan->leaves)
	{
		const ScanEstimate *leaf = lfirst(cell);
		double cheapest = INFINITY;

		foreach (path, leaf->rel->pathlist)
			if (is_ordered_by_partition_key(scan->rel, lfirst(path)))
				cheapest = Min(cheapest, scan_path_cost(root, leaf, lfirst(path)));
		total += cheapest;
	}
	return scan->leaves != NIL ? total : INFINITY;
}

static void
make_peers(JoinGraph *graph, int a, int b)
{
	RelSet peers = relset_union(relset_union(graph->rels[a].buckets.peers, relset_of(a)),
	                            relset_union(graph->rels[b].buckets.peers, relset_of(b)));

	relset_foreach (rel, peers)
		graph->rels[rel].buckets.peers = peers;
	graph->has_buckets = true;
}

void
describe_buckets(JoinProblem *problem)
{
	JoinGraph *graph = &problem->graph;
	RelSet partitioned = RELSET_EMPTY;

	for (int rel = 0; rel < graph->nrels; rel++)
		if (can_be_split(problem->rels[rel].info))
			relset_add(&partitioned, rel);
	if (relset_count(partitioned) < 2 || !are_bucket_joins_allowed())
		return;
	relset_foreach (a, partitioned)
		relset_foreach (b, partitioned)
			if (a < b && are_peers(problem, a, b))
				make_peers(graph, a, b);
	relset_foreach (rel, partitioned)
	{
		RelOptInfo *info = problem->rels[rel].info;
		Buckets *buckets = &graph->rels[rel].buckets;

		if (relset_is_empty(buckets->peers))
			continue;
		allow_splitting(info);
		buckets->count = list_length(problem->rels[rel].scan->leaves);
		buckets->effective_count = effective_buckets(info);
		buckets->sorted_scan_cost = sorted_scan_cost(problem->root, problem->rels[rel].scan);
		buckets->is_remote = has_foreign_partition(info);
	}
}

bool
bucket_join_is_offered(const JoinProblem *problem, RelSet set)
{
	return problem->graph.has_buckets &&
	       (current_planning()->user_settings.enable_partitionwise_join || cbo_force_rewrites) &&
	       relset_is_subset(set, problem->graph.rels[relset_next(set, -1)].buckets.peers);
}

/* A foreign server makes its paths for a join only once. */
static List *
foreign_paths(const RelOptInfo *rel)
{
	List *paths = NIL;
	ListCell *cell;

	foreach (cell, rel->pathlist)
		if (IsA(lfirst(cell), ForeignPath))
			paths = lappend(paths, lfirst(cell));
	return paths;
}

/* Shares the join's rows among the joins of its partitions, and forgets their trial paths. */
static void
prepare_partitions(RelOptInfo *join)
{
	double total = 0;

	check_stack_depth();
	if (!IS_PARTITIONED_REL(join))
		return;
	foreach_partition(i, join) total += join->part_rels[i]->rows;
	foreach_partition(i, join)
	{
		RelOptInfo *part = join->part_rels[i];

		if (IS_DUMMY_REL(part))
			continue;
		part->rows = clamp_row_est(join->rows * part->rows / Max(total, 1));
		part->pathlist = foreign_paths(part);
		part->partial_pathlist = NIL;
		part->ppilist = NIL;
		prepare_partitions(part);
	}
}

static bool
follows_choice(const JoinOrder *order, const JoinCall *call)
{
	bool deduplicates = call->type == JOIN_UNIQUE_INNER || call->type == JOIN_UNIQUE_OUTER;

	return bms_equal(call->outer->top_parent_relids, order->outer_rel->relids) &&
	       deduplicates == order->choice->deduplicates;
}

static void
join_partitions(PlannerInfo *root, const JoinOrder *order)
{
	bool is_chosen = order->choice != NULL && order->choice->by_bucket;
	bool by_hash = is_chosen && order->choice->method == METHOD_HASH;
	bool by_merge = is_chosen && order->choice->method == METHOD_MERGE;
	ListCell *cell;

	foreach (cell, order->partition_calls)
	{
		JoinCall *call = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		if (!(by_hash || by_merge) || call->type == JOIN_FULL || !follows_choice(order, call) ||
		    IS_DUMMY_REL(call->result))
			continue;
		allow_join_methods(by_hash, by_merge, false, by_merge);
		add_call_paths(root, call);
	}

	/* Where that gave nothing, or the search left the algorithm open, PostgreSQL chooses. */
	List *open_calls = NIL;

	foreach (cell, order->partition_calls)
		if (!has_allowed_path(((JoinCall *) lfirst(cell))->result))
			open_calls = lappend(open_calls, lfirst(cell));
	foreach (cell, open_calls)
	{
		CHECK_FOR_INTERRUPTS();
		allow_join_methods(cbo_bucket_mapjoin, cbo_sortmerge_join, true, true);
		add_call_paths(root, lfirst(cell));
	}
}

bool
add_bucket_join_paths(const JoinProblem *problem, RelOptInfo *join, const JoinOrder *order)
{
	if (!IS_PARTITIONED_REL(join) || order->partition_calls == NIL)
		return false;
	prepare_partitions(join);
	join_partitions(problem->root, order);
	generate_partitionwise_join_paths(problem->root, join);
	return join->pathlist != NIL;
}
