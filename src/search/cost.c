/*
 * The cost model.
 *
 * The constants are nanoseconds, fitted to the executor on data in shared buffers. Only their
 * ratios matter. bench/calibrate.sql measured them, on PostgreSQL 18.
 */
#include <math.h>
#include <stddef.h>

#include "search/cost.h"
#include "search/directives.h"
#include "search/minmax.h"
#include "search/reduction.h"

#define EMIT_ROW 22.0       /* project one joined row and hand it up */
#define EMIT_BYTE 0.25      /* and each of its bytes */
#define NODE_START 3000.0   /* set up a hash table or a sort */
#define HASH_BUILD_ROW 45.0 /* hash, copy and link one row */
#define HASH_BUILD_BYTE 0.6
#define HASH_PROBE_ROW 25.0 /* hash one row and find its bucket */
#define HASH_MATCH_ROW 15.0 /* follow the chain to one match and compare its key */
#define CACHE_MISS 110.0
#define CPU_CACHE_BYTES 4e6 /* a hash table of this size misses half of the time */
#define SPILL_ROW 70.0      /* write one row to a batch file and read it back */
#define SPILL_BYTE 1.0
#define SORT_COMPARISON 12.0
#define SORT_ROW 60.0
#define MERGE_ROW 35.0
#define LOOP_PAIR 35.0 /* fetch one materialized row and test it */
#define MEMOIZE_LOOKUP 110.0
#define MEMOIZE_STORE 200.0
#define MEMOIZE_ROW 25.0
#define DEDUPLICATE_ROW 70.0

#define BUCKET_START 150e3 /* plan and start the join of one pair of partitions */

/* Of the cost of fetching a shard's rows, this share is the shard's own work. */
#define REMOTE_WORK_SHARE 0.3

#define READ_ROW 100.0 /* typical of any input */

/* Rows that even the cheapest input may have beyond its estimate. */
#define LOOP_SURPRISE_ROWS 2.0

/* A probed join has its order chosen by trying every pair, so it must be small. */
#define MAX_PROBED_JOIN_RELS 4

/* One direction of a pair, and what its conditions allow. */
typedef struct Candidate
{
	const CostModel *model;
	const JoinGraph *graph;
	JoinKind kind;
	const JoinTree *outer;
	const JoinTree *inner;
	const JoinTree *preserved;
	bool deduplicates;
	bool stops_at_first_match;
	double extra_cost; /* whatever the algorithm */
	bool has_equality;
	double matches; /* pairs that pass the equalities, before the other conditions */
	double condition_cost;
	JoinTree *best;
	bool improved;
} Candidate;

void
cost_scan(const CostModel *model, const JoinGraph *graph, int rel, JoinTree *scan)
{
	const GraphRel *source = &graph->rels[rel];

	*scan = (JoinTree){.set = relset_of(rel),
	                   .hash_neighbors = source->hash_neighbors,
	                   .lateral = source->lateral,
	                   .rows = source->rows,
	                   .width = source->width,
	                   .cost = model->extended ? source->scan_cost : 0,
	                   .rel = rel,
	                   .method = METHOD_SCAN};
	if (model->is_parallel && source->shared_speedup > 0 && source->shared_scan_cost <= scan->cost)
	{
		scan->cost = source->shared_scan_cost;
		scan->speedup = source->shared_speedup;
	}
}

double
cost_of_sort(double rows)
{
	return NODE_START + rows * (SORT_ROW + SORT_COMPARISON * log2(rows + 1));
}

/* Workers cannot find the inner rows that none of them matched. */
static double
speedup_of(const Candidate *join)
{
	return join->kind == JOIN_KIND_INNER ||
	               (join->outer == join->preserved && join->kind != JOIN_KIND_FULL)
	           ? join->outer->speedup
	           : 0;
}

/* Adds what any algorithm costs, and shares the join's own work among the workers. */
static double
elapsed_cost(const Candidate *join, JoinMethod method, double cost)
{
	cost += join->extra_cost;
	if (join->outer->speedup == 0 || speedup_of(join) == 0)
		return cost;

	double inputs = join->outer->cost + (method == METHOD_PROBE ? 0 : join->inner->cost);

	return inputs + (cost - inputs) / speedup_of(join);
}

static bool
obeys_directives(const Candidate *join, JoinMethod method)
{
	const Directives *directives = join->graph->directives;

	/* A join that is probed has its order chosen by the server. */
	if (method == METHOD_PROBE && join->inner->rel < 0 &&
	    relset_overlaps(directives->named, join->inner->set))
		return false;
	return directives_allow_join(directives, join->outer->set, join->inner->set,
	                             method == METHOD_HASH);
}

