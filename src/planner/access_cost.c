/* What PostgreSQL's ways of reading one relation cost, in the search's nanoseconds. */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_am.h"
#include "catalog/pg_statistic.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "port/pg_bitutils.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "compat.h"
#include "estimate/containment.h"
#include "estimate/key_filters.h"
#include "estimate/observed_rows.h"
#include "estimate/qual_cost.h"
#include "estimate/table.h"
#include "estimate/units.h"
#include "planner/access_cost.h"
#include "planner/filter_cost.h"
#include "planner/page_cost.h"
#include "planner/problem_builder.h"
#include "search/cost.h"
#include "shards/network_cost.h"
#include "statement/planning.h"

/* Nanoseconds, measured with bench/calibrate.sql. */
#define SCAN_PAGE 250.0
#define SCAN_ROW 18.0
#define LIST_ROW 6.0 /* the part of that which finds the row on its page */
#define DEFORM_COLUMN 2.5
#define INDEX_DESCENT 300.0
#define INDEX_CACHE_MISSES 900.0 /* of a descent into an index far larger than the CPU's caches */
#define INDEX_COMPARISON 25.0    /* of a descent, which makes log2(entries) of them */
#define TEXT_COMPARISON_FACTOR 1.5
#define INDEX_ENTRY 35.0
#define HEAP_FETCH 30.0
#define HEAP_PAGE_SWITCH 100.0
#define HEAP_CACHE_MISSES 250.0
#define BITMAP_START 1500.0
#define KERNEL_PAGE_READ 2500.0

/* Of more partitions, an even spread is priced, and the rest follow by PostgreSQL's costs. */
#define MOST_PRICED_LEAVES 48

/* Filters after the first see only the rows that it lets through. */
#define LATER_FILTER_SHARE 0.7

/* An index or table of this size misses the CPU's caches half of the time. */
#define CPU_CACHE_PAGES 1500.0

/* Costs that grow with the rows fetched, of an index path or of an append of them. */
typedef struct IndexAccess
{
	double start_cost;
	double read_cost; /* the part of start_cost that reads pages into shared buffers */
	double row_cost;
	double pages;
	IndexPath *index_path; /* of the largest table */
} IndexAccess;

static double
filter_cost(PlannerInfo *root, const RelOptInfo *rel)
{
	return qual_row_cost(root, rel->baserestrictinfo) *
	       (list_length(rel->baserestrictinfo) > 1 ? LATER_FILTER_SHARE : 1);
}

/* A row is taken apart up to the last column that is needed. */
static double
deform_cost(const RelOptInfo *rel)
{
	int last = 0;
	ListCell *cell;

	foreach (cell, rel->reltarget->exprs)
		if (IsA(lfirst(cell), Var))
			last = Max(last, lfirst_node(Var, cell)->varattno);
	return DEFORM_COLUMN * (rel->baserestrictinfo != NIL ? Max(last, rel->max_attr / 2) : last);
}

static IndexPath *
index_path_of(Path *path)
{
	if (IsA(path, BitmapHeapPath))
		path = ((BitmapHeapPath *) path)->bitmapqual;
	return IsA(path, IndexPath) ? (IndexPath *) path : NULL;
}

/* From 0 for a column in random order to 1 for one that the table is stored by. */
static double
orderliness(PlannerInfo *root, const RelOptInfo *rel, AttrNumber attnum)
{
	HeapTuple statistics =
	    SearchSysCache3(STATRELATTINH, ObjectIdGetDatum(planner_rt_fetch(rel->relid, root)->relid),
	                    Int16GetDatum(attnum), BoolGetDatum(false));
	double correlation = 0;
	AttStatsSlot slot;

	if (statistics == NULL)
		return 0;
	if (get_attstatsslot(&slot, statistics, STATISTIC_KIND_CORRELATION, InvalidOid,
	                     ATTSTATSSLOT_NUMBERS))
	{
		correlation = slot.numbers[0];
		free_attstatsslot(&slot);
	}
	ReleaseSysCache(statistics);
	return correlation * correlation;
}

/* The chance that the next entry of the index points to another heap page. */
static double
page_switch_rate(PlannerInfo *root, const IndexOptInfo *index)
{
	return Max(1 - orderliness(root, index->rel, (AttrNumber) index->indexkeys[0]),
	           index->rel->pages / Max(index->rel->tuples, index->rel->pages + 1));
}

static double
cache_miss_rate(double pages)
{
	return pages / (pages + CPU_CACHE_PAGES);
}

/*
 * A B-tree is searched by its leading columns. What a gap in them costs, or another kind of index,
 * PostgreSQL knows best.
 */
