/* Tells the search, and then PostgreSQL's paths, what runtime filters will spare. */
#ifndef CBO_PLANNER_FILTER_COST_H
#define CBO_PLANNER_FILTER_COST_H

#include "estimate/problem.h"
#include "search/cost.h"

/* The graph must have its scans' costs. */
extern void describe_filtering(JoinProblem *problem);

/* Lowers the costs of a chosen join's hash paths, which must not be in a relation's list yet. */
extern void credit_runtime_filters(List *paths, const JoinTree *choice);

#endif