static bool
offer(Candidate *join, JoinMethod method, double cost)
{
	JoinTree *best = join->best;

	cost = elapsed_cost(join, method, cost);
	if (!(cost < best->cost))
		return false;
	if (join->graph->directives != NULL && !obeys_directives(join, method))
		return false;
	best->cost = cost;
	best->speedup = speedup_of(join);
	best->rel = -1;
	best->method = method;
	best->kind = join->kind;
	best->outer = join->outer;
	best->inner = join->inner;
	best->deduplicates = join->deduplicates;
	best->by_bucket = false;
	best->probe = NULL;
	best->spared_share = 0;
	join->improved = true;
	return true;
}

static bool
splits(const Condition *condition, RelSet one, RelSet other)
{
	return relset_is_subset(condition->left, one) && relset_is_subset(condition->right, other);
}

static Candidate
describe_pair(const CostModel *model, const JoinGraph *graph, const JoinPair *pair, JoinTree *best)
{
	RelSet left = pair->left->set;
	RelSet right = pair->right->set;
	double selectivity = 1;
	Candidate join = {.model = model,
	                  .graph = graph,
	                  .kind = pair->kind,
	                  .outer = pair->left,
	                  .inner = pair->right,
	                  .preserved = pair->left,
	                  .stops_at_first_match =
	                      pair->kind == JOIN_KIND_SEMI || pair->kind == JOIN_KIND_ANTI,
	                  .has_equality = relset_overlaps(pair->left->hash_neighbors, right),
	                  .best = best};

	for (int i = 0; i < graph->nconditions; i++)
	{
		const Condition *condition = &graph->conditions[i];

		if (!relset_is_subset(condition->rels, best->set) ||
		    relset_is_subset(condition->rels, left) || relset_is_subset(condition->rels, right))
			continue;
		if (condition->is_equality &&
		    (splits(condition, left, right) || splits(condition, right, left)))
			join.has_equality = true;
		else
		{
			selectivity *= condition->selectivity;
			join.condition_cost += condition->cost;
		}
	}

	double passing =
	    pair->kind == JOIN_KIND_ANTI ? greater(pair->left->rows - best->rows, 0) : best->rows;

	join.matches =
	    lesser(passing / greater(selectivity, 1e-12), pair->left->rows * pair->right->rows);
	if (model->extended)
		join.extra_cost = best->rows * (EMIT_ROW + EMIT_BYTE * best->width);
	return join;
}

static double
cache_miss_cost(double table_bytes)
{
	return CACHE_MISS * table_bytes / (table_bytes + CPU_CACHE_BYTES);
}

static double
hash_table_bytes(const JoinTree *inner)
{
	return inner->rows * (inner->width + HASH_ROW_OVERHEAD);
}

/* Too large for a map join, and too small for batches. */
static bool
is_refused_map_join(const CostModel *model, double bytes)
{
	return bytes <= model->join_memory && bytes > model->join_memory - model->map_join_shortfall;
}

/* A semi or anti join that builds on its preserved side does not say how many probe rows match. */
static Reduction
reduction_of(const Candidate *join)
{
	bool is_preserved = join->outer == join->preserved;
	bool drops_unmatched = join->kind == JOIN_KIND_INNER ||
	                       join->kind == (is_preserved ? JOIN_KIND_SEMI : JOIN_KIND_LEFT);

	return reduction_by_keys(join->graph, join->outer, join->inner,
	                         drops_unmatched ? join->matches : INFINITY);
}

/*
 * A semi or anti join that builds on its preserved side cannot stop at a row's first match. How
 * many it has is known only where an index on the other side's keys tells.
 */
static double
pairs_compared(const Candidate *join)
{
	if (!join->stops_at_first_match || join->outer == join->preserved || join->outer->rel < 0)
		return join->matches;

	const GraphRel *other = &join->graph->rels[join->outer->rel];
	double fewest = INFINITY;

	for (int i = 0; i < other->nprobes; i++)
		if (relset_is_subset(other->probes[i].outer, join->inner->set))
			fewest = lesser(fewest, other->probes[i].fetched_rows);
	return join->matches * (isinf(fewest) ? 1 : greater(fewest * other->pass_rate, 1));
}

