/* Turns PostgreSQL's relations, clauses and outer joins into a join problem. */
#ifndef CBO_PLANNER_PROBLEM_BUILDER_H
#define CBO_PLANNER_PROBLEM_BUILDER_H

#include "estimate/problem.h"

/* The relations get estimates by formula. The graph's costs and probes are left unset. */
extern JoinProblem *problem_build(PlannerInfo *root, List *inputs);

#endif
