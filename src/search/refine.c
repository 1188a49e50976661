/*
 * Improves the best tree piece by piece: the top few joins under each of its nodes are taken apart,
 * and their inputs joined again by the exact search.
 */
#include "search/strategies.h"

/* A pass that gains less than this is not worth repeating. */
#define WORTHWHILE_GAIN 0.99

/* Cuts a tree into at most "most" subtrees, always splitting the costliest. Returns how many. */
static int
cut_tree(MemoEntry *tree, MemoEntry **inputs, int most)
{
	int count = 1;

	inputs[0] = tree;
	while (count < most)
	{
		int costliest = -1;

		for (int i = 0; i < count; i++)
			if (inputs[i]->size > 1 &&
			    (costliest < 0 || inputs[i]->tree.cost > inputs[costliest]->tree.cost))
				costliest = i;
		if (costliest < 0)
			break;
		inputs[count++] = memo_entry_of(inputs[costliest]->pair.right);
		inputs[costliest] = memo_entry_of(inputs[costliest]->pair.left);
	}
	return count;
}

/* The recursion is no deeper than the tree. */
static void
refine_subtree(Search *search, MemoEntry *tree, int max_inputs)
{
	MemoEntry *inputs[EXACT_MAX_INPUTS];

	if (tree->size < 3 || search->halted)
		return;
	if (tree->size > max_inputs)
	{
		refine_subtree(search, memo_entry_of(tree->pair.left), max_inputs);
		refine_subtree(search, memo_entry_of(tree->pair.right), max_inputs);
	}
	exact_rejoin(search, inputs, cut_tree(tree, inputs, max_inputs), tree);
}

void
refine_best_tree(Search *search, int max_inputs)
{
	while (!search->halted)
	{
		double before = search->best->tree.cost;

		refine_subtree(search, search->best, max_inputs);
		memo_recost(search, search->best);
		if (search->best->tree.cost >= before * WORTHWHILE_GAIN)
			break;
	}
}