/* "bytes" are those of the largest table that is built at one time. */
static double
cost_of_hash_join(const Candidate *join, double bytes, Reduction reduction)
{
	const CostModel *model = join->model;
	const JoinTree *outer = join->outer;
	const JoinTree *inner = join->inner;
	double cost = outer->cost + inner->cost + NODE_START + reduction.cost;

	/* The workers' share is taken of this again, and the outer side's cost has it already. */
	cost -= reduction.spared_share * outer->cost * greater(speedup_of(join), 1);
	if (model->avoid_hash || is_refused_map_join(model, bytes))
		cost += AVOIDED_METHOD;
	if (model->join_memory > 0 && bytes > model->join_memory)
	{
		double spilled = 1 - model->join_memory / bytes;

		cost += spilled * (inner->rows * (SPILL_ROW + SPILL_BYTE * inner->width) +
		                   reduction.probe_rows * (SPILL_ROW + SPILL_BYTE * outer->width));
		bytes = model->join_memory;
	}

	double miss = cache_miss_cost(bytes);

	cost += inner->rows * (HASH_BUILD_ROW + HASH_BUILD_BYTE * inner->width + miss);
	cost += reduction.probe_rows * (HASH_PROBE_ROW + miss);
	return cost + pairs_compared(join) * (HASH_MATCH_ROW + miss / 2) +
	       join->matches * join->condition_cost;
}

static void
try_hash(Candidate *join)
{
	Reduction reduction = reduction_of(join);

	if (offer(join, METHOD_HASH, cost_of_hash_join(join, hash_table_bytes(join->inner), reduction)))
		join->best->spared_share = reduction.spared_share;
}

/* Of inputs that are sorted already. */
static double
cost_of_merging(const Candidate *join)
{
	return (join->outer->rows + join->inner->rows) * MERGE_ROW +
	       join->matches * (MERGE_ROW + join->condition_cost) +
	       (join->model->avoid_merge ? AVOIDED_METHOD : 0);
}

static void
try_merge(Candidate *join)
{
	const JoinTree *outer = join->outer;
	const JoinTree *inner = join->inner;

	offer(join, METHOD_MERGE,
	      outer->cost + inner->cost + cost_of_sort(outer->rows) + cost_of_sort(inner->rows) +
	          cost_of_merging(join));
}

static double
cost_of_sorted_buckets(const JoinGraph *graph, const JoinTree *input, double buckets)
{
	double sorting = input->cost + buckets * cost_of_sort(input->rows / buckets);

	if (input->rel >= 0)
		return lesser(sorting, graph->rels[input->rel].buckets.sorted_scan_cost);
	return input->by_bucket && input->method == METHOD_MERGE ? input->cost : sorting;
}

/* Each shard joins its own partitions, and sends the result in place of the inputs. */
static double
cost_of_remote_join(const Candidate *join)
{
	double inputs = join->outer->cost + join->inner->cost;
	double row_transfer =
	    (1 - REMOTE_WORK_SHARE) * inputs / (join->outer->rows + join->inner->rows);

	return REMOTE_WORK_SHARE * inputs + join->best->rows * row_transfer;
}

static void
offer_by_bucket(Candidate *join, JoinMethod method, double cost, double buckets)
{
	/* The joins below must be split as well, which their costs may not include. */
	int splits = 1 + (join->outer->rel < 0 && !join->outer->by_bucket) +
	             (join->inner->rel < 0 && !join->inner->by_bucket);

	if (offer(join, method, cost + splits * buckets * BUCKET_START))
		join->best->by_bucket = true;
}

static void
try_buckets(Candidate *join)
{
	const JoinGraph *graph = join->graph;
	const Buckets *outer = &graph->rels[relset_next(join->outer->set, -1)].buckets;
	const Buckets *inner = &graph->rels[relset_next(join->inner->set, -1)].buckets;
	double count = lesser(outer->count, inner->count);

	if (!relset_is_subset(join->best->set, outer->peers) || count < 1)
		return;
	if (outer->is_remote && inner->is_remote)
		offer_by_bucket(join, METHOD_ANY, cost_of_remote_join(join), count);
	if (join->model->can_hash_buckets)
		offer_by_bucket(join, METHOD_HASH,
		                cost_of_hash_join(join,
		                                  hash_table_bytes(join->inner) / inner->effective_count,
		                                  reduction_of(join)),
		                count);
	if (join->model->can_merge_buckets)
		offer_by_bucket(join, METHOD_MERGE,
		                cost_of_sorted_buckets(graph, join->outer, outer->effective_count) +
		                    cost_of_sorted_buckets(graph, join->inner, inner->effective_count) +
		                    cost_of_merging(join),
		                count);
}

