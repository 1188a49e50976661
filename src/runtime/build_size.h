/* Predicts the memory that a hash join's table will take. */
#ifndef CBO_RUNTIME_BUILD_SIZE_H
#define CBO_RUNTIME_BUILD_SIZE_H

#include "nodes/execnodes.h"

/* The planner's rows for the table, in all processes that share it. */
extern double hash_table_rows(const HashJoinState *join);

/* Of one copy that holds this many rows in one batch, as the executor counts them. */
extern double hash_table_bytes(const HashJoinState *join, double rows);

#endif
