/* The strategies. Each improves the memo until it is done or the budget halts it. */
#ifndef CBO_SEARCH_STRATEGIES_H
#define CBO_SEARCH_STRATEGIES_H

#include "search/memo.h"

/* The exact search keeps a set of its inputs in one word. */
#define EXACT_MAX_INPUTS 64

typedef struct ExactWork
{
	int64_t sets;
	int64_t pairs;
} ExactWork;

/* Finds a first complete tree, if there is one. It tries to take no more than "steps". */
extern void greedy_search(Search *search, int64_t steps);

/* Counts what exact_search() would visit if nothing were pruned. False if that passes "most". */
extern bool exact_count(Search *search, ExactWork most, ExactWork *work);

/* Finds the cheapest tree. False if it was halted. */
extern bool exact_search(Search *search);

/* Finds the cheapest way to join the inputs, which make up "target". */
extern void exact_rejoin(Search *search, MemoEntry *const *inputs, int ninputs,
                         const MemoEntry *target);

/* Tries the trees over promising orders of the relations. False if it finished none of them. */
extern bool linearized_search(Search *search);

/* Tries the trees over one order, different each time, that the best tree also fits. */
extern void linearized_shuffle(Search *search);

/* Rejoins parts of the best tree, of up to "max_inputs" inputs, until none improves. */
extern void refine_best_tree(Search *search, int max_inputs);

#endif