static double
unusual_search_cost(const IndexPath *path)
{
	int equal_columns = 0;
	bool has_gap = false;
	ListCell *cell;

	foreach (cell, path->indexclauses)
	{
		const IndexClause *clause = lfirst(cell);

		has_gap |= clause->indexcol > equal_columns;
		if (clause->indexcol == equal_columns && clause->rinfo->mergeopfamilies != NIL)
			equal_columns++;
	}
	return has_gap || path->indexinfo->relam != BTREE_AM_OID
	           ? path->indextotalcost * NANOSECONDS_PER_COST_UNIT
	           : 0;
}

static IndexAccess
table_index_access(PlannerInfo *root, Path *path, IndexPath *index_path)
{
	const RelOptInfo *rel = path->parent;
	const IndexOptInfo *index = index_path->indexinfo;
	double miss = page_miss_rate(current_planning()) * KERNEL_PAGE_READ;
	double comparison =
	    INDEX_COMPARISON * (OidIsValid(index->indexcollations[0]) ? TEXT_COMPARISON_FACTOR : 1);
	double heap_share = path->pathtype == T_IndexOnlyScan ? 1 - rel->allvisfrac : 1;
	double switches = page_switch_rate(root, index);
	double page = HEAP_PAGE_SWITCH + cache_miss_rate(rel->pages) * HEAP_CACHE_MISSES + miss;
	double fetch = HEAP_FETCH + deform_cost(rel) + switches * page;

	return (IndexAccess){.start_cost = INDEX_DESCENT + comparison * log2(index->tuples + 2) +
	                                   cache_miss_rate(index->pages) * INDEX_CACHE_MISSES +
	                                   miss / 2 + heap_share * (1 - switches) * page +
	                                   (IsA(path, BitmapHeapPath) ? BITMAP_START : 0),
	                     .read_cost = miss / 2 + heap_share * (1 - switches) * miss,
	                     .row_cost = INDEX_ENTRY + heap_share * fetch + filter_cost(root, rel),
	                     .pages = index->pages + heap_share * rel->pages,
	                     .index_path = index_path};
}

static bool
is_partition_key_probe(const RelOptInfo *rel, const Path *path)
{
	ListCell *cell;

	if (rel->part_scheme == NULL || path->param_info == NULL)
		return false;
	foreach (cell, rel->partexprs[0])
	{
		const Var *key = lfirst(cell);

		if (IsA(key, Var) && bms_overlap(rel->attr_needed[key->varattno - rel->min_attr],
		                                 path->param_info->ppi_req_outer))
			return true;
	}
	return false;
}

/* Leaves index_path NULL unless every table under the path is searched through one index. */
static IndexAccess
index_access(PlannerInfo *root, Path *path)
{
	IndexPath *index_path = index_path_of(path);
	IndexAccess whole = {0};
	ListCell *cell;

	if (index_path != NULL && index_path->indexclauses != NIL)
	{
		whole = table_index_access(root, path, index_path);
		whole.start_cost += unusual_search_cost(index_path);
		return whole;
	}
	if (!IsA(path, AppendPath))
		return whole;
	check_stack_depth();
	foreach (cell, ((AppendPath *) path)->subpaths)
	{
		Path *member = lfirst(cell);
		IndexAccess part = index_access(root, member);

		/* A member without a fitting index is read whole for every probe. */
		whole.start_cost += part.index_path != NULL
		                        ? part.start_cost
		                        : member->total_cost * NANOSECONDS_PER_COST_UNIT;
		whole.row_cost = Max(whole.row_cost, part.row_cost);
		whole.pages += part.pages;
		if (part.index_path != NULL &&
		    (whole.index_path == NULL ||
		     part.index_path->indexinfo->tuples > whole.index_path->indexinfo->tuples))
			whole.index_path = part.index_path;
	}
	if (whole.index_path != NULL && is_partition_key_probe(path->parent, path))
		whole.start_cost *= Min(2.0 / list_length(((AppendPath *) path)->subpaths), 1);
	return whole;
}

double
random_page_nanoseconds(void)
{
	return Max(random_page_cost - seq_page_cost, 0) * NANOSECONDS_PER_COST_UNIT;
}

double
page_reading_cost(const ScanEstimate *scan)
{
	return scan->rel->pages * (SCAN_PAGE + page_miss_rate(current_planning()) * KERNEL_PAGE_READ) +
	       scan->table_rows * LIST_ROW;
}

double
sequential_scan_cost(PlannerInfo *root, const ScanEstimate *scan)
{
	return page_reading_cost(scan) +
	       scan->table_rows *
	           (SCAN_ROW - LIST_ROW + deform_cost(scan->rel) + filter_cost(root, scan->rel));
}

