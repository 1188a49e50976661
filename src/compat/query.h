/* Query trees. Include compat.h, not this. */
#ifndef CBO_COMPAT_QUERY_H
#define CBO_COMPAT_QUERY_H

#include "nodes/makefuncs.h"
#include "nodes/pathnodes.h"
#include "nodes/plannodes.h"
#include "optimizer/optimizer.h"
#include "parser/parse_relation.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"
#if PG_VERSION_NUM >= 160000
#include "nodes/queryjumble.h"
#else
#include "utils/queryjumble.h"
#endif

#if PG_VERSION_NUM >= 160000
typedef RTEPermissionInfo CompatPermissionCheck;
#else
typedef RangeTblEntry CompatPermissionCheck;
#endif

static inline List *
compat_permission_checks(const PlannedStmt *plan)
{
#if PG_VERSION_NUM >= 160000
	return plan->permInfos;
#else
	return plan->rtable;
#endif
}

/* Before 18, what an enable_* setting has switched off shows in the cost instead. */
static inline int
compat_disabled_nodes(const Plan *plan)
{
#if PG_VERSION_NUM >= 180000
	return plan->disabled_nodes;
#else
	return 0;
#endif
}

/* For a query whose range table has entries of another's. */
static inline void
compat_share_permission_checks(Query *query, const Query *source)
{
#if PG_VERSION_NUM >= 160000
	query->rteperminfos = source->rteperminfos;
#endif
}

/* From 16 on, a column names the outer joins that can make it NULL. */
static inline void
compat_mark_nullable(Var *column, int join_relid)
{
#if PG_VERSION_NUM >= 160000
	column->varnullingrels = bms_add_member(column->varnullingrels, join_relid);
#endif
}

/* From 18 on, a grouped query reads its grouping expressions through a range table entry. */
static inline bool
compat_is_group_entry(const RangeTblEntry *rte)
{
#if PG_VERSION_NUM >= 180000
	return rte->rtekind == RTE_GROUP;
#else
	return false;
#endif
}

static inline List *
compat_group_expressions(const Query *query)
{
#if PG_VERSION_NUM >= 180000
	foreach_node(RangeTblEntry, rte, query->rtable)
	{
		if (rte->rtekind == RTE_GROUP)
			return rte->groupexprs;
	}
#endif
	return NIL;
}

static inline Node *
compat_expand_group_columns(const Query *query, Node *expression)
{
#if PG_VERSION_NUM >= 180000
	if (query->hasGroupRTE)
		return flatten_group_exprs(NULL, (Query *) query, expression);
#endif
	return expression;
}

static inline bool
compat_is_virtual_column(Oid relid, AttrNumber attnum)
{
#if PG_VERSION_NUM >= 180000
	return get_attgenerated(relid, attnum) == ATTRIBUTE_GENERATED_VIRTUAL;
#else
	return false;
#endif
}

/* From 18 on, a NOT NULL constraint can be NOT VALID. */
static inline bool
compat_column_is_validly_not_null(TupleDesc columns, AttrNumber attnum)
{
#if PG_VERSION_NUM >= 180000
	return TupleDescCompactAttr(columns, attnum - 1)->attnullability == ATTNULLABLE_VALID;
#else
	return TupleDescAttr(columns, attnum - 1)->attnotnull;
#endif
}

/* From 16 on, relids also name outer joins. 0 if the join has no such name. */
static inline int
compat_outer_join_relid(const SpecialJoinInfo *join)
{
#if PG_VERSION_NUM >= 160000
	return (int) join->ojrelid;
#else
	return 0;
#endif
}

/* GROUP BY, without the keys that the planner has found redundant. */
static inline List *
compat_group_clause(const PlannerInfo *root)
{
#if PG_VERSION_NUM >= 160000
	return root->processed_groupClause;
#else
	return root->parse->groupClause;
#endif
}

static inline Node *
compat_expand_join_columns(Query *query, Node *expression)
{
#if PG_VERSION_NUM >= 160000
	return flatten_join_alias_vars(NULL, query, expression);
#else
	return flatten_join_alias_vars(query, expression);
#endif
}

static inline void
compat_set_group_expressions(Query *query, List *expressions)
{
#if PG_VERSION_NUM >= 180000
	foreach_node(RangeTblEntry, rte, query->rtable)
	{
		if (rte->rtekind == RTE_GROUP)
			rte->groupexprs = expressions;
	}
#endif
}

/* Leaves the query as an older server would have it. Not for grouping sets. */
static inline void
compat_drop_group_entry(Query *query)
{
#if PG_VERSION_NUM >= 180000
	query->targetList = (List *) compat_expand_group_columns(query, (Node *) query->targetList);
	query->havingQual = compat_expand_group_columns(query, query->havingQual);
	query->hasGroupRTE = false;
	foreach_node(RangeTblEntry, rte, query->rtable)
	{
		if (rte->rtekind == RTE_GROUP)
			*rte = (RangeTblEntry){
			    .type = T_RangeTblEntry, .rtekind = RTE_RESULT, .eref = makeAlias("*RESULT*", NIL)};
	}
#endif
}

/* Changes the other query's entries. */
static inline void
compat_append_range_table(Query *query, Query *other)
{
#if PG_VERSION_NUM >= 160000
	CombineRangeTables(&query->rtable, &query->rteperminfos, other->rtable, other->rteperminfos);
#else
	query->rtable = list_concat(query->rtable, other->rtable);
#endif
}

/* For an entry that has its relation, the kind of that, and its names. */
static inline void
compat_add_table_to_read(Query *query, RangeTblEntry *rte)
{
	rte->rtekind = RTE_RELATION;
	rte->rellockmode = AccessShareLock;
	rte->inFromCl = true;
	query->rtable = lappend(query->rtable, rte);
#if PG_VERSION_NUM >= 160000
	addRTEPermissionInfo(&query->rteperminfos, rte)->requiredPerms = ACL_SELECT;
#else
	rte->requiredPerms = ACL_SELECT;
#endif
}

static inline JumbleState *
compat_jumble_query(Query *query, const char *text)
{
#if PG_VERSION_NUM >= 160000
	return JumbleQuery(query);
#else
	return JumbleQuery(query, text);
#endif
}

#endif
