/* Gives a second branch to the joins whose algorithm hangs on a doubtful estimate. */
#include "postgres.h"

#include <math.h>

#include "executor/nodeHash.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "estimate/table.h"
#include "estimate/units.h"
#include "planner/access_cost.h"
#include "planner/conditional_paths.h"
#include "planner/problem_builder.h"
#include "runtime/conditional.h"
#include "search/cost.h"
#include "settings.h"
#include "statement/planning.h"

/* The factor by which an estimate may well be off: a guess, a formula, a sample with few hits. */
#define ERROR_OF_GUESS 1000.0
#define ERROR_OF_FORMULA 100.0
#define ERROR_OF_FEW_HITS 10.0
#define FEW_HITS 3

/* Nanoseconds to put a row in the hash table, and to look up a key. */
#define HASHED_ROW_COST 80.0
#define LOOKUP_COST 100.0

/* The branch costs a little in planning and in each probe. It must stand to save this much. */
#define LEAST_SAVING 2e6

/* While the estimate holds within this factor, so does the search's choice. */
#define ESTIMATE_SLACK 2.0

typedef struct Brancher
{
	const JoinProblem *problem;
	JoinEstimator *estimator;
	List *visited;
} Brancher;

typedef struct HashKeys
{
	List *clauses;
	List *outer_values;
	List *columns;
	List *inner_hashes;
	List *outer_hashes;
	List *collations;
} HashKeys;

/* For tests: every join that can have a second branch has one, and soon takes it. */
static bool
is_forced(void)
{
	return cbo_force_rewrites && cbo_estimate_factor != 1;
}

/* Statistics say nothing of a comparison that has no plain column on either side. */
static int
count_blind_filters(const RelOptInfo *rel)
{
	int count = 0;
	ListCell *cell;

	foreach (cell, rel->baserestrictinfo)
	{
		const OpExpr *test = (const OpExpr *) lfirst_node(RestrictInfo, cell)->clause;

		count += IsA(test, OpExpr) && !IsA(strip_implicit_coercions(linitial(test->args)), Var) &&
		         !IsA(strip_implicit_coercions(llast(test->args)), Var);
	}
	return count;
}

static double
error_of_scan(const ScanEstimate *scan)
{
	const RelSample *sample = scan->sample;

	if (scan->rel->rtekind != RTE_RELATION)
		return ERROR_OF_GUESS;
	if (scan->rel->baserestrictinfo == NIL || strcmp(scan->source, "index probe") == 0)
		return 1;
	if (sample == NULL && count_blind_filters(scan->rel) > 1)
		return ERROR_OF_GUESS * ERROR_OF_GUESS;
	if (strcmp(scan->source, "postgres") == 0)
		return ERROR_OF_GUESS;
	if (sample == NULL)
		return ERROR_OF_FORMULA;
	return sample->rate < 1 && sample->npassing <= FEW_HITS ? ERROR_OF_FEW_HITS : 1;
}

static double
plausible_error(const Brancher *brancher, const RelOptInfo *rel)
{
	RelSet set = problem_rels_of(brancher->problem, rel->relids, NULL);
	double error = 1;

	relset_foreach (member, set)
		error = Max(error, error_of_scan(brancher->problem->rels[member].scan));
	if (relset_count(set) > 1 &&
	    strcmp(estimate_join_source(brancher->estimator, set), "joined samples") != 0)
		error = Max(error, ERROR_OF_FORMULA);
	return error;
}

static double
hashed_bytes(const Path *path)
{
	return path->rows * (path->pathtarget->width + HASH_ROW_OVERHEAD);
}

static bool
has_only_columns(const PathTarget *target)
{
	ListCell *cell;

	foreach (cell, target->exprs)
		if (!IsA(lfirst(cell), Var) || IS_SPECIAL_VARNO(((Var *) lfirst(cell))->varno))
			return false;
	return true;
}

/* A probe's path holds the plan's custom_exprs and custom_private; a build's holds nothing. */
static Plan *
plan_conditional(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *columns, List *clauses,
                 List *inputs)
{
	CustomScan *plan = makeNode(CustomScan);

	plan->scan.plan.targetlist = columns;
	plan->custom_scan_tlist = copyObject(((Plan *) linitial(inputs))->targetlist);
	plan->custom_plans = inputs;
	plan->methods = &conditional_build_methods;
	if (path->custom_private != NIL)
	{
		plan->methods = &conditional_probe_methods;
		plan->custom_exprs = linitial(path->custom_private);
		plan->custom_private = lsecond(path->custom_private);
	}
	return &plan->scan.plan;
}

static const CustomPathMethods path_methods = {.CustomName = "Conditional Join",
                                               .PlanCustomPath = plan_conditional};

