/* See simple_statements.h. A wrong verdict here could only cost time. */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "utils/inval.h"

#include "hints/hints.h"
#include "monitor/activity.h"
#include "planner/simple_statements.h"
#include "settings.h"
#include "sketch/mix.h"
#include "statement/planning.h"
#include "statement/record.h"
#include "stats/stats.h"
#include "trees/key_lookup.h"
#include "updater/updater.h"

/* Enough for the distinct lookups of an application. */
#define REMEMBERED_VERDICTS 256

/* Asking the catalogs would cost more than the shortcut saves. */
typedef struct Verdict
{
	uint64 shape; /* of the table and its conditions; 0 if the entry is free */
	Oid relid;
	bool is_lookup;
} Verdict;

static Verdict verdicts[REMEMBERED_VERDICTS];
static planner_hook_type direct_planner;
static planner_hook_type next_planner;

static void
forget_verdicts(Datum unused, Oid relid)
{
	for (int i = 0; i < REMEMBERED_VERDICTS; i++)
		if (!OidIsValid(relid) || verdicts[i].relid == relid)
			verdicts[i].shape = 0;
}

static inline uint64
shape_of_operand(Node *operand)
{
	if (!IsA(operand, Var) && !IsA(operand, Const))
		operand = strip_implicit_coercions(operand);
	return IsA(operand, Var) ? (uint32) ((Var *) operand)->varattno << 16 : nodeTag(operand);
}

static inline uint64
with_condition(uint64 shape, const Node *condition)
{
	const OpExpr *test = (const OpExpr *) condition;

	if (!IsA(test, OpExpr) || list_length(test->args) != 2)
		return shape;
	return sketch_mix(
	    shape ^ ((uint64) test->opno << 32) ^
	    (shape_of_operand(linitial(test->args)) + shape_of_operand(lsecond(test->args))));
}

static bool
fetches_one_row(const Query *query, Oid relid)
{
	const Node *where = query->jointree->quals;
	uint64 shape = sketch_mix(relid); /* or its bits and a column number's could cancel out */
	ListCell *cell;

	if (where == NULL)
		return false;
	if (!is_andclause(where))
		shape = with_condition(shape, where);
	else
		foreach (cell, ((const BoolExpr *) where)->args)
			shape = with_condition(shape, lfirst(cell));

	Verdict *verdict = &verdicts[shape % REMEMBERED_VERDICTS];

	if (unlikely(verdict->shape != shape))
		*verdict = (Verdict){shape, relid, is_lookup_by_keys(query)};
	return verdict->is_lookup;
}

/* Whoever gives hints, or asks for warnings, wants pg_cbo to look. */
const char *
simple_statement_reason(const Query *query)
{
	if (list_length(query->rtable) != 1 || query->hasSubLinks || query->cteList != NIL ||
	    statement_hints != NULL || cbo_show_warnings)
		return NULL;

	const RangeTblEntry *table = linitial(query->rtable);

	if (table->rtekind != RTE_RELATION)
		return NULL;
	if (query->commandType == CMD_INSERT)
		return "the statement reads no table";
	return fetches_one_row(query, table->relid) ? "the statement fetches one row by its primary key"
	                                            : NULL;
}

/* EXPLAIN (CBO), and a query inside another's planning, reach the same end by the long way. */
static PlannedStmt *
on_planner(Query *query, const char *text, int cursor_options, ParamListInfo params)
{
	if (simple_statement_reason(query) == NULL || planning_is_under_way() || record_is_started())
		return next_planner(query, text, cursor_options, params);
	if (cbo_enable && stats_available())
	{
		updater_notice_statement();
		monitor_end_statement(&(StatementTally){0});
	}
	return direct_planner(query, text, cursor_options, params);
}

void
simple_statements_init(planner_hook_type beneath)
{
	CacheRegisterRelcacheCallback(forget_verdicts, (Datum) 0);
	direct_planner = beneath != NULL ? beneath : standard_planner;
	next_planner = planner_hook;
	planner_hook = on_planner;
}
