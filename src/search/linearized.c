/*
 * Linearized dynamic programming, after Neumann and Radke: the cheapest tree whose every subtree is
 * an interval of a given order. All orders share the memo, so their best parts combine.
 */
#include "search/ordering.h"
#include "search/strategies.h"

#define MAX_ORDERS 8

/* Each round allows subtrees off the spine to be this many times longer. */
#define WINDOW_GROWTH 4

typedef struct Order
{
	double work;
	int *rels;
} Order;

typedef struct Intervals
{
	Search *search;
	MemoEntry **trees; /* of the interval from i to j, at i * nrels + j; NULL if it has none */
	int *starts;       /* of the intervals that have a tree and end at the present position */
} Intervals;

static inline MemoEntry **
tree_of(const Intervals *intervals, int first, int last)
{
	return &intervals->trees[first * intervals->search->nrels + last];
}

static void
join_interval(Intervals *intervals, int first, int last, int nstarts)
{
	Search *search = intervals->search;

	for (int i = 0; i < nstarts; i++)
	{
		const MemoEntry *left = *tree_of(intervals, first, intervals->starts[i] - 1);
		const MemoEntry *right = *tree_of(intervals, intervals->starts[i], last);

		if (left != NULL && relset_overlaps(left->adjacent, right->tree.set))
			memo_join(search, left, right, search->best->tree.cost);
	}
}

/* Considers the prefixes of an order, and its other intervals of up to "window" relations. */
static void
search_order(Intervals *intervals, const int *order, int window)
{
	Search *search = intervals->search;
	RelSet prefix = RELSET_EMPTY;

	for (int last = 0; last < search->nrels; last++)
	{
		RelSet set = relset_of(order[last]);
		int nstarts = 1;

		relset_add(&prefix, order[last]);
		*tree_of(intervals, last, last) = &search->scans[order[last]];
		intervals->starts[0] = last;
		for (int first = last - 1; first >= 0; first--)
		{
			if (last - first >= window)
				first = 0;
			if (!memo_charge(search, 3 + nstarts / 2))
				return;
			set = first == 0 ? prefix : relset_union(set, relset_of(order[first]));
			join_interval(intervals, first, last, nstarts);

			MemoEntry *tree = memo_find(search, set);

			if (tree != NULL && memo_sunk_cost(tree) >= search->best->tree.cost)
				tree = NULL;
			*tree_of(intervals, first, last) = tree;
			if (tree != NULL)
				intervals->starts[nstarts++] = first;
		}
	}
}

/* Keeps the orders with the least work, sorted. The one past the end is a spare. */
static int
keep_if_promising(Order *orders, int count)
{
	for (int at = count; at > 0 && orders[at].work < orders[at - 1].work; at--)
	{
		Order later = orders[at - 1];

		orders[at - 1] = orders[at];
		orders[at] = later;
	}
	return count < MAX_ORDERS ? count + 1 : count;
}

static int
smallest_of(const Search *search, RelSet rels)
{
	int smallest = relset_next(rels, -1);

	relset_foreach (rel, rels)
		if (search->scans[rel].tree.rows < search->scans[smallest].tree.rows)
			smallest = rel;
	return smallest;
}

/* Tries roots from the smallest up, for a quarter of the budget. Returns how many orders it kept.
 */
static int
choose_orders(Search *search, Order *orders)
{
	int64_t reserve = memo_steps_left(search) / 4 * 3;
	Ordering *ordering = ordering_create(search);
	RelSet roots = search->all;
	int count = 0;

	if (ordering == NULL)
		return 0;
	for (int i = 0; i <= MAX_ORDERS; i++)
		orders[i].rels = memo_allocate(search, search->nrels * sizeof(int));
	do
	{
		int root = smallest_of(search, roots);

		orders[count].work = ordering_from_root(ordering, root, orders[count].rels);
		count = keep_if_promising(orders, count);
		roots = relset_minus(roots, relset_of(root));
	} while (!relset_is_empty(roots) && memo_steps_left(search) > reserve);
	return count;
}

static int
first_window(const Search *search)
{
	int window = 1;

	for (int i = 0; i < search->nblocks; i++)
		if (relset_count(search->blocks[i]) > window)
			window = relset_count(search->blocks[i]);
	return window;
}

bool
linearized_search(Search *search)
{
	int nrels = search->nrels;
	Order orders[MAX_ORDERS + 1];
	Intervals intervals = {.search = search};
	bool finished_one = false;

	if (memo_steps_left(search) < nrels * memo_steps_per_set(search))
		return false;

	int norders = choose_orders(search, orders);

	intervals.trees = memo_allocate(search, sizeof(MemoEntry *) * nrels * nrels);
	intervals.starts = memo_allocate(search, sizeof(int) * nrels);
	for (int window = first_window(search);; window *= WINDOW_GROWTH)
	{
		for (int i = 0; i < norders && !search->halted; i++)
		{
			search_order(&intervals, orders[i].rels, window);
			finished_one |= !search->halted;
		}
		if (window >= nrels || search->left_deep || search->halted)
			return finished_one;
	}
}
