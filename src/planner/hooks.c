/* Where pg_cbo enters PostgreSQL's planner. */
#include "postgres.h"

#include "optimizer/paths.h"
#include "optimizer/plancat.h"
#include "optimizer/planner.h"
#include "utils/selfuncs.h"

#include "estimate/foreign_rows.h"
#include "hints/hints.h"
#include "matview/matview.h"
#include "monitor/activity.h"
#include "planner/aggregate_combine.h"
#include "planner/bucket_aggregate.h"
#include "planner/column_statistics.h"
#include "planner/fallback.h"
#include "planner/hooks.h"
#include "planner/join_paths.h"
#include "planner/join_search.h"
#include "planner/page_cost.h"
#include "planner/probe_sources.h"
#include "planner/simple_statements.h"
#include "planner/single_table.h"
#include "rewrite/stats_answer.h"
#include "settings.h"
#include "shards/key_reduction.h"
#include "shards/remote_join.h"
#include "statement/planning.h"
#include "statement/record.h"
#include "stats/stats.h"
#include "updater/updater.h"

static planner_hook_type next_planner;
static get_relation_info_hook_type next_relation_info;
static get_relation_stats_hook_type next_relation_stats;
static set_rel_pathlist_hook_type next_rel_pathlist;
static set_join_pathlist_hook_type next_join_pathlist;
static join_search_hook_type next_join_search;
static create_upper_paths_hook_type next_upper_paths;

static const char *
reason_to_leave_statement(const Query *query)
{
	if (!cbo_enable)
		return "cbo.enable is off";
	if (!stats_available())
		return "the extension is not created in this database";
	return hints_aside_reason() != NULL ? hints_aside_reason() : simple_statement_reason(query);
}

static PlannedStmt *
on_planner(Query *parse, const char *query_string, int cursor_options, ParamListInfo params)
{
	const char *aside_reason = reason_to_leave_statement(parse);
	bool is_active = aside_reason == NULL;
	planner_hook_type plan_query = next_planner != NULL ? next_planner : standard_planner;
	Planning planning;
	PlannedStmt *volatile plan;

	if (is_active)
		updater_notice_statement();
	planning_begin(&planning, is_active);
	if (is_active)
		monitor_begin_statement(&planning.tally, parse);
	PG_TRY();
	{
		if (is_active)
			plan = matview_plan(plan_query, parse, query_string, cursor_options, params);
		else
		{
			record_stood_aside(NULL, NULL, aside_reason);
			plan = plan_query(parse, query_string, cursor_options, params);
		}
		if (is_active)
			send_keys_to_shards(plan);
	}
	PG_FINALLY();
	{
		planning_end(&planning);
	}
	PG_END_TRY();
	if (is_active && !hints_are_on_trial())
		monitor_end_statement(&planning.tally);
	return plan;
}

static void
on_relation_info(PlannerInfo *root, Oid relid, bool is_parent, RelOptInfo *rel)
{
	if (next_relation_info != NULL)
		next_relation_info(root, relid, is_parent, rel);
	if (current_planning() != NULL && !is_parent)
		page_cost_add_table(current_planning(), relid, rel);
	if (current_planning() != NULL && !is_parent && rel->fdwroutine != NULL)
	{
		foreign_set_size(root, rel);
		price_remote_joins(rel);
	}
}

static bool
on_relation_stats(PlannerInfo *root, RangeTblEntry *rte, AttrNumber attnum,
                  VariableStatData *column)
{
	if (next_relation_stats != NULL && next_relation_stats(root, rte, attnum, column))
		return true;
	return current_planning() != NULL && supply_column_statistics(root, rte, attnum, column);
}

static void
on_rel_pathlist(PlannerInfo *root, RelOptInfo *rel, Index relid, RangeTblEntry *rte)
{
	if (current_planning() != NULL && rel->partial_pathlist != NIL)
		page_cost_share_among_workers(current_planning(), rel);

	/* The relations of a join wait for its search, which knows what they are worth. */
	if (current_planning() != NULL && rel->reloptkind == RELOPT_BASEREL &&
	    bms_membership(root->all_baserels) == BMS_SINGLETON)
		plan_single_table(root, rel);
	else if (current_planning() != NULL && rel->reloptkind == RELOPT_BASEREL)
		limit_probe_sources(root, rel);
	if (next_rel_pathlist != NULL)
		next_rel_pathlist(root, rel, relid, rte);
}

static void
on_join_pathlist(PlannerInfo *root, RelOptInfo *join, RelOptInfo *outer, RelOptInfo *inner,
                 JoinType type, JoinPathExtraData *extra)
{
	if (current_planning() != NULL)
		capture_join(current_planning()->capture, join, outer, inner, type, extra);
	if (next_join_pathlist != NULL)
		next_join_pathlist(root, join, outer, inner, type, extra);
}

static RelOptInfo *
on_join_search(PlannerInfo *root, int levels, List *inputs)
{
	if (current_planning() == NULL)
		return postgres_join_search(root, inputs, next_join_search);

	RelOptInfo *join = plan_join(root, inputs);

	return join != NULL ? join : fall_back_to_postgres(root, inputs, next_join_search);
}

static void
on_upper_paths(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input, RelOptInfo *output,
               void *extra)
{
	if (current_planning() != NULL && stage == UPPERREL_GROUP_AGG)
	{
		finish_bucket_aggregation();
		add_combining_paths(root, input, output, extra);
	}
	if (next_upper_paths != NULL)
		next_upper_paths(root, stage, input, output, extra);
	if (current_planning() != NULL && stage == UPPERREL_GROUP_AGG)
		plan_stats_answer(root, input, output);
}

void
planner_hooks_install(void)
{
	planning_init();
	next_planner = planner_hook;
	planner_hook = on_planner;
	next_relation_info = get_relation_info_hook;
	get_relation_info_hook = on_relation_info;
	next_relation_stats = get_relation_stats_hook;
	get_relation_stats_hook = on_relation_stats;
	next_rel_pathlist = set_rel_pathlist_hook;
	set_rel_pathlist_hook = on_rel_pathlist;
	next_join_pathlist = set_join_pathlist_hook;
	set_join_pathlist_hook = on_join_pathlist;
	next_join_search = join_search_hook;
	join_search_hook = on_join_search;
	next_upper_paths = create_upper_paths_hook;
	create_upper_paths_hook = on_upper_paths;
}
