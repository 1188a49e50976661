/* The join search: a graph and its row counts in, the cheapest tree out. */
#ifndef CBO_SEARCH_SEARCH_H
#define CBO_SEARCH_SEARCH_H

#include <stddef.h>

#include "search/cost.h"

/* A step of the budget is the work of costing one pair of inputs: about this long. */
#define SEARCH_STEP_NANOSECONDS 100

typedef enum SearchStrategy
{
	SEARCH_EXACT,
	SEARCH_LINEARIZED,
	SEARCH_GREEDY
} SearchStrategy;

typedef struct SearchRequest
{
	const JoinGraph *graph;
	const CostModel *model;
	bool left_deep;
	int exhaustive_limit; /* the most relations for the exact search */
	int64_t max_steps;    /* never exceeded: the search fails instead */
	int64_t wanted_steps; /* the best strategy that fits this; greedy may go on to max_steps */
	int steps_per_set;    /* what one call of rows() counts for */

	void *context;
	double (*rows)(void *context, RelSet set); /* called once for each set; at least 1 */

	/* Memory is never freed one piece at a time. Any callback may leave by longjmp. */
	void *(*allocate)(void *context, size_t size);
	bool (*should_stop)(void *context); /* polled every few thousand steps */
} SearchRequest;

typedef enum SearchOutcome
{
	SEARCH_FOUND,
	SEARCH_OVER_BUDGET,
	SEARCH_NO_LEGAL_TREE
} SearchOutcome;

typedef struct SearchResult
{
	SearchOutcome outcome;
	SearchStrategy strategy;
	const JoinTree *tree;
	int64_t steps;
	int64_t sets;
} SearchResult;

extern SearchResult search_join_order(const SearchRequest *request);

#endif
