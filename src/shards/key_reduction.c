/*
 * Has shards send only the rows that a hash join's small side can match.
 *
 * The build side's keys become a parameter of the postgres_fdw scans on the probe side, whose SQL
 * is wrapped in a test against it. Whatever was pushed down stays so, and asynchronous scans too.
 *
 * This is sound because:
 * - the join discards a probe row that has no match, and its equality is strict;
 * - each node on the way up makes rows with that same key of a scanned row, and no other row
 *   depends on it;
 * - the parameter is NULL, which lets all rows through, until it holds every key;
 * - the join runs once, so a scan never holds rows that were fetched for other keys;
 * - the shard compares as this server would (key_types.c).
 */
#include "postgres.h"

#include "access/table.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "compat.h"
#include "settings.h"
#include "shards/key_collector.h"
#include "shards/key_reduction.h"
#include "shards/key_types.h"
#include "shards/remote.h"
#include "statement/record.h"
#include "stats/stats.h"
#include "trees/plan_nodes.h"

/* Keys are sent if the join is expected to keep at most this share of the probe side. */
#define MOST_KEPT_SHARE 0.5

/* The search for the scans that one key of a join comes from. */
typedef struct KeyTrace
{
	Oid type;
	int parameter;
	double build_rows;
	bool is_selective; /* as far as the estimates go */
	List *range_table;
	int nscans;
} KeyTrace;

static void trace_column(KeyTrace *trace, Plan *plan, AttrNumber column);

static const Var *
as_column(const Expr *expr)
{
	while (IsA(expr, RelabelType))
		expr = ((const RelabelType *) expr)->arg;
	return IsA(expr, Var) ? (const Var *) expr : NULL;
}

static char *
wrap_query(const char *sql, int ncolumns, const char *key, int parameter, Oid array_type)
{
	char *keys = psprintf("$%d::%s", parameter, key_type_name(array_type, -1));
	StringInfoData wrapped;

	initStringInfo(&wrapped);
	appendStringInfo(&wrapped, "SELECT * FROM (%s) k(c1", sql);
	for (int i = 2; i <= ncolumns; i++)
		appendStringInfo(&wrapped, ", c%d", i);
	appendStringInfo(&wrapped, ") WHERE %s IS NULL OR %s = ANY (%s)", keys, key, keys);
	return wrapped.data;
}

/* Of a table without statistics every row is expected to match, for want of knowing better. */
static bool
may_gain(const KeyTrace *trace, const ForeignScan *scan)
{
	if (scan->scan.plan.plan_rows <= trace->build_rows)
		return false;
	if (trace->is_selective || scan->scan.scanrelid == 0)
		return trace->is_selective;

	Relation table = table_open(rt_fetch(scan->scan.scanrelid, trace->range_table)->relid, NoLock);
	bool is_unknown = table->rd_rel->reltuples < 0 && stats_table(RelationGetRelid(table)) == NULL;

	table_close(table, NoLock);
	return is_unknown;
}

/* A subquery's order is not promised to last, so a query that sorts is left alone. */
static void
reduce_scan(KeyTrace *trace, ForeignScan *scan, const Var *column)
{
	if (scan->operation != CMD_SELECT || !may_gain(trace, scan) || column->varattno <= 0 ||
	    !server_is_postgres(scan->fs_server))
		return;

	const char *sql = strVal(list_nth(scan->fdw_private, REMOTE_SQL));
	List *columns = list_nth(scan->fdw_private, REMOTE_COLUMNS);
	char *key = NULL;
	ListCell *cell;

	foreach (cell, columns)
		if (lfirst_int(cell) == column->varattno)
			key = key_remote_expression(psprintf("c%d", foreach_current_index(cell) + 1),
			                            (const Expr *) column, trace->type);
	if (key == NULL || strstr(sql, " ORDER BY ") != NULL)
		return;

	Param *keys = makeNode(Param);

	keys->paramkind = PARAM_EXEC;
	keys->paramid = trace->parameter;
	keys->paramtype = get_array_type(key_sent_type(trace->type));
	keys->paramtypmod = -1;
	keys->location = -1;
	scan->fdw_exprs = lappend(scan->fdw_exprs, keys);
	lfirst(list_nth_cell(scan->fdw_private, REMOTE_SQL)) = makeString(
	    wrap_query(sql, list_length(columns), key, list_length(scan->fdw_exprs), keys->paramtype));
	trace->nscans++;
}

