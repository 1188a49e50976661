/* Adds the paths of one join by the algorithm that the search chose, priced with pg_cbo's rows. */
#ifndef CBO_PLANNER_JOIN_METHOD_H
#define CBO_PLANNER_JOIN_METHOD_H

#include "estimate/join_rows.h"
#include "search/cost.h"

/* The arguments of one call of add_paths_to_joinrel(). */
typedef struct JoinCall
{
	RelOptInfo *result;
	RelOptInfo *outer;
	RelOptInfo *inner;
	JoinType type;
	SpecialJoinInfo join;
	List *clauses;
} JoinCall;

typedef struct JoinOrder
{
	RelSet outer;
	RelSet inner;
	const JoinTree *choice; /* NULL leaves the direction and the algorithm to PostgreSQL */
	RelOptInfo *outer_rel;
	RelOptInfo *inner_rel;
	List *calls; /* those that PostgreSQL would make */
	bool by_bucket;
	List *partition_calls; /* and those for the joins of the partitions */
} JoinOrder;

extern void add_join_order_paths(const JoinProblem *problem, JoinEstimator *estimator,
                                 RelOptInfo *join, const JoinOrder *order);

/* Repeats a call with the algorithms that are allowed now, and then allows them all again. */
extern void add_call_paths(PlannerInfo *root, JoinCall *call);

/* Has it a path that needs no parameters, and nothing that is switched off? */
extern bool has_allowed_path(const RelOptInfo *rel);

/* Sets the server's enable_* switches. It never turns on what the user turned off. */
extern void allow_join_methods(bool hash, bool merge, bool loop, bool material);

#endif
