/* What is known about the values of a join key. */
#ifndef CBO_ESTIMATE_KEY_STATS_H
#define CBO_ESTIMATE_KEY_STATS_H

#include "estimate/problem.h"

/* Above this share of its rows, a column's distinct count is taken to grow with the table. */
#define GROWING_NDV_SHARE 0.1

/* Subqueries within subqueries through which a key is traced to its table. */
#define MAX_TRACE_DEPTH 8

/* The planner's state for the CTE that the entry reads, or NULL. */
extern PlannerInfo *cte_root(PlannerInfo *root, RangeTblEntry *rte);

/* If the expression is a column apart from relabeling, sets "column" and returns its relation. */
extern RelOptInfo *rel_of_column(PlannerInfo *root, Node *expr, Var **column);

/* Fills in every key from statistics. The relations must have their first estimates. */
extern void keys_describe(JoinProblem *problem);

/* Takes, for keys without current statistics, what blocks sampled since have shown. */
extern void keys_learn_from_samples(JoinProblem *problem);

#endif