/* Are the groups kept or dropped whole? */
static bool
groups_by(const Agg *grouping, const Var *column)
{
	Oid type = getBaseType(column->vartype);

	for (int i = 0; i < grouping->numCols && grouping->groupingSets == NIL; i++)
		if (grouping->grpColIdx[i] == column->varattno)
			return key_is_sendable(grouping->grpOperators[i], grouping->grpCollations[i], type,
			                       type);
	return false;
}

static void
trace_through_join(KeyTrace *trace, Join *join, const Var *column)
{
	JoinType type = join->jointype;

	if (column->varno == OUTER_VAR &&
	    (type == JOIN_INNER || type == JOIN_LEFT || type == JOIN_SEMI || type == JOIN_ANTI))
		trace_column(trace, outerPlan(join), column->varattno);
	else if (column->varno == INNER_VAR && type == JOIN_INNER && IsA(join, HashJoin))
		trace_column(trace, innerPlan(join), column->varattno);
}

static void
trace_column(KeyTrace *trace, Plan *plan, AttrNumber column)
{
	TargetEntry *output = get_tle_by_resno(plan->targetlist, column);
	const Var *source = output != NULL ? as_column(output->expr) : NULL;
	ListCell *cell;

	check_stack_depth();
	if (source == NULL)
		return;
	if (IsA(plan, ForeignScan))
		reduce_scan(trace, (ForeignScan *) plan, source);
	else if (IsA(plan, Append))
		foreach (cell, ((Append *) plan)->appendplans)
			trace_column(trace, lfirst(cell), column);
	else if (IsA(plan, SubqueryScan))
		trace_column(trace, ((SubqueryScan *) plan)->subplan, source->varattno);
	else if (IsA(plan, HashJoin) || IsA(plan, NestLoop) || IsA(plan, MergeJoin))
		trace_through_join(trace, (Join *) plan, source);
	else if (outerPlan(plan) != NULL && (IsA(plan, Result) || IsA(plan, Hash) || IsA(plan, Sort) ||
	                                     (IsA(plan, Agg) && groups_by((Agg *) plan, source))))
		trace_column(trace, outerPlan(plan), source->varattno);
}

/* A varchar is compared as text, and reaches the operator relabelled or not. */
static Oid
compared_type(Oid equality, bool is_probe)
{
	Oid left;
	Oid right;

	op_input_types(equality, &left, &right);
	return is_probe ? left : right;
}

static bool
discards_unmatched_rows(const HashJoin *join)
{
	JoinType type = join->join.jointype;

	return type != JOIN_LEFT && type != JOIN_FULL && type != JOIN_ANTI &&
	       !join->join.plan.parallel_aware && IsA(innerPlan(join), Hash);
}

typedef struct Reduction
{
	PlannedStmt *statement;
	List *joins; /* that run at most once, the outermost first */
	int last_node_id;
	bool hides_rows;
} Reduction;