double
scan_path_cost(PlannerInfo *root, const ScanEstimate *scan, Path *path)
{
	IndexPath *index_path = index_path_of(path);

	if (compat_path_is_disabled(path))
		return AVOIDED_METHOD;
	if (path->pathtype == T_SeqScan)
		return sequential_scan_cost(root, scan);
	if (index_path == NULL)
		return path->total_cost * NANOSECONDS_PER_COST_UNIT + network_cost(path);

	IndexAccess access = table_index_access(root, path, index_path);
	double fetched = Max(index_path->indexselectivity * scan->table_rows, scan->rows);

	return Max(access.start_cost + fetched * access.row_cost + unusual_search_cost(index_path),
	           index_path->indextotalcost * NANOSECONDS_PER_COST_UNIT) +
	       Min(fetched, access.pages) * random_page_nanoseconds();
}

double
cost_of_leaves(PlannerInfo *root, const ScanEstimate *scan, ScanCostFunction cost_of)
{
	int stride = list_length(scan->leaves) / MOST_PRICED_LEAVES + 1;
	double cost = 0;
	Cost priced = 0;
	Cost skipped = 0;
	ListCell *cell;

	foreach (cell, scan->leaves)
	{
		const ScanEstimate *leaf = lfirst(cell);
		Cost own =
		    leaf->rel->cheapest_total_path != NULL ? leaf->rel->cheapest_total_path->total_cost : 0;

		/* One that is larger than all those priced so far may be unlike them. */
		if (foreach_current_index(cell) % stride != 0 && own <= priced && cost < AVOIDED_METHOD)
			skipped += own;
		else
		{
			cost += cost_of(root, leaf);
			priced += own;
		}
	}
	return skipped > 0 && cost < AVOIDED_METHOD ? cost * (1 + skipped / priced) : cost;
}

double
cheapest_scan_cost(PlannerInfo *root, const ScanEstimate *scan)
{
	double cheapest = INFINITY;
	ListCell *cell;

	if (scan->leaves != NIL)
		return cost_of_leaves(root, scan, cheapest_scan_cost);
	foreach (cell, scan->rel->pathlist)
	{
		Path *path = lfirst(cell);

		if (bms_equal(PATH_REQ_OUTER(path), scan->rel->lateral_relids))
			cheapest = Min(cheapest, scan_path_cost(root, scan, path));
	}
	return isinf(cheapest) ? AVOIDED_METHOD : cheapest;
}

/* The key of the relation that an index clause compares with another relation's, or -1. */
static int
key_of_clause(const JoinProblem *problem, const ProblemRel *rel, const IndexClause *clause,
              const IndexOptInfo *index)
{
	const RestrictInfo *source = clause->rinfo;
	RelSet suppliers =
	    problem_rels_of(problem, bms_difference(source->clause_relids, index->rel->relids), NULL);

	if (source->mergeopfamilies == NIL)
		return -1;
	for (int slot = 0; slot < rel->nkeys; slot++)
	{
		const JoinKey *key = rel->keys[slot];
		bool is_column = key->attnum != 0 &&
		                 table_leaf_column(problem->root, rel->info, index->rel, key->attnum) ==
		                     index->indexkeys[clause->indexcol];

		if (relset_overlaps(key->equals->rels, suppliers) &&
		    (is_column || (key->attnum == 0 && (equal(key->expr, get_leftop(source->clause)) ||
		                                        equal(key->expr, get_rightop(source->clause))))))
			return slot;
	}
	return -1;
}

static void
describe_search(const JoinProblem *problem, const ProblemRel *rel, const IndexPath *path,
                Probe *probe)
{
	const IndexOptInfo *index = path->indexinfo;
	ProbeSource *source = probe->handle;
	List *others = NIL;
	int equal_columns = 0;
	ListCell *cell;

	foreach (cell, path->indexclauses)
	{
		const IndexClause *clause = lfirst(cell);
		int slot = key_of_clause(problem, rel, clause, index);

		if (clause->indexcol == equal_columns && clause->rinfo->mergeopfamilies != NIL)
			equal_columns++;
		if (slot >= 0)
			source->keys |= keymask_of(slot);
		else
			others = lappend(others, clause->rinfo);
	}
	source->selectivity =
	    clauselist_selectivity(problem->root, others, (int) index->rel->relid, JOIN_INNER, NULL);
	probe->is_unique =
	    index->unique && equal_columns == index->nkeycolumns && index->rel == rel->info;
}

