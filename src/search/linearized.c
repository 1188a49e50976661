/*
 * Linearized dynamic programming, after Neumann and Radke: the cheapest tree whose every subtree is
 * an interval of a given order. All orders share the memo, so their best parts combine.
 */
#include "search/ordering.h"
#include "search/strategies.h"

#define MAX_ORDERS 12

/* Each round allows subtrees off the spine to be this many times longer. */
#define WINDOW_GROWTH 4

/* A shuffle turns one join in this many around, so most of the best tree's order is kept. */
#define JOINS_PER_FLIP 4

#define INTERVAL_TICKS 3

typedef struct Order
{
	double work;
	int *rels;
} Order;

static inline MemoEntry **
tree_of(const Search *search, int first, int last)
{
	return &search->intervals[first * search->nrels + last];
}

/* Tries to split an interval at each start of a shorter one that has a tree and the same end. */
static void
join_interval(Search *search, int first, int last, const int *starts, int nstarts)
{
	for (int i = 0; i < nstarts; i++)
	{
		const MemoEntry *left = *tree_of(search, first, starts[i] - 1);
		const MemoEntry *right = *tree_of(search, starts[i], last);

		if (left != NULL && relset_overlaps(left->adjacent, right->tree.set))
			memo_join(search, left, right, search->best->tree.cost);
	}
}

/* Considers the prefixes of an order, and its other intervals of up to "window" relations. */
static void
search_order(Search *search, const int *order, int window)
{
	RelSet prefix = RELSET_EMPTY;
	int starts[RELSET_CAPACITY];

	if (search->intervals == NULL)
		search->intervals =
		    memo_allocate(search, sizeof(MemoEntry *) * search->nrels * search->nrels);
	for (int last = 0; last < search->nrels; last++)
	{
		RelSet set = relset_of(order[last]);
		int nstarts = 0;

		relset_add(&prefix, order[last]);
		*tree_of(search, last, last) = &search->scans[order[last]];
		starts[nstarts++] = last;
		for (int first = last - 1; first >= 0; first--)
		{
			if (last - first >= window)
				first = 0;
			if (!memo_charge(search, INTERVAL_TICKS + nstarts))
				return;
			set = first == 0 ? prefix : relset_union(set, relset_of(order[first]));
			join_interval(search, first, last, starts, nstarts);

			MemoEntry *tree = memo_find(search, set);

			if (tree != NULL && memo_sunk_cost(tree) >= search->best->tree.cost)
				tree = NULL;
			*tree_of(search, first, last) = tree;
			if (tree != NULL)
				starts[nstarts++] = first;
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
	bool finished_one = false;

	if (memo_steps_left(search) < nrels * memo_steps_per_set(search))
		return false;

	int norders = choose_orders(search, orders);

	for (int window = first_window(search);; window *= WINDOW_GROWTH)
	{
		for (int i = 0; i < norders && !search->halted; i++)
		{
			search_order(search, orders[i].rels, window);
			finished_one |= !search->halted;
		}
		if (window >= nrels || search->left_deep || search->halted)
			return finished_one;
	}
}

/* Appends a tree's relations, mostly the larger input's first. Returns the end of the order. */
static int *
list_relations(const MemoEntry *tree, int *order, uint32_t salt)
{
	if (tree->size == 1)
	{
		*order = tree->tree.rel;
		return order + 1;
	}

	const MemoEntry *left = memo_entry_of(tree->pair.left);
	const MemoEntry *right = memo_entry_of(tree->pair.right);
	RelSet salted = {{relset_hash(tree->tree.set), salt}};
	bool left_first = (left->size >= right->size) != (relset_hash(salted) % JOINS_PER_FLIP == 0);

	order = list_relations(left_first ? left : right, order, salt);
	return list_relations(left_first ? right : left, order, salt);
}

void
linearized_shuffle(Search *search)
{
	int order[RELSET_CAPACITY] = {0};

	if (!memo_charge(search, (int64_t) search->nrels * INTERVAL_TICKS))
		return;
	list_relations(search->best, order, (uint32_t) search->ticks);
	search_order(search, order, search->nrels);
}