static double
loop_penalty(const Candidate *join)
{
	return join->model->avoid_loop ? AVOIDED_METHOD : 0;
}

/*
 * A nested loop without an index is a little cheaper than a hash join when one side has a single
 * row, and ruinous when that estimate is wrong. The more an input reads, the more it may yield.
 */
static double
rows_with_surprise(const JoinTree *input)
{
	return input->rows + LOOP_SURPRISE_ROWS + sqrt(input->cost / READ_ROW);
}

static void
try_loop(Candidate *join)
{
	const JoinTree *outer = join->outer;
	const JoinTree *inner = join->inner;
	double pairs = join->has_equality ? rows_with_surprise(outer) * rows_with_surprise(inner)
	                                  : outer->rows * inner->rows;
	double scans = relset_overlaps(inner->lateral, outer->set) ? outer->rows
	               : join->model->avoid_material               ? rows_with_surprise(outer)
	                                                           : 1;

	offer(join, METHOD_LOOP,
	      outer->cost + scans * inner->cost + inner->rows * MEMOIZE_ROW +
	          pairs * (LOOP_PAIR + join->condition_cost) + loop_penalty(join));
}

static double
cost_of_probes(const Candidate *join, const Probe *probe, double probes, double fetched)
{
	const CostModel *model = join->model;
	double pass_rate = join->graph->rels[join->inner->rel].pass_rate;
	double touched = lesser(probes * (1 + fetched), probe->pages);
	double evicted = touched > model->buffer_pages ? 1 - model->buffer_pages / touched : 0;
	double each = probe->start_cost + evicted * probe->reread_cost +
	              fetched * (probe->row_cost + pass_rate * LOOP_PAIR);
	double cost = probes * each;

	/* PostgreSQL caches no probe that the join may leave before its last row. */
	if (model->can_memoize && probe->distinct_keys < probes && !join->stops_at_first_match &&
	    !(probe->is_unique && join->condition_cost > 0))
	{
		double kept = join->matches / probes;
		double bytes = probe->distinct_keys * (1 + kept) * (join->inner->width + HASH_ROW_OVERHEAD);

		if (model->hash_memory == 0 || bytes < model->hash_memory)
			cost = lesser(
			    cost, probes * (MEMOIZE_LOOKUP + 2 * cache_miss_cost(bytes) + kept * MEMOIZE_ROW) +
			              probe->distinct_keys * (each + MEMOIZE_STORE * (1 + kept)));
	}
	return cost + touched * model->random_page_cost;
}

/* A semi or anti join reads a key's rows only until one of them qualifies. */
static double
rows_until_first_match(const Candidate *join, double fetched)
{
	double matched = lesser(join->matches / join->outer->rows, 1);
	double per_match = 1 / greater(join->graph->rels[join->inner->rel].pass_rate, 1e-9);

	return matched * lesser(fetched, per_match) + (1 - matched) * lesser(fetched, 2 * per_match);
}

static void
try_probe(Candidate *join, const Probe *probe)
{
	const CostModel *model = join->model;
	const JoinTree *outer = join->outer;
	double probes = join->deduplicates ? lesser(outer->rows, probe->distinct_keys) : outer->rows;
	double fixed = outer->cost + join->matches * join->condition_cost + loop_penalty(join);

	/* Whatever the average key fetches, these keys fetch at least the rows that they join to. */
	double least = join->kind == JOIN_KIND_LEFT && join->matches <= probes * 1.5
	                   ? 0
	                   : join->matches / greater(probes, 1);

	if (probe->is_unique)
		least = lesser(least, 1);
	if (elapsed_cost(join, METHOD_PROBE, fixed + cost_of_probes(join, probe, probes, least)) >=
	    join->best->cost)
		return;

	double fetched = probe->fetched_rows;

	/* Too few outer rows in the estimate hurt a probe far more than they hurt a hash join. */
	if (model->doubt != NULL)
		probes *= model->doubt(model->context, outer->set);

	if (!probe->is_unique && model->probe_rows != NULL)
		fetched = model->probe_rows(model->context, outer->set, join->inner->rel, probe);
	fetched = greater(fetched, least);

	double read = join->stops_at_first_match ? rows_until_first_match(join, fetched) : fetched;

	if (offer(join, METHOD_PROBE,
	          fixed + cost_of_probes(join, probe, probes, greater(read, least))))
	{
		join->best->probe = probe;
		join->best->probe_rows = fetched;
	}
}