static Path *
conditional_path(List *inputs, List *private)
{
	CustomPath *path = makeNode(CustomPath);

	path->path = *(Path *) linitial(inputs);
	path->path.type = T_CustomPath;
	path->path.pathtype = T_CustomScan;
	path->path.parallel_aware = false;
	path->path.pathkeys = NIL;
	path->custom_paths = inputs;
	path->custom_private = private;
	path->methods = &path_methods;
	return &path->path;
}

/* Each branch evaluates them, and not equally often. */
static bool
can_repeat_clauses(List *restrictions)
{
	ListCell *cell;

	foreach (cell, restrictions)
	{
		const RestrictInfo *restriction = lfirst(cell);

		if (restriction->pseudoconstant || contain_subplans((Node *) restriction->clause) ||
		    contain_volatile_functions((Node *) restriction->clause))
			return false;
	}
	return true;
}

/* Its place among the relation's columns, from 1; 0 if it is none of them. */
static int
column_number(const RelOptInfo *rel, const Node *expression)
{
	ListCell *cell;

	while (IsA(expression, RelabelType))
		expression = (const Node *) ((const RelabelType *) expression)->arg;
	foreach (cell, rel->reltarget->exprs)
		if (equal(lfirst(cell), expression))
			return foreach_current_index(cell) + 1;
	return 0;
}

static void
add_key(PlannerInfo *root, const RelOptInfo *rel, RestrictInfo *restriction, HashKeys *keys)
{
	const OpExpr *test = (const OpExpr *) restriction->clause;
	Oid hashes[2];

	if (!OidIsValid(restriction->hashjoinoperator) || !op_strict(test->opno) ||
	    !get_op_hash_functions(test->opno, &hashes[0], &hashes[1]))
		return;
	for (int side = 0; side < 2; side++)
	{
		int column = column_number(rel, list_nth(test->args, side));
		Node *outer = list_nth(test->args, 1 - side);

		if (column == 0 || bms_overlap(pull_varnos(root, outer), rel->relids))
			continue;
		keys->clauses = lappend(keys->clauses, restriction);
		keys->outer_values = lappend(keys->outer_values, outer);
		keys->columns = lappend_int(keys->columns, column);
		keys->inner_hashes = lappend_oid(keys->inner_hashes, hashes[side]);
		keys->outer_hashes = lappend_oid(keys->outer_hashes, hashes[1 - side]);
		keys->collations = lappend_oid(keys->collations, test->inputcollid);
		return;
	}
}

/* The index must find rows by nothing that the hash table could not, or it may be far quicker. */
static bool
is_searched_by(const Path *probe, const HashKeys *keys)
{
	const Path *search =
	    IsA(probe, BitmapHeapPath) ? ((const BitmapHeapPath *) probe)->bitmapqual : probe;
	ListCell *cell;

	if (!IsA(search, IndexPath) || keys->clauses == NIL)
		return false;
	foreach (cell, ((const IndexPath *) search)->indexclauses)
	{
		const RestrictInfo *restriction = lfirst_node(IndexClause, cell)->rinfo;
		bool is_key = bms_is_subset(restriction->clause_relids, probe->parent->relids);
		ListCell *key;

		foreach (key, keys->clauses)
			is_key |= lfirst(key) == restriction ||
			          (restriction->parent_ec != NULL &&
			           restriction->parent_ec == lfirst_node(RestrictInfo, key)->parent_ec);
		if (!is_key)
			return false;
	}
	return true;
}

static Path *
whole_scan(const RelOptInfo *rel, const Path *probe)
{
	ListCell *cell;

	foreach (cell, rel->pathlist)
	{
		Path *path = lfirst(cell);

		if (path->param_info == NULL && path->parallel_safe == probe->parallel_safe &&
		    path->pathtarget == probe->pathtarget && !compat_path_is_disabled(path) &&
		    (IsA(path, IndexPath) || IsA(path, BitmapHeapPath) || path->pathtype == T_SeqScan))
			return path;
	}
	return NULL;
}

/* The probes after which a hash table has paid; -1 if no plausible error brings so many. */
static double
break_even(const Brancher *brancher, const Path *outer, const Path *probe, const Path *scan)
{
	int rel = brancher->problem->rel_of_relid[probe->parent->relid];
	double saving = probe->total_cost * NANOSECONDS_PER_COST_UNIT - LOOKUP_COST;
	double build = brancher->problem->graph.rels[rel].scan_cost + scan->rows * HASHED_ROW_COST;

	if (is_forced())
		return cbo_force_variant;
	if (saving <= 0 || hashed_bytes(scan) > (double) conditional_memory_limit())
		return -1;

	double probes = Max(build / saving, outer->rows * ESTIMATE_SLACK);
	double plausible = outer->rows * plausible_error(brancher, outer->parent);

	if (outer->parent->rtekind == RTE_RELATION && IS_SIMPLE_REL(outer->parent) &&
	    outer->parent->tuples > 0)
		plausible = Min(plausible, outer->parent->tuples);
	return (plausible - probes) * saving - build > Max(build, LEAST_SAVING) ? probes : -1;
}

