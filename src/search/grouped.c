/*
 * The search for a join tree with groupings.
 *
 * A set no longer has one best tree: a dearer one may return fewer rows. So each set keeps the best
 * tree for each of a few prices of a row. The first round places groupings on the plain tree. Each
 * further one joins sets in order of size and keeps more of each size, until a round keeps them all
 * or the search has taken its share of the best cost so far.
 */
#include "search/grouped.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "search/adjacency.h"
#include "search/grouped_rows.h"
#include "search/legality.h"

/* Nanoseconds, as in cost.c. */
#define GROUPING_START 5000.0
#define GROUP_LOOKUP 40.0 /* hash one row and find its group */
#define GROUP_KEY 14.0    /* and each of its keys */
#define GROUP_KEY_BYTE 0.8
#define GROUP_STORE 110.0 /* make one group and return it */
#define GROUP_BYTE 0.8
#define GROUP_OVERHEAD 56.0 /* bytes */
#define GROUP_CACHE_MISS 90.0
#define GROUP_CACHE_BYTES 4e6
#define GROUP_SPILL_ROW 150.0

/* What a row may go on to cost: nothing, a hash join, or a join that multiplies it. */
#define NPRICES 3
static const double row_prices[NPRICES] = {0, 120, 2500};

#define FIRST_BEAM 2
#define BEAM_GROWTH 4

#define STEPS_PER_PAIR 3
#define STEPS_PER_PROFILE 8
#define LOOKS_PER_STEP 16
#define POLL_STEPS 4096
#define FIRST_BUCKETS 64

/* No estimate is above this, so that costs stay finite. */
#define MOST_ROWS 1e100

typedef struct SetEntry
{
	MemoEntry shape; /* first: what legality_check() reads */
	SetProfile profile;
	const GroupedTree *trees[NPRICES];
	bool is_in_plain_tree;
	int round; /* the last that listed it */
	struct SetEntry *next_in_bucket;
	struct SetEntry *next_in_level;
} SetEntry;

typedef struct Level
{
	SetEntry **entries;
	int count;
} Level;

typedef struct GroupedSearch
{
	const GroupedRequest *request;
	Search joins;
	Profiler profiler;
	JoinGraph without_probes;
	CostModel for_reduced_inputs;

	SetEntry *scans;
	SetEntry **buckets;
	uint32_t nbuckets;
	uint32_t nsets;

	int round;
	SetEntry *listed; /* the sets of the size that is being joined */
	int nlisted;

	GroupedResult result;
	int64_t next_poll;
	bool is_stopped;
} GroupedSearch;

static bool
has_steps_left(GroupedSearch *search)
{
	const SearchRequest *joins = search->request->joins;
	double worth = search->result.cost * search->request->effort / SEARCH_STEP_NANOSECONDS;
	int64_t steps = search->result.steps;

	if (steps >= search->next_poll)
	{
		search->next_poll = steps + POLL_STEPS;
		search->is_stopped |= joins->should_stop != NULL && joins->should_stop(joins->context);
	}
	search->is_stopped |= steps >= joins->max_steps || (double) steps >= worth;
	return !search->is_stopped;
}

static SetEntry **
bucket_of(const GroupedSearch *search, RelSet set)
{
	return &search->buckets[relset_hash(set) & (search->nbuckets - 1)];
}

static void
insert_entry(GroupedSearch *search, SetEntry *entry)
{
	SetEntry **bucket = bucket_of(search, entry->profile.set);

	entry->next_in_bucket = *bucket;
	*bucket = entry;
}

static void
resize_buckets(GroupedSearch *search, uint32_t nbuckets)
{
	SetEntry **old = search->buckets;
	uint32_t nold = search->nbuckets;

	search->buckets = memo_allocate(&search->joins, nbuckets * sizeof(SetEntry *));
	search->nbuckets = nbuckets;
	memset((void *) search->buckets, 0, nbuckets * sizeof(SetEntry *));
	for (uint32_t i = 0; i < nold; i++)
		for (SetEntry *entry = old[i], *next; entry != NULL; entry = next)
		{
			next = entry->next_in_bucket;
			insert_entry(search, entry);
		}
}

