/* EXPLAIN. Include compat.h, not this. */
#ifndef CBO_COMPAT_EXPLAIN_H
#define CBO_COMPAT_EXPLAIN_H

#include "commands/explain.h"
#include "executor/instrument.h"
#include "tcop/tcopprot.h"
#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#include "commands/explain_state.h"
#endif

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