/* Returns the number of conditions that it added to scans. */
static int
reduce_by_key(Reduction *reduction, HashJoin *join, int index)
{
	Hash *hash = (Hash *) innerPlan(join);
	Oid equality = list_nth_oid(join->hashoperators, index);
	const Var *probe_key = as_column(list_nth(join->hashkeys, index));
	Expr *build_key = list_nth(hash->hashkeys, index);
	Oid build_type = compared_type(equality, false);
	KeyTrace trace = {.type = compared_type(equality, true),
	                  .parameter = list_length(reduction->statement->paramExecTypes),
	                  .build_rows = hash->plan.plan_rows,
	                  .is_selective =
	                      join->join.plan.plan_rows <= MOST_KEPT_SHARE * outerPlan(join)->plan_rows,
	                  .range_table = reduction->statement->rtable};

	/* Only a leakproof condition may pass a barrier, as in the planner. */
	if (reduction->hides_rows && !get_func_leakproof(get_opcode(equality)))
		return 0;
	if (probe_key != NULL && !contain_subplans((Node *) build_key) &&
	    key_is_sendable(equality, list_nth_oid(join->hashcollations, index), trace.type,
	                    build_type))
		trace_column(&trace, outerPlan(join), probe_key->varattno);
	if (trace.nscans == 0)
		return 0;
	reduction->statement->paramExecTypes = lappend_oid(reduction->statement->paramExecTypes,
	                                                   get_array_type(key_sent_type(trace.type)));
	if (!is_key_collector(outerPlan(hash)))
		outerPlan(hash) = (Plan *) key_collector_create(outerPlan(hash), ++reduction->last_node_id);
	key_collector_add((CustomScan *) outerPlan(hash), build_key, trace.type, build_type,
	                  trace.parameter);
	return trace.nscans;
}

static void
reduce_join(Reduction *reduction, HashJoin *join)
{
	Plan *probe = outerPlan(join);
	Cost build_cost = innerPlan(join)->total_cost;
	int nscans = 0;

	for (int i = 0; i < list_length(join->hashkeys); i++)
	{
		int reduced = reduce_by_key(reduction, join, i);

		nscans = Max(nscans, reduced);
	}
	if (nscans == 0)
		return;

	/* The executor would otherwise start the probe side first, to see whether it is empty. */
	if (probe->startup_cost < build_cost)
	{
		probe->total_cost += build_cost - probe->startup_cost;
		probe->startup_cost = build_cost;
	}
	record_rewrite("keys sent to shards",
	               psprintf(nscans == 1 ? "%d foreign scan" : "%d foreign scans", nscans));
}

static void
find_joins(Reduction *reduction, Plan *plan, bool runs_once)
{
	ListCell *cell;

	if (plan == NULL)
		return;
	check_stack_depth();
	reduction->last_node_id = Max(reduction->last_node_id, plan->plan_node_id);
	if (runs_once && IsA(plan, HashJoin) && discards_unmatched_rows((HashJoin *) plan))
		reduction->joins = lappend(reduction->joins, plan);
	runs_once &= !IsA(plan, CustomScan) && !IsA(plan, ForeignScan);
	find_joins(reduction, outerPlan(plan), runs_once);
	find_joins(reduction, innerPlan(plan),
	           runs_once && !IsA(plan, NestLoop) && !IsA(plan, RecursiveUnion));
	foreach (cell, plan_listed_inputs(plan))
		find_joins(reduction, lfirst(cell), runs_once);
}

static bool
reads_foreign_table(const PlannedStmt *statement)
{
	ListCell *cell;

	foreach (cell, statement->rtable)
		if (lfirst_node(RangeTblEntry, cell)->relkind == RELKIND_FOREIGN_TABLE)
			return true;
	return false;
}

/* Under row locks a recheck runs parts of the plan again. */
void
send_keys_to_shards(PlannedStmt *statement)
{
	Reduction reduction = {.statement = statement};
	ListCell *cell;

	if (!reads_foreign_table(statement) || cbo_shard_keys == 0 || statement->rowMarks != NIL)
		return;
	reduction.hides_rows = plan_hides_rows(statement);
	find_joins(&reduction, statement->planTree, true);
	foreach (cell, statement->subplans)
	{
		Plan *subplan = lfirst(cell);

		find_joins(&reduction, subplan,
		           subplan != NULL && bms_is_empty(subplan->extParam) &&
		               !bms_is_member(foreach_current_index(cell) + 1, statement->rewindPlanIDs));
	}
	foreach (cell, reduction.joins)
		reduce_join(&reduction, lfirst(cell));
}
