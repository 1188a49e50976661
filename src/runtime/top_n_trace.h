/* Finds the nodes below a sort whose rows have its first keys. */
#ifndef CBO_RUNTIME_TOP_N_TRACE_H
#define CBO_RUNTIME_TOP_N_TRACE_H

#include "nodes/execnodes.h"

/* A sort's further keys take no part in its filter. */
#define MAX_TOP_N_KEYS 16

typedef struct KeyedNode
{
	PlanState *node;
	int nkeys;
	AttrNumber columns[MAX_TOP_N_KEYS];
} KeyedNode;

/* The leading keys that an Incremental Sort's input is already in the order of; 0 for a Sort. */
extern int top_n_presorted_keys(const PlanState *sort);

/* KeyedNodes, from the sort's input downwards. None has more keys than the one above it. */
extern List *top_n_trace_keys(const PlanState *sort);

#endif
