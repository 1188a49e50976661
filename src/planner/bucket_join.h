/* Joins of tables that are partitioned alike, partition by partition: Hive's bucket joins. */
#ifndef CBO_PLANNER_BUCKET_JOIN_H
#define CBO_PLANNER_BUCKET_JOIN_H

#include "planner/join_method.h"

/* Tells the search which relations are joined on partition keys of one scheme. */
extern void describe_buckets(JoinProblem *problem);

/* Should PostgreSQL get the paths of a bucket join of this set, whatever the search chose? */
extern bool bucket_join_is_offered(const JoinProblem *problem, RelSet set);

/*
 * Adds paths that append the joins of the partitions, which make_join_rel() has made. Returns
 * whether it could. The join's rows are set.
 */
extern bool add_bucket_join_paths(const JoinProblem *problem, RelOptInfo *join,
                                  const JoinOrder *order);

/* The bytes of rows in all partitions, over those in the largest. 0 unless it is partitioned. */
extern double effective_buckets(RelOptInfo *rel);

extern bool has_foreign_partition(const RelOptInfo *rel);

#endif
