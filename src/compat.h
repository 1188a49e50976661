/* Every difference between the supported servers, 15 to 18, lives here. */
#ifndef CBO_COMPAT_H
#define CBO_COMPAT_H

#if PG_VERSION_NUM < 150000 || PG_VERSION_NUM >= 190000
#error "pg_cbo supports PostgreSQL 15 to 18"
#endif

/* ---- Storage and catalogs ---- */

#include "catalog/pg_attribute.h"
#include "catalog/pg_class.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/guc.h"

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif

static inline bool
compat_owns_table(Oid relid)
{
#if PG_VERSION_NUM >= 160000
	return object_ownercheck(RelationRelationId, relid, GetUserId());
#else
	return pg_class_ownercheck(relid, GetUserId());
#endif
}

static inline bool
compat_owns_database(void)
{
#if PG_VERSION_NUM >= 160000
	return object_ownercheck(DatabaseRelationId, MyDatabaseId, GetUserId());
#else
	return pg_database_ownercheck(MyDatabaseId, GetUserId());
#endif
}

static inline bool
compat_granted_maintain(Oid relid)
{
#if PG_VERSION_NUM >= 170000
	return pg_class_aclcheck(relid, GetUserId(), ACL_MAINTAIN) == ACLCHECK_OK;
#else
	return false;
#endif
}

/* What ANALYZE does to search_path while it runs a table owner's functions. */
static inline void
compat_restrict_search_path(void)
{
#if PG_VERSION_NUM >= 170000
	RestrictSearchPath();
#endif
}

static inline bool
compat_column_is_virtual(const FormData_pg_attribute *attribute)
{
#if PG_VERSION_NUM >= 180000
	return attribute->attgenerated == ATTRIBUTE_GENERATED_VIRTUAL;
#else
	return false;
#endif
}

/* ---- Cumulative statistics, whose fields were renamed in 16 ---- */

#include "pgstat.h"

/* Of this session's transactions that have ended. */
typedef struct CompatUnreportedWrites
{
	int64 inserted;
	int64 updated;
	int64 deleted;
	int64 added_live_rows;
	bool truncated;
} CompatUnreportedWrites;

static inline CompatUnreportedWrites
compat_unreported_writes(const PgStat_TableStatus *table)
{
#if PG_VERSION_NUM >= 160000
	const PgStat_TableCounts *counts = &table->counts;

	return (CompatUnreportedWrites){counts->tuples_inserted, counts->tuples_updated,
	                                counts->tuples_deleted, counts->delta_live_tuples,
	                                counts->truncdropped};
#else
	const PgStat_TableCounts *counts = &table->t_counts;

	return (CompatUnreportedWrites){counts->t_tuples_inserted, counts->t_tuples_updated,
	                                counts->t_tuples_deleted, counts->t_delta_live_tuples,
	                                counts->t_truncdropped};
#endif
}

static inline Oid
compat_counted_table(const PgStat_TableStatus *table)
{
#if PG_VERSION_NUM >= 160000
	return table->id;
#else
	return table->t_id;
#endif
}

static inline int64
compat_live_rows(const PgStat_StatTabEntry *table)
{
#if PG_VERSION_NUM >= 160000
	return table->live_tuples;
#else
	return table->n_live_tuples;
#endif
}

/* Does the entry remember a VACUUM or ANALYZE from before that time? */
static inline bool
compat_was_maintained_before(const PgStat_StatTabEntry *table, TimestampTz time)
{
#if PG_VERSION_NUM >= 160000
	TimestampTz times[] = {table->last_vacuum_time, table->last_autovacuum_time,
	                       table->last_analyze_time, table->last_autoanalyze_time};
#else
	TimestampTz times[] = {table->vacuum_timestamp, table->autovac_vacuum_timestamp,
	                       table->analyze_timestamp, table->autovac_analyze_timestamp};
#endif

	for (size_t i = 0; i < lengthof(times); i++)
		if (times[i] != 0 && times[i] < time)
			return true;
	return false;
}

#include "utils/rel.h"
#include "utils/snapmgr.h"

/* Did this transaction create the table's file? */
static inline bool
compat_file_is_new(Relation table)
{
#if PG_VERSION_NUM >= 160000
	SubTransactionId replaced_in = table->rd_firstRelfilelocatorSubid;
#else
	SubTransactionId replaced_in = table->rd_firstRelfilenodeSubid;
#endif
	return table->rd_createSubid != InvalidSubTransactionId ||
	       replaced_in != InvalidSubTransactionId;
}

/* Before 17, old_snapshot_threshold lets vacuum remove rows that a snapshot still sees. */
static inline bool
compat_snapshots_can_expire(void)
{
#if PG_VERSION_NUM >= 170000
	return false;
#else
	return old_snapshot_threshold >= 0;
#endif
}