static double
distinct_keys(const JoinProblem *problem, const ProblemRel *rel, KeyMask keys, RelSet outer)
{
	double distinct = 1;

	if (keys == 0)
		return INFINITY;
	relset_foreach (supplier, outer)
	{
		const ProblemRel *other = &problem->rels[supplier];
		KeyMask supplied = keys_in_classes_of(other, rel, keys);
		const JoinKey *only =
		    pg_popcount64(supplied) == 1 ? other->keys[keymask_next(supplied, -1)] : NULL;
		double ndv = joint_ndv(other, supplied);

		/* Without statistics on the key PostgreSQL expects nothing of Memoize. */
		if (ndv == 0 || other->info->rtekind != RTE_RELATION)
			return INFINITY;
		if (only != NULL && only->filter_share < 1)
			ndv = filtered_key_ndv(problem, only, ndv);
		else
			ndv = ndv_after_filter(ndv, other->scan->table_rows, problem_rel_pass_rate(other));
		distinct *= Max(ndv, 1);
	}
	return distinct;
}

/* Keys that come in the order of the index find the pages that the last probe read. */
static double
orderliness_of_keys(const JoinProblem *problem, const ProblemRel *rel, KeyMask keys, RelSet outer)
{
	const ProblemRel *supplier = &problem->rels[relset_next(outer, -1)];
	KeyMask supplied = keys_in_classes_of(supplier, rel, keys);

	if (relset_count(outer) != 1 || supplied == 0 || !table_is_plain(problem->root, supplier->info))
		return 0;
	return orderliness(problem->root, supplier->info,
	                   supplier->keys[keymask_next(supplied, -1)]->attnum);
}

static Probe
describe_probe(const JoinProblem *problem, int rel_index, Path *path, RelSet outer)
{
	const ProblemRel *rel = &problem->rels[rel_index];
	IndexAccess access = index_access(problem->root, path);
	ProbeSource *source = palloc0(sizeof(ProbeSource));
	Probe probe = {.outer = outer,
	               .start_cost = access.start_cost,
	               .row_cost = access.row_cost,
	               .pages = access.pages,
	               .handle = source};

	source->path = path;
	if (access.index_path != NULL)
		describe_search(problem, rel, access.index_path, &probe);
	else
	{
		probe.start_cost = path->total_cost * NANOSECONDS_PER_COST_UNIT + network_cost(path);
		source->selectivity = path->rows / Max(rel->scan->table_rows, 1);
	}
	probe.fetched_rows = rel->scan->table_rows * source->selectivity *
	                     key_selectivity(problem, outer, rel_index, source->keys);
	if (probe.is_unique)
		probe.fetched_rows = Min(probe.fetched_rows, 1);
	if (access.read_cost > 0 && !relset_is_empty(outer))
	{
		probe.start_cost -= access.read_cost;
		probe.reread_cost =
		    access.read_cost * (1 - orderliness_of_keys(problem, rel, source->keys, outer));
	}
	probe.distinct_keys = distinct_keys(problem, rel, source->keys, outer);
	return probe;
}

static void
list_probes(const JoinProblem *problem, int rel_index, GraphRel *target)
{
	const RelOptInfo *rel = problem->rels[rel_index].info;
	Probe *probes = palloc(sizeof(Probe) * list_length(rel->cheapest_parameterized_paths));
	ListCell *cell;

	target->probes = probes;
	target->nprobes = 0;
	foreach (cell, rel->cheapest_parameterized_paths)
	{
		Path *path = lfirst(cell);
		bool is_partial;
		RelSet outer = problem_rels_of(problem, PATH_REQ_OUTER(path), &is_partial);

		if (!is_partial && !bms_equal(PATH_REQ_OUTER(path), rel->lateral_relids) &&
		    !compat_path_is_disabled(path))
			probes[target->nprobes++] = describe_probe(problem, rel_index, path, outer);
	}
}

void
describe_access(JoinProblem *problem)
{
	for (int i = 0; i < problem->graph.nrels; i++)
	{
		const ProblemRel *rel = &problem->rels[i];
		GraphRel *target = &problem->graph.rels[i];

		CHECK_FOR_INTERRUPTS();
		target->rows = Max(rel->scan->rows, 1);
		target->width = rel->info->reltarget->width;
		target->pass_rate = problem_rel_pass_rate(rel);
		target->rows = Max(corrected_scan(problem, i)->rows, 1);
		target->pass_rate = Min(target->rows / Max(rel->scan->table_rows, 1), 1);
		target->scan_cost = cheapest_scan_cost(problem->root, corrected_scan(problem, i));
		list_probes(problem, i, target);
	}
	describe_filtering(problem);
}
