/* Filters on a join key itself. One that holds on both sides of a join must count only once. */
#ifndef CBO_ESTIMATE_KEY_FILTERS_H
#define CBO_ESTIMATE_KEY_FILTERS_H

#include "estimate/problem.h"

/* The share of rows that pass the filters on this column alone, here and inside subqueries. */
extern double column_filter_share(PlannerInfo *root, Node *column);

/* The share of a CTE's rows that it has kept already by filters on the columns of the clauses. */
extern double cte_filter_share(PlannerInfo *root, RelOptInfo *rel, List *restrictions);

/* What all the relation's filters leave of "ndv" values, for a key that has a filter of its own. */
extern double filtered_key_ndv(const JoinProblem *problem, const JoinKey *key, double ndv);

/* The share of the key's domain that is left where it and a key of "holders" are both filtered. */
extern double shared_domain_share(const JoinProblem *problem, const JoinKey *key, RelSet holders);

#endif