/* ---- Planner ---- */

#include "access/genam.h"
#include "nodes/pathnodes.h"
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

/* ---- Hash joins ---- */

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

/* ---- Foreign scans ---- */

#include "nodes/plannodes.h"

static inline void
compat_set_foreign_relids(ForeignScan *scan, Bitmapset *relids)
{
	scan->fs_relids = relids;
#if PG_VERSION_NUM >= 160000
	scan->fs_base_relids = relids;
#endif
}

/* ---- Query trees ---- */

#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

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

/* ---- Queries that are restated over materialized views ---- */

#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "parser/parse_relation.h"
#include "rewrite/rewriteManip.h"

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

/* ---- Running a plan ---- */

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

/* ---- Query ids ---- */

#if PG_VERSION_NUM >= 160000
#include "nodes/queryjumble.h"
#else
#include "utils/queryjumble.h"
#endif

static inline JumbleState *
compat_jumble_query(Query *query, const char *text)
{
#if PG_VERSION_NUM >= 160000
	return JumbleQuery(query);
#else
	return JumbleQuery(query, text);
#endif
}

/* ---- Settings ---- */

#include "utils/guc_tables.h"

/* Memory for a check hook's "extra", or NULL. */
static inline void *
compat_setting_extra(size_t size)
{
#if PG_VERSION_NUM >= 160000
	return guc_malloc(LOG, size);
#else
	return malloc(size);
#endif
}

/* The setting must exist. */
static inline const struct config_generic *
cbo_find_setting(const char *name)
{
#if PG_VERSION_NUM >= 160000
	return find_option(name, false, false, ERROR);
#else
	struct config_generic **settings = get_guc_variables();

	for (int i = 0; i < GetNumConfigOptions(); i++)
	{
		if (strcmp(settings[i]->name, name) == 0)
			return settings[i];
	}
	elog(ERROR, "setting \"%s\" does not exist", name);
#endif
}

/* ---- EXPLAIN ---- */

/* Offset by FirstLowInvalidHeapAttributeNumber. */
static inline const Bitmapset *
compat_selected_columns(const PlannedStmt *plan, const RangeTblEntry *rte)
{
#if PG_VERSION_NUM >= 160000
	if (rte->perminfoindex == 0)
		return NULL;
	return list_nth_node(RTEPermissionInfo, plan->permInfos, rte->perminfoindex - 1)->selectedCols;
#else
	return rte->selectedCols;
#endif
}

#include "commands/explain.h"
#include "executor/instrument.h"
#include "tcop/tcopprot.h"
#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#include "commands/explain_state.h"
#endif

/* What the server does when no hook is set. It exports that only from 17 on. */
static inline void
cbo_explain_one_query(Query *query, int cursor_options, IntoClause *into, ExplainState *es,
                      const char *text, ParamListInfo params, QueryEnvironment *environment)
{
#if PG_VERSION_NUM >= 170000
	standard_ExplainOneQuery(query, cursor_options, into, es, text, params, environment);
#else
	BufferUsage buffers_before = pgBufferUsage;
	BufferUsage buffers = {0};
	instr_time start;
	instr_time duration;

	INSTR_TIME_SET_CURRENT(start);

	PlannedStmt *plan = pg_plan_query(query, text, cursor_options, params);

	INSTR_TIME_SET_CURRENT(duration);
	INSTR_TIME_SUBTRACT(duration, start);
	BufferUsageAccumDiff(&buffers, &pgBufferUsage, &buffers_before);
	ExplainOnePlan(plan, into, es, text, params, environment, &duration,
	               es->buffers ? &buffers : NULL);
#endif
}

static inline void
cbo_explain_utility(Node *statement, ExplainState *es, const char *text, ParamListInfo params,
                    QueryEnvironment *environment)
{
#if PG_VERSION_NUM >= 180000
	ParseState *parse_state = make_parsestate(NULL);

	parse_state->p_sourcetext = text;
	parse_state->p_queryEnv = environment;
	ExplainOneUtility(statement, NULL, es, parse_state, params);
#else
	ExplainOneUtility(statement, NULL, es, text, params, environment);
#endif
}

/* Names the join types that 15's executor lacks. */
static inline const char *
cbo_newer_join_type_name(JoinType type)
{
#if PG_VERSION_NUM >= 160000
	if (type == JOIN_RIGHT_ANTI)
		return "Right Anti";
#endif
#if PG_VERSION_NUM >= 180000
	if (type == JOIN_RIGHT_SEMI)
		return "Right Semi";
#endif
	elog(ERROR, "unexpected join type: %d", (int) type);
}

#endif