/* The probe into one of "targets" that the relations reached so far can drive most cheaply. */
static const Probe *
cheapest_probe(const JoinGraph *graph, RelSet reached, RelSet targets, int *target)
{
	const Probe *cheapest = NULL;

	relset_foreach (rel, targets)
		for (int i = 0; i < graph->rels[rel].nprobes; i++)
		{
			const Probe *probe = &graph->rels[rel].probes[i];

			if (relset_is_subset(probe->outer, reached) &&
			    (cheapest == NULL || probe->fetched_rows < cheapest->fetched_rows))
			{
				cheapest = probe;
				*target = rel;
			}
		}
	return cheapest;
}

/* The right side of an outer, semi or anti join cannot be taken apart, but it can be probed. */
static void
try_probed_join(Candidate *join)
{
	RelSet reached = join->outer->set;
	RelSet targets = join->inner->set;
	double rows = join->outer->rows;
	double cost = join->outer->cost + loop_penalty(join);

	if (relset_count(targets) > MAX_PROBED_JOIN_RELS)
		return;
	while (!relset_is_empty(targets))
	{
		int rel = 0;
		const Probe *probe = cheapest_probe(join->graph, reached, targets, &rel);

		if (probe == NULL)
			return;
		cost += rows * (probe->start_cost + probe->fetched_rows * (probe->row_cost + EMIT_ROW));
		rows *= probe->fetched_rows * join->graph->rels[rel].pass_rate;
		relset_add(&reached, rel);
		targets = relset_minus(targets, relset_of(rel));
	}
	offer(join, METHOD_PROBE, cost + join->matches * EMIT_ROW);
}

static void
try_nested_loops(Candidate *join)
{
	if (relset_overlaps(join->outer->lateral, join->inner->set))
		return;
	try_loop(join);
	if (join->inner->rel < 0)
	{
		if (join->kind != JOIN_KIND_INNER && !join->deduplicates)
			try_probed_join(join);
		return;
	}

	const GraphRel *target = &join->graph->rels[join->inner->rel];

	for (int i = 0; i < target->nprobes; i++)
		if (relset_is_subset(target->probes[i].outer, join->outer->set))
			try_probe(join, &target->probes[i]);
}

static void
try_equijoins(Candidate *join)
{
	if (!join->has_equality || relset_overlaps(join->outer->lateral, join->inner->set) ||
	    relset_overlaps(join->inner->lateral, join->outer->set))
		return;
	try_hash(join);
	if (join->model->avoid_hash || join->model->map_join_shortfall > 0)
		try_merge(join);
	if (join->graph->has_buckets)
		try_buckets(join);
}

static void
swap_sides(Candidate *join)
{
	const JoinTree *outer = join->outer;

	join->outer = join->inner;
	join->inner = outer;
}

static void
try_deduplicated(Candidate *join)
{
	join->deduplicates = true;
	join->stops_at_first_match = false;
	join->extra_cost += NODE_START + join->inner->rows * DEDUPLICATE_ROW;
	try_equijoins(join);
	try_loop(join);
	swap_sides(join);
	try_equijoins(join);
	try_nested_loops(join);
}

static bool
can_hash_preserved_side(const CostModel *model, JoinKind kind)
{
	if (kind == JOIN_KIND_SEMI)
		return model->can_hash_left_of_semi;
	return kind != JOIN_KIND_ANTI || model->can_hash_left_of_anti;
}

bool
cost_join(const CostModel *model, const JoinGraph *graph, const JoinPair *pair, JoinTree *best)
{
	const JoinTree *left = pair->left;
	const JoinTree *right = pair->right;

	/* A probe spares one input's cost, never both. */
	if (lesser(left->cost, right->cost) >= best->cost)
		return false;

	Candidate join = describe_pair(model, graph, pair, best);

	if (!model->extended)
		return offer(&join, METHOD_ANY, left->cost + right->cost + left->rows + right->rows);
	if (!pair->must_deduplicate)
	{
		try_equijoins(&join);
		try_nested_loops(&join);
		swap_sides(&join);
		if (can_hash_preserved_side(model, pair->kind))
			try_equijoins(&join);
		if (pair->kind == JOIN_KIND_INNER)
			try_nested_loops(&join);
		swap_sides(&join);
	}
	if (pair->can_deduplicate || pair->must_deduplicate)
		try_deduplicated(&join);
	return join.improved;
}

bool
cost_ordered_join(const CostModel *model, const JoinGraph *graph, const JoinPair *pair,
                  JoinTree *best)
{
	Candidate join = describe_pair(model, graph, pair, best);

	if (!pair->must_deduplicate)
		try_nested_loops(&join);
	return join.improved;
}
