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
