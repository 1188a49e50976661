/* Locks that are taken without waiting, and given back unless they turn out to be needed. */
#ifndef CBO_MATVIEW_LOCKS_H
#define CBO_MATVIEW_LOCKS_H

#include "access/relation.h"
#include "storage/lmgr.h"
#include "utils/resowner.h"

/* Gathers the locks that are taken from now on. An error ends the scope by itself. */
static inline ResourceOwner
lock_scope_begin(void)
{
	CurrentResourceOwner = ResourceOwnerCreate(CurrentResourceOwner, "pg_cbo views");
	return CurrentResourceOwner;
}

static inline void
lock_scope_end(ResourceOwner scope, bool keeps_locks)
{
	CurrentResourceOwner = ResourceOwnerGetParent(scope);
	ResourceOwnerRelease(scope, RESOURCE_RELEASE_BEFORE_LOCKS, true, false);
	ResourceOwnerRelease(scope, RESOURCE_RELEASE_LOCKS, keeps_locks, false);
	ResourceOwnerRelease(scope, RESOURCE_RELEASE_AFTER_LOCKS, true, false);
	ResourceOwnerDelete(scope);
}

/* NULL if the relation is gone, or if opening it would mean waiting. */
static inline Relation
open_without_waiting(Oid relid)
{
	return ConditionalLockRelationOid(relid, AccessShareLock) ? try_relation_open(relid, NoLock)
	                                                          : NULL;
}

#endif
