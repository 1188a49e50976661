/* Paths and relations of the planner. Include compat.h, not this. */
#ifndef CBO_COMPAT_PLANNER_H
#define CBO_COMPAT_PLANNER_H

#include "access/genam.h"
#include "nodes/pathnodes.h"
#include "nodes/plannodes.h"
#include "optimizer/cost.h"

#define COMPAT_HAS_RIGHT_ANTI_JOIN (PG_VERSION_NUM >= 160000)
#define COMPAT_HAS_RIGHT_SEMI_JOIN (PG_VERSION_NUM >= 180000)

static inline IndexScanDesc
compat_index_beginscan(Relation table, Relation index, Snapshot snapshot, int nkeys)
{
#if PG_VERSION_NUM >= 180000
	return index_beginscan(table, index, snapshot, NULL, nkeys, 0);
#else
	return index_beginscan(table, index, snapshot, nkeys, 0);
#endif
}

/* Does the path use something that an enable_* setting has switched off? */
static inline bool
compat_path_is_disabled(const Path *path)
{
#if PG_VERSION_NUM >= 180000
	return path->disabled_nodes > 0;
#else
	return path->startup_cost >= disable_cost;
#endif
}

static inline bool
compat_pathkey_descends(const PathKey *pathkey)
{
#if PG_VERSION_NUM >= 180000
	return pathkey->pk_cmptype == COMPARE_GT;
#else
	return pathkey->pk_strategy == BTGreaterStrategyNumber;
#endif
}

/* From 16 on, an outer join's clause has a variant for each order that the joins may take. */
static inline bool
compat_clause_is_variant(const RestrictInfo *clause)
{
#if PG_VERSION_NUM >= 160000
	return clause->is_clone;
#else
	return false;
#endif
}

/* Is it the join of all the relations of its query level? */
static inline bool
compat_rel_is_topmost(PlannerInfo *root, const RelOptInfo *rel)
{
#if PG_VERSION_NUM >= 160000
	return bms_equal(rel->relids, root->all_query_rels);
#else
	return bms_equal(rel->relids, root->all_baserels);
#endif
}

static inline void
compat_set_foreign_relids(ForeignScan *scan, Bitmapset *relids)
{
	scan->fs_relids = relids;
#if PG_VERSION_NUM >= 160000
	scan->fs_base_relids = relids;
#endif
}

#endif
