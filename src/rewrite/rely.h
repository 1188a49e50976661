/* The foreign keys that their owners vouch for, and when a plan may build on one. */
#ifndef CBO_REWRITE_RELY_H
#define CBO_REWRITE_RELY_H

#include "nodes/parsenodes.h"
#include "nodes/plannodes.h"
#include "utils/rel.h"

extern void rely_init(void);

/* Does every row that the statement can see obey the key, in this execution and any later one? */
extern bool rely_allows(const Query *statement, const ForeignKeyCacheInfo *key);

/* To be called for each plan that builds on a key. The plan must depend on the result. */
extern PlanInvalItem *rely_plan_dependency(void);

#endif