static SetEntry *
entry_of_join(GroupedSearch *search, const SetEntry *a, const SetEntry *b, const JoinProfile *join)
{
	const SearchRequest *joins = search->request->joins;
	RelSet set = relset_union(a->profile.set, b->profile.set);
	SetEntry *entry = *bucket_of(search, set);

	while (entry != NULL && !relset_equal(entry->profile.set, set))
		entry = entry->next_in_bucket;
	if (entry != NULL)
	{
		profile_tighten(join, &entry->profile);
		return entry;
	}
	entry = memo_allocate(&search->joins, sizeof(SetEntry));
	*entry = (SetEntry){.round = -1};
	entry->shape.tree.set = set;
	entry->shape.tree.hash_neighbors =
	    relset_union(a->shape.tree.hash_neighbors, b->shape.tree.hash_neighbors);
	entry->shape.adjacent = relset_union(a->shape.adjacent, b->shape.adjacent);
	entry->shape.size = a->shape.size + b->shape.size;
	entry->shape.open_constraints = legality_still_open(
	    joins->graph, relset_union(a->shape.open_constraints, b->shape.open_constraints), set);
	profile_join(&search->profiler, join, fmin(joins->rows(joins->context, set), MOST_ROWS),
	             &entry->profile);
	search->result.steps += joins->steps_per_set + STEPS_PER_PROFILE;
	if (++search->nsets > search->nbuckets)
		resize_buckets(search, search->nbuckets * 4);
	insert_entry(search, entry);
	return entry;
}

static const GroupedTree *
keep_tree(GroupedSearch *search, const GroupedTree *tree)
{
	return memcpy(memo_allocate(&search->joins, sizeof(*tree)), tree, sizeof(*tree));
}

static double
cost_at_price(const GroupedTree *tree, int price)
{
	return tree->tree.cost + tree->tree.rows * row_prices[price];
}

static void
offer_tree(GroupedSearch *search, SetEntry *entry, const GroupedTree *tree)
{
	const GroupedTree *kept = NULL;

	if (tree->tree.cost >= search->result.cost)
		return;
	for (int price = 0; price < NPRICES; price++)
		if (entry->trees[price] == NULL ||
		    cost_at_price(tree, price) < cost_at_price(entry->trees[price], price))
			entry->trees[price] = kept = kept != NULL ? kept : keep_tree(search, tree);
}

static double
aggregation_per_row(const GroupedSearch *search, const GroupedTree *input)
{
	const AggregateCosts *costs = &search->request->costs;

	return costs->row + (input->ngroupings > 0 ? costs->weighted_row : 0);
}

static void
offer_result(GroupedSearch *search, const GroupedTree *tree)
{
	double cost = tree->tree.cost + tree->tree.rows * (aggregation_per_row(search, tree) +
	                                                   search->request->costs.final_row);

	if (cost >= search->result.cost)
		return;
	search->result.cost = cost;
	search->result.tree = tree->ngroupings > 0 ? keep_tree(search, tree) : NULL;
}

/* The distinct trees of a set. Those of neighbouring prices are often the same. */
static const GroupedTree *
tree_at(const SetEntry *entry, int price)
{
	return price > 0 && entry->trees[price] == entry->trees[price - 1] ? NULL : entry->trees[price];
}

double
cost_of_finding_group(const CostModel *model, GroupTable table)
{
	double bytes = table.groups * (table.key_width + table.state_width + GROUP_OVERHEAD);
	double cost = GROUP_LOOKUP + GROUP_KEY * table.nkeys + GROUP_KEY_BYTE * table.key_width +
	              GROUP_CACHE_MISS * bytes / (bytes + GROUP_CACHE_BYTES);

	if (model->hash_memory > 0 && bytes > model->hash_memory)
		cost += GROUP_SPILL_ROW * (1 - model->hash_memory / bytes);
	return cost;
}

static GroupedTree
group_tree(const GroupedSearch *search, const SetProfile *profile, const GroupedTree *input)
{
	double groups = fmin(profile->groups, input->tree.rows);
	GroupTable table = {groups, relset_count(profile->keys), profile->key_width,
	                    search->request->costs.state_width};
	double width = table.key_width + table.state_width;
	double per_row = cost_of_finding_group(search->request->joins->model, table) +
	                 aggregation_per_row(search, input);
	double per_group = GROUP_STORE + GROUP_BYTE * width + 2 * aggregation_per_row(search, input);

	return (GroupedTree){.tree = {.set = profile->set,
	                              .hash_neighbors = input->tree.hash_neighbors,
	                              .rows = groups,
	                              .width = width,
	                              .cost = input->tree.cost + GROUPING_START +
	                                      input->tree.rows * per_row + groups * per_group,
	                              .rel = -1},
	                     .input = input,
	                     .ngroupings = input->ngroupings + 1};
}

