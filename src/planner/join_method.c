/* Adds the paths of one join by the algorithm that the search chose, priced with pg_cbo's rows. */
#include "postgres.h"

#include <math.h>

#include "executor/executor.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"

#include "compat.h"
#include "estimate/units.h"
#include "hints/hints.h"
#include "planner/access_cost.h"
#include "planner/filter_cost.h"
#include "planner/join_method.h"
#include "runtime/map_join.h"
#include "search/directives.h"
#include "settings.h"
#include "statement/planning.h"

typedef struct Joining
{
	const JoinProblem *problem;
	JoinEstimator *estimator;
	RelOptInfo *join;
	const JoinOrder *order;
	JoinCall *call;
} Joining;

void
allow_join_methods(bool hash, bool merge, bool loop, bool material)
{
	const BorrowedSettings *user = &current_planning()->user_settings;

	enable_hashjoin = hash && user->enable_hashjoin;
	enable_mergejoin = merge && user->enable_mergejoin;
	enable_nestloop = loop && user->enable_nestloop;
	enable_material = material && user->enable_material;
}

static double
hashed_bytes(const RelOptInfo *rel)
{
	return rel->rows * (rel->reltarget->width + HASH_ROW_OVERHEAD);
}

static bool
fits_in_memory(const RelOptInfo *rel)
{
	return hashed_bytes(rel) < map_join_memory(1);
}

/* The pairs of rows that the call's clauses match, as far as the join's rows tell. */
static double
matched_pairs(const JoinCall *call)
{
	const RelOptInfo *preserved =
	    bms_overlap(call->outer->relids, call->join.min_lefthand) ? call->outer : call->inner;

	if (call->join.jointype == JOIN_ANTI)
		return Max(preserved->rows - call->result->rows, 1);
	return call->result->rows;
}

static bool
borrows_selectivity(const RestrictInfo *clause)
{
	return cbo_estimator != ESTIMATOR_POSTGRES && clause->can_join &&
	       clause->mergeopfamilies != NIL && clause->norm_selec <= 1;
}

static int
count_borrowers(List *clauses)
{
	int count = 0;
	ListCell *cell;

	foreach (cell, clauses)
		count += borrows_selectivity(lfirst(cell));
	return count;
}

/*
 * Hash and merge joins recompute their output from their clauses' cached selectivities, whatever
 * the relation's rows say. The equalities get equal factors of pg_cbo's figure, so that a merge by
 * only some of them pays for the pairs that the others then discard. Returns copies to restore
 * from, since other joins share the clauses.
 */
static RestrictInfo *
lend_selectivities(const JoinCall *call)
{
	RestrictInfo *saved = palloc(sizeof(RestrictInfo) * list_length(call->clauses));
	double matches = matched_pairs(call);
	Selectivity of_pairs = Min(matches / Max(call->outer->rows * call->inner->rows, 1), 1);
	Selectivity of_outer_rows = Min(matches / Max(call->outer->rows, 1), 1);
	Selectivity bucket = Min(2 * of_pairs, 1); /* PostgreSQL charges for half of a bucket */
	double exponent = 1.0 / Max(count_borrowers(call->clauses), 1);
	ListCell *cell;

	foreach (cell, call->clauses)
	{
		RestrictInfo *clause = lfirst(cell);

		saved[foreach_current_index(cell)] = *clause;
		if (!borrows_selectivity(clause))
			continue;
		clause->norm_selec = pow(of_pairs, exponent);
		clause->outer_selec = pow(of_outer_rows, exponent);

		/* Otherwise PostgreSQL must look for itself whether one key's rows would overflow memory.
		 */
		if (fits_in_memory(call->inner))
			clause->left_bucketsize = clause->right_bucketsize = bucket;
	}
	return saved;
}

static void
restore_selectivities(List *clauses, const RestrictInfo *saved)
{
	ListCell *cell;

	foreach (cell, clauses)
	{
		RestrictInfo *clause = lfirst(cell);
		const RestrictInfo *original = &saved[foreach_current_index(cell)];

		clause->norm_selec = original->norm_selec;
		clause->outer_selec = original->outer_selec;
		clause->left_bucketsize = original->left_bucketsize;
		clause->right_bucketsize = original->right_bucketsize;
	}
}

static size_t
size_of_path(const Path *path)
{
	switch (nodeTag(path))
	{
		case T_IndexPath:
			return sizeof(IndexPath);
		case T_BitmapHeapPath:
			return sizeof(BitmapHeapPath);
		case T_AppendPath:
			return sizeof(AppendPath);
		default:
			return 0;
	}
}

