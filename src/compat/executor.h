/* Running a plan. Include compat.h, not this. */
#ifndef CBO_COMPAT_EXECUTOR_H
#define CBO_COMPAT_EXECUTOR_H

#include "executor/executor.h"
#include "executor/nodeHash.h"

/* An empty table, as the join makes it for itself. */
static inline HashJoinTable
compat_create_hash_table(HashJoinState *join)
{
	HashState *hash = (HashState *) innerPlanState(join);

#if PG_VERSION_NUM >= 180000
	return ExecHashTableCreate(hash);
#else
	return ExecHashTableCreate(hash, join->hj_HashOperators, join->hj_Collations,
	                           join->hj_NullOuterTupleSlot != NULL);
#endif
}

#if PG_VERSION_NUM >= 180000
#define COMPAT_RUN_ONCE_PARAMETER
#define COMPAT_RUN_ONCE true
#define compat_executor_run(run, query, direction, count, once) run(query, direction, count)
#else
#define COMPAT_RUN_ONCE_PARAMETER , bool execute_once
#define COMPAT_RUN_ONCE execute_once
#define compat_executor_run(run, query, direction, count, once) run(query, direction, count, once)
#endif

#if PG_VERSION_NUM >= 160000
#define COMPAT_HASH_BUILD_FINISHED PHJ_BUILD_RUN
#else
#define COMPAT_HASH_BUILD_FINISHED PHJ_BUILD_RUNNING
#endif

static inline void
compat_check_permissions(const PlannedStmt *plan)
{
#if PG_VERSION_NUM >= 160000
	ExecCheckPermissions(plan->rtable, plan->permInfos, true);
#else
	ExecCheckRTPerms(plan->rtable, true);
#endif
}

static inline void
compat_run_to_end(QueryDesc *query)
{
#if PG_VERSION_NUM >= 180000
	ExecutorRun(query, ForwardScanDirection, 0);
#else
	ExecutorRun(query, ForwardScanDirection, 0, true);
#endif
}

#endif
