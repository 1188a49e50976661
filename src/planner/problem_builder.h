/* Turns PostgreSQL's relations, clauses and outer joins into a join problem. */
#ifndef CBO_PLANNER_PROBLEM_BUILDER_H
#define CBO_PLANNER_PROBLEM_BUILDER_H

#include "estimate/problem.h"

/* The relations get estimates by formula. The graph's costs and probes are left unset. */
extern JoinProblem *problem_build(PlannerInfo *root, List *inputs);

/* The problem's relations among the relids. Sets *is_partial if some base relation is not one. */
extern RelSet problem_rels_of(const JoinProblem *problem, Relids relids, bool *is_partial);

#endif