/* PostgreSQL keeps one row count for a probe, whatever the outer side. This join gets its own. */
static Path *
priced_probe(const Joining *joining, const Probe *probe, RelSet outer, int rel)
{
	const ProbeSource *source = probe->handle;
	size_t size = size_of_path(source->path);

	if (size == 0 || source->keys == 0 || cbo_estimator == ESTIMATOR_POSTGRES)
		return source->path;

	Path *path = memcpy(palloc(size), source->path, size);
	double probes = Max(joining->call->outer->rows, 1);
	double fetched =
	    estimate_fetches(joining->estimator, outer, rel, source->keys) * source->selectivity;
	double returned = joining->call->type == JOIN_INNER
	                      ? joining->join->rows / probes
	                      : fetched * problem_rel_pass_rate(&joining->problem->rels[rel]);

	fetched = probe->is_unique ? 1 : Max(fetched, returned);

	double new_pages = Min(1 + fetched, probe->pages / probes);

	path->rows = clamp_row_est(returned);
	path->startup_cost = probe->start_cost / NANOSECONDS_PER_COST_UNIT;
	path->total_cost =
	    path->startup_cost + (fetched * probe->row_cost + new_pages * random_page_nanoseconds()) /
	                             NANOSECONDS_PER_COST_UNIT;
	return path;
}

/*
 * Expecting one outer row, PostgreSQL would run the inner side again for each that really comes.
 * That is ruinous for anything beyond a scan, and for workers, which would be started each time.
 */
static Path *
stored_for_rescans(RelOptInfo *inner, Path *path)
{
	bool is_scan = inner->rtekind == RTE_RELATION && IS_SIMPLE_REL(inner) &&
	               !IsA(path, GatherPath) && !IsA(path, GatherMergePath);

	if (is_scan || path->param_info != NULL || ExecMaterializesOutput(path->pathtype) ||
	    !current_planning()->user_settings.enable_material || !fits_in_memory(inner))
		return path;
	return (Path *) create_material_path(inner, path);
}

/* The inner relation's paths for a nested loop, those that this outer side can drive repriced. */
static List *
priced_inner_paths(const Joining *joining)
{
	bool is_swapped = joining->call->outer != joining->order->outer_rel;
	RelSet outer = is_swapped ? joining->order->inner : joining->order->outer;
	RelSet inner = is_swapped ? joining->order->outer : joining->order->inner;
	List *paths = list_copy(joining->call->inner->cheapest_parameterized_paths);
	int rel = relset_next(inner, -1);
	const GraphRel *target = &joining->problem->graph.rels[rel];
	ListCell *cell;

	foreach (cell, paths)
		lfirst(cell) = stored_for_rescans(joining->call->inner, lfirst(cell));
	if (relset_count(inner) > 1)
		return paths;
	foreach (cell, paths)
		for (int i = 0; i < target->nprobes; i++)
			if (((ProbeSource *) target->probes[i].handle)->path == lfirst(cell) &&
			    relset_is_subset(target->probes[i].outer, outer))
				lfirst(cell) = priced_probe(joining, &target->probes[i], outer, rel);
	return paths;
}

static void
repeat_call(PlannerInfo *root, JoinCall *call)
{
	add_paths_to_joinrel(root, call->result, call->outer, call->inner, call->type, &call->join,
	                     call->clauses);
}

/* Prices hash joins with the memory that each of this many copies will be given. */
static void
repeat_call_for_copies(PlannerInfo *root, JoinCall *call, int copies)
{
	double multiplier = hash_mem_multiplier;

	hash_mem_multiplier = hash_multiplier_for(map_join_memory(copies));
	repeat_call(root, call);
	hash_mem_multiplier = multiplier;
}

/* Under the threshold each worker has its own table; over it they share one, or use batches. */
static void
add_partial_paths_by_threshold(PlannerInfo *root, JoinCall *call)
{
	RelOptInfo *join = call->result;
	List *serial = join->pathlist;
	List *earlier = join->partial_pathlist;
	int copies = ((Path *) linitial(call->outer->partial_pathlist))->parallel_workers +
	             parallel_leader_participation;
	double bytes = hashed_bytes(call->inner);
	ListCell *cell;

	join->pathlist = join->partial_pathlist = NIL;
	enable_parallel_hash &= bytes * copies > map_join_threshold(copies);
	repeat_call_for_copies(root, call, copies);
	enable_parallel_hash = current_planning()->user_settings.enable_parallel_hash;

	List *made = join->partial_pathlist;

	join->pathlist = serial;
	join->partial_pathlist = earlier;
	foreach (cell, made)
	{
		Path *path = lfirst(cell);

		if (!IsA(path, HashPath) || path->parallel_aware || !map_join_is_refused(bytes, copies))
			add_partial_path(join, path);
	}
}