/* Called when all the joins that make a set have been offered. */
static void
finish_set(GroupedSearch *search, SetEntry *entry)
{
	const GroupedRequest *request = search->request;
	bool is_single = !relset_is_empty(request->must_cover);
	GroupedTree best = {.tree.cost = INFINITY};

	profile_finish(&search->profiler, &entry->profile);
	search->result.steps += STEPS_PER_PROFILE;
	if (!entry->profile.can_group || !relset_is_subset(request->must_cover, entry->profile.set))
		return;
	for (int price = 0; price < NPRICES; price++)
	{
		const GroupedTree *input = tree_at(entry, price);

		if (input == NULL || input->input != NULL || (is_single && input->ngroupings > 0))
			continue;

		GroupedTree grouped = group_tree(search, &entry->profile, input);

		if (grouped.tree.cost < best.tree.cost)
			best = grouped;
	}
	if (best.input == NULL)
		return;
	if (request->is_forced)
		memset((void *) entry->trees, 0, sizeof(entry->trees));
	offer_tree(search, entry, &best);
}

static bool
join_trees(GroupedSearch *search, JoinPair pair, const JoinProfile *join, const SetEntry *entry,
           GroupedTree *result)
{
	const SearchRequest *joins = search->request->joins;
	int ngroupings =
	    grouped_tree_of(pair.left)->ngroupings + grouped_tree_of(pair.right)->ngroupings;

	/* Only a scan can be probed here: no parameter passes through a grouping. */
	bool can_probe = pair.kind == JOIN_KIND_INNER || pair.right->rel >= 0;

	*result = (GroupedTree){.tree = entry->shape.tree, .ngroupings = ngroupings};
	result->tree.rows =
	    reduced_join_rows(join, entry->profile.rows, pair.left->rows, pair.right->rows);
	result->tree.width = pair.left->width + pair.right->width;
	result->tree.cost = search->result.cost;
	result->tree.rel = -1;
	search->result.steps++;
	return cost_join(ngroupings > 0 ? &search->for_reduced_inputs : joins->model,
	                 can_probe ? joins->graph : &search->without_probes, &pair, &result->tree);
}

static bool
is_left_deep(const GroupedSearch *search, const SetEntry *a, const SetEntry *b)
{
	return a->shape.size == 1 || b->shape.size == 1 ||
	       legality_is_block(&search->joins, &a->shape) ||
	       legality_is_block(&search->joins, &b->shape);
}

/* Returns the entry of the union, or NULL if the two may not be joined. */
static SetEntry *
join_sets(GroupedSearch *search, const SetEntry *a, const SetEntry *b)
{
	JoinPair pair;

	search->result.steps += STEPS_PER_PAIR;
	if (!legality_check(&search->joins, &a->shape, &b->shape, &pair))
		return NULL;

	const SetEntry *left = pair.left == &a->shape.tree ? a : b;
	const SetEntry *right = left == a ? b : a;
	JoinProfile join =
	    profile_pair(&search->profiler, pair.must_deduplicate ? JOIN_KIND_INNER : pair.kind,
	                 &left->profile, &right->profile);
	SetEntry *entry = entry_of_join(search, a, b, &join);

	for (int i = 0; i < NPRICES * NPRICES; i++)
	{
		const GroupedTree *left_tree = tree_at(left, i / NPRICES);
		const GroupedTree *right_tree = tree_at(right, i % NPRICES);
		GroupedTree tree;

		if (left_tree == NULL || right_tree == NULL)
			continue;
		pair.left = &left_tree->tree;
		pair.right = &right_tree->tree;
		if (!join_trees(search, pair, &join, entry, &tree))
			continue;
		if (entry->shape.size == search->joins.nrels)
			offer_result(search, &tree);
		else
			offer_tree(search, entry, &tree);
	}
	return entry;
}

static SetEntry *
follow_plain_tree(GroupedSearch *search, const JoinTree *tree)
{
	if (tree->rel >= 0)
		return &search->scans[tree->rel];

	SetEntry *outer = follow_plain_tree(search, tree->outer);
	SetEntry *inner = follow_plain_tree(search, tree->inner);
	SetEntry *entry = outer != NULL && inner != NULL ? join_sets(search, outer, inner) : NULL;

	if (entry != NULL)
	{
		entry->is_in_plain_tree = true;
		finish_set(search, entry);
	}
	return entry;
}

static void
list_set(GroupedSearch *search, SetEntry *entry)
{
	if (entry == NULL || entry->round == search->round || entry->trees[0] == NULL ||
	    entry->trees[0]->tree.cost >= search->result.cost)
		return;
	entry->round = search->round;
	entry->next_in_level = search->listed;
	search->listed = entry;
	search->nlisted++;
}

