/* Decides which plans get runtime filters, pruning and the memory of map joins. */
#ifndef CBO_RUNTIME_SCOPE_H
#define CBO_RUNTIME_SCOPE_H

#include "nodes/plannodes.h"

/* Leaves the plan, its copies and its workers' parts to PostgreSQL's executor as it is. */
extern void runtime_exempt_plan(PlannedStmt *plan);

extern bool runtime_governs_plan(const PlannedStmt *plan);

#endif
