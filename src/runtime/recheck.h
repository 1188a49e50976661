/* Keeps PostgreSQL 18 from losing rows when it rechecks a concurrently updated one. */
#ifndef CBO_RUNTIME_RECHECK_H
#define CBO_RUNTIME_RECHECK_H

#include "nodes/execnodes.h"

/* Call it once the plan's own nodes have started. */
extern void recheck_without_pruning(EState *estate);

#endif
