/* The plan node that notes the keys of a hash join's build side, for foreign scans to send. */
#ifndef CBO_SHARDS_KEY_COLLECTOR_H
#define CBO_SHARDS_KEY_COLLECTOR_H

#include "nodes/plannodes.h"

/* A node that passes on the rows of a finished plan. */
extern CustomScan *key_collector_create(Plan *input, int plan_node_id);

/*
 * The parameter is NULL until the input has ended. Then it is the array of the distinct values of
 * "key", an expression on the input, unless there are more than cbo.shard_keys.
 */
extern void key_collector_add(CustomScan *collector, Expr *key, Oid probe_type, Oid build_type,
                              int parameter);

extern bool is_key_collector(const Plan *plan);

#endif
