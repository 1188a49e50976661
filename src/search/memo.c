/* The budget, and the best tree known for each set. */
#include "search/memo.h"

#include <math.h>
#include <string.h>

#include "search/directives.h"
#include "search/legality.h"

/* Often enough to answer a cancel at once, seldom enough to read a clock for free. */
#define POLL_TICKS ((int64_t) 4096 * TICKS_PER_STEP)

/* The server's own ceiling. It keeps products of row counts, and so costs, finite. */
#define MAX_ROWS 1e100

/* No search gets this far, and sums of ticks cannot overflow below it. */
#define MAX_STEPS (INT64_MAX / TICKS_PER_STEP / 4)

#define CHUNK_SIZE ((size_t) 7680) /* small enough for the server's allocator to recycle */
#define ALIGNMENT 8
#define FIRST_SLOTS 32

/* Below this price of a set, asking for its rows is as cheap as trying to avoid it. */
#define MIN_STEPS_WORTH_AVOIDING 4

#define LOOKUP_TICKS 3
#define CONSTRAINT_TICKS 6

void *
memo_allocate(Search *search, size_t size)
{
	const SearchRequest *request = search->request;

	size = (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
	if (size > CHUNK_SIZE / 4)
		return request->allocate(request->context, size);
	if (size > search->free_size || search->free_space == NULL)
	{
		search->free_space = request->allocate(request->context, CHUNK_SIZE);
		search->free_size = CHUNK_SIZE;
	}
	search->free_size -= size;
	return search->free_space + search->free_size;
}

static void
resize_table(Search *search, uint32_t nslots)
{
	MemoSlot *slots = memo_allocate(search, nslots * sizeof(MemoSlot));

	memset(slots, 0, nslots * sizeof(MemoSlot));
	for (uint32_t i = 0; i < search->nslots; i++)
	{
		uint32_t at = search->slots[i].hash & (nslots - 1);

		if (search->slots[i].entry == NULL)
			continue;
		while (slots[at].entry != NULL)
			at = (at + 1) & (nslots - 1);
		slots[at] = search->slots[i];
	}
	search->slots = slots;
	search->nslots = nslots;
}

void
memo_init(Search *search, const SearchRequest *request)
{
	*search = (Search){.request = request,
	                   .graph = request->graph,
	                   .nrels = request->graph->nrels,
	                   .left_deep = request->left_deep,
	                   .next_poll = POLL_TICKS};
	resize_table(search, FIRST_SLOTS);
	search->scans = memo_allocate(search, search->nrels * sizeof(MemoEntry));
	for (int rel = 0; rel < search->nrels; rel++)
	{
		search->scans[rel] = (MemoEntry){.size = 1};
		cost_scan(request->model, search->graph, rel, &search->scans[rel].tree);
		relset_add(&search->all, rel);
	}
}

void
memo_set_limit(Search *search, int64_t steps)
{
	/* Enough is held back to recost the best tree after the strategy halts. */
	int64_t most = search->request->max_steps - (search->nrels - 2);

	if (steps > most)
		steps = most;
	search->halted = search->stopped || steps < 0;
	search->tick_limit =
	    search->halted ? 0 : (steps < MAX_STEPS ? steps : MAX_STEPS) * TICKS_PER_STEP;
}

bool
memo_check_budget(Search *search, int64_t ticks)
{
	const SearchRequest *request = search->request;
	int64_t total = search->ticks + ticks;

	if (total <= search->tick_limit)
	{
		search->next_poll = total + POLL_TICKS;
		search->stopped = request->should_stop != NULL && request->should_stop(request->context);
		if (!search->stopped)
		{
			search->ticks = total;
			return true;
		}
	}
	search->halted = true;
	search->tick_limit = 0;
	return false;
}

/* The slot that holds a set, or the empty one where it belongs. */
static inline MemoSlot *
find_slot(const Search *search, RelSet set, uint32_t hash)
{
	for (uint32_t at = hash;; at++)
	{
		MemoSlot *slot = &search->slots[at & (search->nslots - 1)];

		if (slot->entry == NULL || (slot->hash == hash && relset_equal(slot->entry->tree.set, set)))
			return slot;
	}
}

MemoEntry *
memo_find(const Search *search, RelSet set)
{
	MemoEntry *entry = find_slot(search, set, relset_hash(set))->entry;

	return entry != NULL && entry->tree.cost < INFINITY ? entry : NULL;
}

static inline bool
is_unconstrained(const MemoEntry *a, const MemoEntry *b)
{
	return relset_is_empty(relset_union(relset_union(a->open_constraints, b->open_constraints),
	                                    relset_union(a->tree.lateral, b->tree.lateral)));
}

static inline bool
make_pair(Search *search, const MemoEntry *a, const MemoEntry *b, JoinPair *pair)
{
	if (search->left_deep && a->size > 1 && b->size > 1 && !legality_is_block(search, a) &&
	    !legality_is_block(search, b))
		return false;
	if (search->graph->directives != NULL &&
	    !directives_allow_pair(search->graph->directives, a->tree.set, b->tree.set))
		return false;
	if (is_unconstrained(a, b))
	{
		*pair = (JoinPair){.kind = JOIN_KIND_INNER, .left = &a->tree, .right = &b->tree};
		return true;
	}

	int checks = 1 + relset_count(relset_union(a->open_constraints, b->open_constraints));

	return memo_charge(search, (int64_t) checks * CONSTRAINT_TICKS) &&
	       legality_check(search, a, b, pair);
}

bool
memo_pair(Search *search, const MemoEntry *a, const MemoEntry *b, JoinPair *pair)
{
	return memo_charge(search, LOOKUP_TICKS) && make_pair(search, a, b, pair);
}

static bool
cost_pair(const Search *search, const JoinPair *pair, JoinTree *tree)
{
	return cost_join(search->request->model, search->graph, pair, tree);
}

/* A step, and more where the cost model has many conditions or probes to look through. */
static inline int64_t
costing_ticks(const Search *search, const JoinPair *pair)
{
	const JoinGraph *graph = search->graph;
	int looks = graph->nconditions;

	if (pair->left->rel >= 0)
		looks += graph->rels[pair->left->rel].nprobes;
	if (pair->right->rel >= 0)
		looks += graph->rels[pair->right->rel].nprobes;
	return TICKS_PER_STEP + looks;
}

/* An inner join costs no less than it would if it returned one row. */
static bool
is_hopeless(Search *search, const JoinPair *pair, JoinTree tree, double bound)
{
	if (bound == INFINITY || pair->kind != JOIN_KIND_INNER ||
	    search->request->steps_per_set < MIN_STEPS_WORTH_AVOIDING)
		return false;
	tree.cost = bound;
	return !memo_charge(search, costing_ticks(search, pair)) || !cost_pair(search, pair, &tree);
}

static MemoEntry *
add_entry(Search *search, const JoinPair *pair, RelSet set, uint32_t hash, double bound)
{
	const MemoEntry *a = memo_entry_of(pair->left);
	const MemoEntry *b = memo_entry_of(pair->right);
	JoinTree tree = {.set = set,
	                 .hash_neighbors = relset_union(a->tree.hash_neighbors, b->tree.hash_neighbors),
	                 .lateral = relset_minus(relset_union(a->tree.lateral, b->tree.lateral), set),
	                 .rows = 1,
	                 .width = a->tree.width + b->tree.width,
	                 .cost = INFINITY,
	                 .rel = -1};
	RelSet open = legality_still_open(search->graph,
	                                  relset_union(a->open_constraints, b->open_constraints), set);

	if ((relset_is_empty(open) && is_hopeless(search, pair, tree, bound)) ||
	    !memo_charge(search, memo_steps_per_set(search) * TICKS_PER_STEP))
		return NULL;

	double rows = search->request->rows(search->request->context, set);
	MemoEntry *entry = memo_allocate(search, sizeof(MemoEntry));

	entry->tree = tree;
	entry->tree.rows = rows < 1 ? 1 : rows < MAX_ROWS ? rows : MAX_ROWS;
	entry->adjacent = relset_union(a->adjacent, b->adjacent);
	entry->open_constraints = open;
	entry->size = a->size + b->size;
	if (++search->nsets > search->nslots / 2)
		resize_table(search, search->nslots * 4);
	*find_slot(search, set, hash) = (MemoSlot){hash, entry};
	return entry;
}

MemoEntry *
memo_join(Search *search, const MemoEntry *a, const MemoEntry *b, double bound)
{
	double sunk = memo_sunk_cost(a) + memo_sunk_cost(b);
	JoinPair pair;

	if (!memo_charge(search, LOOKUP_TICKS) || sunk >= bound || !make_pair(search, a, b, &pair))
		return NULL;

	RelSet set = relset_union(a->tree.set, b->tree.set);
	uint32_t hash = relset_hash(set);
	MemoEntry *entry = find_slot(search, set, hash)->entry;

	if (entry != NULL && sunk >= entry->tree.cost)
		return memo_charge(search, LOOKUP_TICKS) ? entry : NULL;
	if (!memo_charge(search, costing_ticks(search, &pair)))
		return NULL;
	if (entry == NULL && (entry = add_entry(search, &pair, set, hash, bound)) == NULL)
		return NULL;
	if (cost_pair(search, &pair, &entry->tree))
	{
		entry->pair = pair;
		entry->left_cost = pair.left->cost;
		entry->right_cost = pair.right->cost;
		if (entry->size == search->nrels)
			search->best = entry;
	}
	return entry->tree.cost < INFINITY ? entry : NULL;
}

void
memo_recost(Search *search, MemoEntry *entry)
{
	if (entry->size == 1)
		return;
	memo_recost(search, memo_entry_of(entry->pair.left));
	memo_recost(search, memo_entry_of(entry->pair.right));
	if (entry->pair.left->cost < entry->left_cost || entry->pair.right->cost < entry->right_cost)
	{
		search->ticks += TICKS_PER_STEP;
		cost_pair(search, &entry->pair, &entry->tree);
		entry->left_cost = entry->pair.left->cost;
		entry->right_cost = entry->pair.right->cost;
	}
}
