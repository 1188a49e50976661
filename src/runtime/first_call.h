/* Runs a function just before a plan node is first asked for a row, at no cost to later rows. */
#ifndef CBO_RUNTIME_FIRST_CALL_H
#define CBO_RUNTIME_FIRST_CALL_H

#include "nodes/execnodes.h"

typedef struct FirstCall FirstCall;

/* At most once for each node. It lasts as long as the node's executor state. */
extern FirstCall *before_first_call(PlanState *node, void (*action)(void *context), void *context);

/* Has the action run again before the node's next call. */
extern void first_call_rearm(FirstCall *call);

#endif
