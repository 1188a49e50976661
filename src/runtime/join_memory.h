/* Makes the executor's hash tables keep to the threshold of map joins. */
#ifndef CBO_RUNTIME_JOIN_MEMORY_H
#define CBO_RUNTIME_JOIN_MEMORY_H

#include "nodes/execnodes.h"

extern void join_memory_init(void);

/* The processes that each build a table of their own for this join; 1 for a shared table. */
extern int hash_table_copies(const HashJoinState *join);

/* The bytes that each copy may take before the join goes in batches. */
extern double hash_table_memory(const HashJoinState *join);

#endif
