/* Has PostgreSQL build the paths of the trees that the search chose. */
#ifndef CBO_PLANNER_JOIN_PATHS_H
#define CBO_PLANNER_JOIN_PATHS_H

#include "estimate/join_rows.h"
#include "planner/join_method.h"

typedef struct Proposal
{
	const JoinTree *tree;
	const JoinTree *sorted; /* a subtree whose result is to be sorted, or NULL */
	List *pathkeys;         /* by these */
} Proposal;

/*
 * Returns the join of all the problem's relations, or NULL, with nothing left behind, if PostgreSQL
 * refuses the first proposal's tree. Its costs choose among the proposals.
 */
extern RelOptInfo *build_join_paths(JoinProblem *problem, JoinEstimator *estimator,
                                    List *proposals);

/* Has PostgreSQL check a join and make its relation. The order receives the calls to repeat. */
extern RelOptInfo *make_join_without_paths(PlannerInfo *root, RelOptInfo *outer, RelOptInfo *inner,
                                           bool is_full, JoinOrder *order);

/* To be called from set_join_pathlist_hook. "capture" may be NULL. */
struct JoinCapture;
extern void capture_join(struct JoinCapture *capture, RelOptInfo *join, RelOptInfo *outer,
                         RelOptInfo *inner, JoinType type, const JoinPathExtraData *extra);

#endif