static void
add_paths_by_threshold(PlannerInfo *root, JoinCall *call)
{
	List *partial;

	if (call->outer->partial_pathlist != NIL)
		add_partial_paths_by_threshold(root, call);
	partial = call->result->partial_pathlist;
	call->result->partial_pathlist = NIL;

	/* Where hashing alone is allowed, the search or a hint has chosen it. */
	if (enable_nestloop && map_join_is_refused(hashed_bytes(call->inner), 1))
		enable_hashjoin = false;
	repeat_call_for_copies(root, call, 1);
	call->result->partial_pathlist = partial;
}

/*
 * The selectivity that was lent as a share of the outer rows also sizes a parameterized outer join,
 * as a share of the pairs. Those that the call has sized get PostgreSQL's own estimate instead.
 */
static void
resize_parameterized_paths(PlannerInfo *root, JoinCall *call, int nsized)
{
	ListCell *cell;

	if (call->join.jointype != JOIN_LEFT)
		return;
	for_each_from (cell, call->result->ppilist, nsized)
	{
		ParamPathInfo *parameters = lfirst(cell);
		bool is_resized = false;
		ListCell *path_cell;

		foreach (path_cell, call->result->pathlist)
		{
			JoinPath *path = lfirst(path_cell);

			if (path->path.param_info != parameters ||
			    !(IsA(path, NestPath) || IsA(path, HashPath) || IsA(path, MergePath)))
				continue;

			/* PostgreSQL takes the outer path for the preserved side. */
			bool is_swapped = path->jointype == JOIN_RIGHT;

			if (!is_resized)
				parameters->ppi_rows = get_parameterized_joinrel_size(
				    root, call->result, is_swapped ? path->innerjoinpath : path->outerjoinpath,
				    is_swapped ? path->outerjoinpath : path->innerjoinpath, &call->join,
				    path->joinrestrictinfo);
			is_resized = true;
			path->path.rows = parameters->ppi_rows;
		}
	}
}

void
add_call_paths(PlannerInfo *root, JoinCall *call)
{
	RestrictInfo *saved = lend_selectivities(call);
	int nsized = list_length(call->result->ppilist);

	if (enable_hashjoin && map_join_is_tuned())
		add_paths_by_threshold(root, call);
	else
		repeat_call(root, call);
	restore_selectivities(call->clauses, saved);
	resize_parameterized_paths(root, call, nsized);
	allow_join_methods(true, true, true, true);
}

bool
has_allowed_path(const RelOptInfo *rel)
{
	ListCell *cell;

	foreach (cell, rel->pathlist)
		if (((Path *) lfirst(cell))->param_info == NULL && !compat_path_is_disabled(lfirst(cell)))
			return true;
	return false;
}

static void
add_paths(const Joining *joining, List *inner_paths)
{
	JoinCall *call = joining->call;
	List *usual_paths = call->inner->cheapest_parameterized_paths;

	call->result = joining->join;
	call->inner->cheapest_parameterized_paths = inner_paths;
	add_call_paths(joining->problem->root, call);
	call->inner->cheapest_parameterized_paths = usual_paths;
}

static bool
has_ordered_path(const RelOptInfo *rel)
{
	ListCell *cell;

	foreach (cell, rel->pathlist)
		if (((Path *) lfirst(cell))->pathkeys != NIL && ((Path *) lfirst(cell))->param_info == NULL)
			return true;
	return false;
}

static List *
parameterized_paths(const RelOptInfo *rel)
{
	return list_difference_ptr(rel->cheapest_parameterized_paths,
	                           list_make1(rel->cheapest_total_path));
}

static void
add_chosen_paths(const Joining *joining, const JoinTree *choice)
{
	RelOptInfo *outer = joining->call->outer;
	RelOptInfo *inner = joining->call->inner;

	if (choice->method == METHOD_HASH)
	{
		/* The search knows nothing of sort orders, so where a merge join may win PostgreSQL judges.
		 */
		bool may_merge =
		    !fits_in_memory(inner) ||
		    (choice->spared_share == 0 && has_ordered_path(outer) && has_ordered_path(inner));

		allow_join_methods(true, may_merge, false, may_merge);
		add_paths(joining, list_make1(inner->cheapest_total_path));
		return;
	}
	allow_join_methods(false, false, true, choice->method == METHOD_LOOP);
	if (choice->method == METHOD_LOOP)
		add_paths(joining, priced_inner_paths(joining));
	else if (choice->probe == NULL)
		add_paths(joining, parameterized_paths(inner));
	else
		add_paths(joining, list_make1(priced_probe(joining, choice->probe, choice->outer->set,
		                                           choice->inner->rel)));
}