static Path *
conditional_probe(const Brancher *brancher, const Path *outer, Path *probe)
{
	PlannerInfo *root = brancher->problem->root;
	RelOptInfo *rel = probe->parent;
	HashKeys keys = {0};
	ListCell *cell;

	if (probe->param_info == NULL || rel->reloptkind != RELOPT_BASEREL ||
	    !(IsA(probe, IndexPath) || IsA(probe, BitmapHeapPath)) || rel->lateral_relids != NULL)
		return probe;

	List *clauses = probe->param_info->ppi_clauses;
	Path *scan = whole_scan(rel, probe);
	double probes = scan != NULL ? break_even(brancher, outer, probe, scan) : -1;

	if (probes < 0 || probes >= PG_INT32_MAX || !has_only_columns(rel->reltarget) ||
	    !can_repeat_clauses(clauses) || !can_repeat_clauses(rel->baserestrictinfo))
		return probe;
	foreach (cell, clauses)
		add_key(root, rel, lfirst(cell), &keys);
	if (!is_searched_by(probe, &keys))
		return probe;
	return conditional_path(
	    list_make2(probe, scan),
	    list_make2(list_make2(keys.outer_values, extract_actual_clauses(clauses, false)),
	               list_make5(makeInteger((int) probes), keys.columns, keys.inner_hashes,
	                          keys.outer_hashes, keys.collations)));
}

static void
branch_loop(const Brancher *brancher, JoinPath *join)
{
	Path **inner = IsA(join->innerjoinpath, MemoizePath)
	                   ? &((MemoizePath *) join->innerjoinpath)->subpath
	                   : &join->innerjoinpath;

	if (current_planning()->user_settings.enable_hashjoin)
		*inner = conditional_probe(brancher, join->outerjoinpath, *inner);
}

static void
branch_hash(const Brancher *brancher, HashPath *join)
{
	Path *inner = join->jpath.innerjoinpath;

	if (join->jpath.path.parallel_aware || inner->param_info != NULL || IsA(inner, CustomPath) ||
	    !has_only_columns(inner->pathtarget))
		return;
	if (is_forced() || (join->num_batches > 1 &&
	                    hashed_bytes(inner) / plausible_error(brancher, inner->parent) <
	                        (double) Min(conditional_memory_limit(), get_hash_memory_limit()) &&
	                    plausible_error(brancher, inner->parent) > 1))
		join->jpath.innerjoinpath = conditional_path(list_make1(inner), NIL);
}

/* NULL where the problem's own paths end. */
static Path *
only_input(const Path *path)
{
	switch (nodeTag(path))
	{
		case T_AggPath:
			return ((const AggPath *) path)->subpath;
		case T_GatherMergePath:
			return ((const GatherMergePath *) path)->subpath;
		case T_GatherPath:
			return ((const GatherPath *) path)->subpath;
		case T_MaterialPath:
			return ((const MaterialPath *) path)->subpath;
		case T_ProjectionPath:
			return ((const ProjectionPath *) path)->subpath;
		case T_SortPath:
			return ((const SortPath *) path)->subpath;
		case T_UniquePath:
			return ((const UniquePath *) path)->subpath;
		default:
			return NULL;
	}
}

static bool
is_input_of_problem(const Brancher *brancher, const RelOptInfo *rel)
{
	return relset_count(problem_rels_of(brancher->problem, rel->relids, NULL)) < 2;
}

static void
branch_path(Brancher *brancher, Path *path)
{
	check_stack_depth();
	while (only_input(path) != NULL)
		path = only_input(path);
	if (!(IsA(path, NestPath) || IsA(path, HashPath) || IsA(path, MergePath)) ||
	    path->parent->reloptkind != RELOPT_JOINREL || path->param_info != NULL ||
	    is_input_of_problem(brancher, path->parent) || list_member_ptr(brancher->visited, path))
		return;
	brancher->visited = lappend(brancher->visited, path);
	branch_path(brancher, ((JoinPath *) path)->outerjoinpath);
	branch_path(brancher, ((JoinPath *) path)->innerjoinpath);
	if (IsA(path, NestPath))
		branch_loop(brancher, (JoinPath *) path);
	else if (IsA(path, HashPath))
		branch_hash(brancher, (HashPath *) path);
}

void
add_conditional_branches(const JoinProblem *problem, JoinEstimator *estimator, RelOptInfo *join)
{
	Brancher brancher = {problem, estimator, NIL};
	ListCell *cell;

	if (!cbo_conditional_join)
		return;
	foreach (cell, list_concat_copy(join->pathlist, join->partial_pathlist))
		branch_path(&brancher, lfirst(cell));
}