static void
join_levels(GroupedSearch *search, const Level *smaller, const Level *larger)
{
	for (int i = 0; i < smaller->count && has_steps_left(search); i++)
	{
		const SetEntry *a = smaller->entries[i];

		search->result.steps += larger->count / LOOKS_PER_STEP;
		for (int j = smaller == larger ? i + 1 : 0; j < larger->count; j++)
		{
			const SetEntry *b = larger->entries[j];

			if (!relset_overlaps(a->profile.set, b->profile.set) &&
			    relset_overlaps(a->shape.adjacent, b->profile.set) &&
			    (!search->joins.left_deep || is_left_deep(search, a, b)))
				list_set(search, join_sets(search, a, b));
		}
	}
}

/* The sets of the plain tree come first, so that every round can complete a tree. */
static int
compare_promise(const void *first, const void *second)
{
	const SetEntry *a = *(SetEntry *const *) first;
	const SetEntry *b = *(SetEntry *const *) second;
	double a_cost = cost_at_price(a->trees[1], 1);
	double b_cost = cost_at_price(b->trees[1], 1);

	if (a->is_in_plain_tree != b->is_in_plain_tree)
		return a->is_in_plain_tree ? -1 : 1;
	if (a_cost != b_cost)
		return a_cost < b_cost ? -1 : 1;
	return memcmp(&a->profile.set, &b->profile.set, sizeof(RelSet));
}

static Level
take_listed_sets(GroupedSearch *search)
{
	Level level = {memo_allocate(&search->joins, (search->nlisted + 1) * sizeof(SetEntry *)), 0};

	for (SetEntry *entry = search->listed; entry != NULL; entry = entry->next_in_level)
	{
		finish_set(search, entry);
		level.entries[level.count++] = entry;
	}
	search->listed = NULL;
	search->nlisted = 0;
	qsort((void *) level.entries, level.count, sizeof(SetEntry *), compare_promise);
	return level;
}

/* Keeps "beam" sets of each size. Says whether that left any out. */
static bool
run_round(GroupedSearch *search, Level *levels, int beam)
{
	bool is_partial = false;

	search->round++;
	for (int size = 2; size <= search->joins.nrels && !search->is_stopped; size++)
	{
		for (int smaller = 1; smaller * 2 <= size; smaller++)
			join_levels(search, &levels[smaller], &levels[size - smaller]);
		levels[size] = take_listed_sets(search);
		if (levels[size].count > beam)
		{
			levels[size].count = beam;
			is_partial = true;
		}
	}
	return is_partial;
}

static Level
start_scans(GroupedSearch *search)
{
	int nrels = search->joins.nrels;
	Level level = {memo_allocate(&search->joins, nrels * sizeof(SetEntry *)), nrels};

	search->scans = memo_allocate(&search->joins, nrels * sizeof(SetEntry));
	for (int rel = 0; rel < nrels; rel++)
	{
		SetEntry *entry = &search->scans[rel];
		GroupedTree scan = {.tree = search->joins.scans[rel].tree};

		/* Kept whatever it costs, since a probe may take its place. */
		*entry = (SetEntry){.shape = search->joins.scans[rel]};
		entry->trees[0] = keep_tree(search, &scan);
		for (int price = 1; price < NPRICES; price++)
			entry->trees[price] = entry->trees[0];
		profile_scan(&search->profiler, rel, &entry->profile);
		finish_set(search, entry);
		level.entries[rel] = entry;
	}
	return level;
}

static void
start_search(GroupedSearch *search, const GroupedRequest *request)
{
	const JoinGraph *graph = request->joins->graph;

	*search = (GroupedSearch){.request = request,
	                          .without_probes = *graph,
	                          .for_reduced_inputs = *request->joins->model,
	                          .result.cost = request->bound};
	memo_init(&search->joins, request->joins);
	legality_init(&search->joins);
	adjacency_init(&search->joins);
	profiler_init(&search->profiler, request);
	resize_buckets(search, FIRST_BUCKETS);

	/* The plain join's rows per probe are weighted by hot keys, which a grouping has once. */
	search->for_reduced_inputs.probe_rows = NULL;
	search->without_probes.rels = memo_allocate(&search->joins, graph->nrels * sizeof(GraphRel));
	for (int rel = 0; rel < graph->nrels; rel++)
	{
		search->without_probes.rels[rel] = graph->rels[rel];
		search->without_probes.rels[rel].nprobes = 0;
	}
}

GroupedResult
search_groupings(const GroupedRequest *request)
{
	GroupedSearch search;

	start_search(&search, request);

	Level *levels = memo_allocate(&search.joins, (search.joins.nrels + 1) * sizeof(Level));
	int beam = FIRST_BEAM;

	levels[1] = start_scans(&search);
	follow_plain_tree(&search, request->plain);
	while (!request->is_forced && has_steps_left(&search) && run_round(&search, levels, beam))
		beam *= BEAM_GROWTH;
	return search.result;
}