static JoinCall *
chosen_call(const JoinOrder *order)
{
	ListCell *cell;

	foreach (cell, order->calls)
	{
		JoinCall *call = lfirst(cell);
		bool deduplicates = call->type == JOIN_UNIQUE_INNER || call->type == JOIN_UNIQUE_OUTER;

		if (call->outer == order->outer_rel && deduplicates == order->choice->deduplicates)
			return call;
	}
	return NULL;
}

static bool
is_wanted(const Path *path, JoinMethod method)
{
	return path->param_info == NULL && (method != METHOD_HASH || !IsA(path, NestPath));
}

/*
 * Builds the chosen algorithm's paths apart from those that the join has, and keeps them if they
 * are what was asked for. Says whether there were any.
 */
static bool
try_choice(Joining *joining)
{
	const JoinTree *choice = joining->order->choice;
	RelOptInfo *join = joining->join;
	List *earlier = join->pathlist;
	List *earlier_partial = join->partial_pathlist;
	bool is_built = false;
	ListCell *cell;

	if (choice == NULL || choice->method == METHOD_ANY || choice->method == METHOD_MERGE ||
	    choice->kind == JOIN_KIND_FULL || IS_DUMMY_REL(joining->order->inner_rel) ||
	    IS_DUMMY_REL(joining->order->outer_rel) || join->lateral_relids != NULL ||
	    joining->order->inner_rel->lateral_relids != NULL ||
	    (joining->call = chosen_call(joining->order)) == NULL)
		return false;
	join->pathlist = NIL;
	join->partial_pathlist = NIL;
	add_chosen_paths(joining, choice);

	List *paths = join->pathlist;
	List *partial_paths = join->partial_pathlist;

	join->pathlist = earlier;
	join->partial_pathlist = earlier_partial;
	credit_runtime_filters(paths, choice);
	credit_runtime_filters(partial_paths, choice);
	foreach (cell, paths)
		if (is_wanted(lfirst(cell), choice->method))
		{
			is_built |= !compat_path_is_disabled(lfirst(cell));
			add_path(join, lfirst(cell));
		}
	foreach (cell, partial_paths)
		if (is_wanted(lfirst(cell), choice->method))
			add_partial_path(join, lfirst(cell));
	return is_built;
}

/* PostgreSQL makes nested loops even when they are switched off. */
static void
keep_hash_joins(RelOptInfo *join)
{
	ListCell *cell;

	foreach (cell, join->pathlist)
		if (!IsA(lfirst(cell), HashPath))
			join->pathlist = foreach_delete_current(join->pathlist, cell);
	foreach (cell, join->partial_pathlist)
		if (!IsA(lfirst(cell), HashPath))
			join->partial_pathlist = foreach_delete_current(join->partial_pathlist, cell);
}

/* Where a hint has fixed the sides, no path may exchange them. Says whether that gave any paths. */
static bool
try_directed_sides(Joining *joining)
{
	const Directives *directives = joining->problem->graph.directives;
	const JoinOrder *order = joining->order;

	if (directives == NULL || order->choice == NULL)
		return false;

	bool builds = directives_role(directives, order->inner, order->outer) == DIRECTIVE_BUILD;

	if (!builds && directives_role(directives, order->outer, order->inner) != DIRECTIVE_STREAM)
		return false;
	if (!builds && try_choice(joining))
		return true;
	joining->call = chosen_call(order);
	if (joining->call != NULL)
	{
		/* Each worker of a map join has its own copy of the table. */
		allow_join_methods(true, !builds, !builds, !builds);
		enable_parallel_hash &= !builds;
		add_paths(joining, priced_inner_paths(joining));
		enable_parallel_hash = current_planning()->user_settings.enable_parallel_hash;
		if (builds)
			keep_hash_joins(joining->join);
		if (joining->join->pathlist != NIL)
			return true;
	}
	hints_note_refusal(joining->problem->root,
	                   (builds ? order->inner_rel : order->outer_rel)->relids, builds);
	return false;
}

void
add_join_order_paths(const JoinProblem *problem, JoinEstimator *estimator, RelOptInfo *join,
                     const JoinOrder *order)
{
	Joining joining = {problem, estimator, join, order, NULL};
	ListCell *cell;

	/* A rival tree may ask for a join, or for an input, that PostgreSQL has refused. */
	if (order->calls == NIL || try_directed_sides(&joining) || try_choice(&joining))
		return;
	foreach (cell, order->calls)
	{
		joining.call = lfirst(cell);
		add_paths(&joining, priced_inner_paths(&joining));
	}
}
