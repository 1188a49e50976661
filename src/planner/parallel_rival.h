/* Looks for a tree that costs more work than the best one, and less time when workers share it. */
#ifndef CBO_PLANNER_PARALLEL_RIVAL_H
#define CBO_PLANNER_PARALLEL_RIVAL_H

#include "planner/join_paths.h"
#include "search/search.h"

/* "request" found "best", which is expected to take "time". Returns NULL if there is no rival. */
extern Proposal *propose_parallel_rival(JoinProblem *problem, const SearchRequest *request,
                                        const JoinTree *best, double time);

#endif
