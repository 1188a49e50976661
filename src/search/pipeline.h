/* Completes a join tree with nested loops only, so that it streams and keeps its first input's
 * order. */
#ifndef CBO_SEARCH_PIPELINE_H
#define CBO_SEARCH_PIPELINE_H

#include "search/search.h"

/*
 * Joins all other relations to "first", greedily. Right sides of several relations are taken from
 * the tree "whole". Returns NULL if no such tree is found that costs less than max_cost.
 */
extern const JoinTree *pipeline_complete(const SearchRequest *request, const JoinTree *first,
                                         const JoinTree *whole, double max_cost);

/* How much of a pipeline's result is read. */
typedef struct Demand
{
	double wanted_share;
	double group_share; /* of one group of equal leading keys, if it must be read to its end */
	RelSet sort_keys;   /* once these are joined a top-N filter drops rows; empty if none does */
	double caution;     /* a factor on every share */
} Demand;

/* What the pipeline costs until the demand is met. "startup" is a part of the first input's cost.
 */
extern double pipeline_expected_cost(const JoinTree *tree, const JoinTree *first, double startup,
                                     const Demand *demand);

/* What any tree spends before its first row, on the inputs that it stores or sorts. */
extern double tree_startup_cost(const JoinTree *tree);

/* What a pipeline spends on its first input, and on rows that a later join drops. */
extern double pipeline_wasted_cost(const JoinGraph *graph, const JoinTree *tree,
                                   const JoinTree *first);

/*
 * The tree without the one relation, not in "needed", whose absence lowers its rows the most.
 * Returns NULL if none can go, or none lowers them.
 */
extern const JoinTree *pipeline_shed(const SearchRequest *request, const JoinTree *tree,
                                     RelSet needed);

#endif
