/*
 * Re-execution: stops a query whose estimates prove far off, plans it again, and starts over.
 *
 * The answer is that of the second plan alone. The first has only read, in the same snapshot, and
 * none of its rows has left. The second takes over the QueryDesc, so that the caller, EXPLAIN and
 * other extensions see one execution, of the plan that gave the rows.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "executor/nodeHash.h"
#include "miscadmin.h"
#include "optimizer/planner.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "estimate/units.h"
#include "hints/hints.h"
#include "matview/execution.h"
#include "monitor/activity.h"
#include "reexecution/observed_counts.h"
#include "reexecution/observed_store.h"
#include "reexecution/receiver.h"
#include "reexecution/reexecution.h"
#include "reexecution/report.h"
#include "reexecution/shape.h"
#include "reexecution/strategies.h"
#include "runtime/scope.h"
#include "settings.h"
#include "stats/stats.h"

/*
 * A run may take what the plan was expected to, and these nanoseconds for each table, in extra work
 * before it is planned again. That costs less, so a false alarm is a small loss.
 */
#define ALLOWANCE_PER_TABLE 1.5e6

/*
 * Beyond this an input is left to finish, even if its later rows cost a few times more than the
 * earlier. Should there be another alarm, its progress was no guide.
 */
#define MOST_PROGRESS 0.8

typedef struct Run
{
	QueryDesc *query;
	bool runs_once;
	Statement statement;
	Lesson *lesson;  /* NULL until there is one */
	bool has_waited; /* for an input that was nearly finished */
	HoldingReceiver receiver;
	PlannedStmt *second_plan;
	MemoryContext memory; /* the first run's, which lasts until the query ends */
	ReexecutionReport report;
} Run;

/* The query that a run is planning again, with what it has observed. */
typedef struct Replanning
{
	const Query *query;
	const Observations *observations;
} Replanning;

static Replanning replanning;

static planner_hook_type next_planner;
static ExecutorRun_hook_type next_executor_run;
static ExecutorEnd_hook_type next_executor_end;

static bool
is_enabled(void)
{
	return cbo_reexecution && cbo_enable && (strategy_reoptimizes() || strategy_overlays());
}

/* For tests: any row beyond an estimate starts the query over, with whatever plan. */
static bool
is_forced(void)
{
	return cbo_force_rewrites && cbo_estimate_factor != 1;
}

static pg_noinline PlannedStmt *
plan_with(const Observations *observations, Query *query, const char *text, int cursor_options,
          ParamListInfo params)
{
	const Observations *enclosing = current_observations;
	PlannedStmt *volatile plan;

	current_observations = strategy_reoptimizes() ? observations : NULL;
	PG_TRY();
	{
		plan = next_planner(query, text, cursor_options, params);
	}
	PG_FINALLY();
	{
		current_observations = enclosing;
	}
	PG_END_TRY();
	return plan;
}

static PlannedStmt *
on_planner(Query *query, const char *text, int cursor_options, ParamListInfo params)
{
	Statement statement;

	if (query == replanning.query)
	{
		replanning.query = NULL;
		return plan_with(replanning.observations, query, text, cursor_options, params);
	}

	if (hints_aside_reason() != NULL)
	{
		PlannedStmt *plan = plan_with(NULL, query, text, cursor_options, params);

		runtime_exempt_plan(plan);
		return plan;
	}

	/* Whoever gives hints wants the plan that they ask for. */
	if (!is_enabled() || statement_hints != NULL || !stats_available() ||
	    !statement_describe(query, cursor_options, &statement))
		return current_observations == NULL ? next_planner(query, text, cursor_options, params)
		                                    : plan_with(NULL, query, text, cursor_options, params);

	const Lesson *lesson = lesson_find(&statement, params);
	PlannedStmt *plan = plan_with(lesson != NULL ? &lesson->observations : NULL, query, text,
	                              cursor_options, params);

	statement.facts.is_generic = params == NULL;
	statement.facts.lesson_serial = lesson != NULL ? lesson->serial : 0;

	/* A plan over materialized views travels in the same place, and may not be the one that runs.
	 */
	if (matview_carried_plan(plan) == NULL)
		statement_attach(plan, &statement);
	return plan;
}

static PlannedStmt *
plan_again(const Run *run, const Observations *observations)
{
	const PlannedStmt *first = run->query->plannedstmt;
	Query *query = copyObject(run->statement.query);
	PlannedStmt *volatile plan;

	/* Given the values, the planner might fail on an expression that a generic plan never reaches.
	 */
	ParamListInfo params = run->statement.facts.is_generic ? NULL : run->query->params;

	/* Without an identifier, pg_stat_statements does not count a further planning. */
	query->queryId = 0;
	replanning = (Replanning){query, observations};
	PG_TRY();
	{
		plan = planner(query, run->query->sourceText, run->statement.facts.cursor_options, params);
	}
	PG_FINALLY();
	{
		replanning.query = NULL;
	}
	PG_END_TRY();
	plan->queryId = first->queryId;
	return plan;
}

static char *
describe_cause(const Run *run, const Alarm *alarm, TableMarks tables)
{
	static const char *const inputs[] = {[INPUT_PROBES] = "a hash join's probe side",
	                                     [INPUT_BUILD] = "a build side",
	                                     [INPUT_LOOP_OUTER] = "a nested loop",
	                                     [INPUT_LOOP_STORED] = "a nested loop",
	                                     [INPUT_LOOP_INNER] = "a nested loop"};
	const char *separator = " (";
	StringInfoData cause;
	ListCell *cell;

	initStringInfo(&cause);
	appendStringInfo(&cause, "%s %s", inputs[alarm->input->role],
	                 alarm->is_out_of_memory ? "outgrew its memory"
	                 : alarm->is_late        ? "was far from filling its LIMIT in time"
	                                         : "ran far past its estimate");
	foreach (cell, run->query->plannedstmt->rtable)
	{
		const RangeTblEntry *rte = lfirst(cell);

		if ((tables & table_mark(rte)) == 0)
			continue;
		appendStringInfo(&cause, "%s%s", separator, quote_identifier(rte->eref->aliasname));
		tables &= ~table_mark(rte);
		separator = ", ";
	}
	if (separator[0] == ',')
		appendStringInfoChar(&cause, ')');
	return cause.data;
}

static bool
was_abandoned(const Lesson *lesson, uint64 shape)
{
	for (int i = 0; i < lesson->nabandoned; i++)
		if (lesson->abandoned[i] == shape)
			return true;
	return false;
}

/* A lesson without a serial gets a new one, which outdates the statement's plans. */
static void
store_lesson(Run *run)
{
	bool is_new = run->lesson->serial == 0;

	lesson_store(&run->statement, run->query->params, run->lesson);
	if (is_new && run->lesson->serial != 0 && run->statement.parameters == NIL)
		statement_forget_plans(&run->statement);
}

static void
remember(Run *run, const Lesson *lesson)
{
	*run->lesson = *lesson;
	run->lesson->serial = 0;
	store_lesson(run);
}

/*
 * Plans with "lesson", and decides. Plans cannot flip back and forth: counts only ever grow, a plan
 * that was abandoned is never taken up again, and the rounds are few.
 */
static WatchOrder
reconsider(Run *run, const Alarm *alarm, Lesson *lesson)
{
	size_t hash_memory = get_hash_memory_limit();
	int overlay = overlay_begin();
	PlannedStmt *plan = plan_again(run, &lesson->observations);
	bool has_more_memory = alarm->is_out_of_memory && get_hash_memory_limit() > hash_memory;
	uint64 shape = plan_shape(plan);
	uint64 first_shape = plan_shape(run->query->plannedstmt);

	double time = plan->planTree->total_cost * NANOSECONDS_PER_COST_UNIT;

	overlay_end(overlay);

	/* The next row may end the run. Waiting for as long as the other plan takes at most doubles it.
	 */
	if (alarm->is_late && shape != first_shape && alarm->work < time && !is_forced())
	{
		run->lesson->patience = time;
		store_lesson(run);
		return WATCH_CARRY_ON;
	}
	if (shape != first_shape && was_abandoned(lesson, shape))
	{
		run->report.outcome = "carried on: the other plan has been tried";
		run->lesson->rounds = MOST_LESSON_ROUNDS;
		remember(run, run->lesson);
		return WATCH_NO_MORE;
	}
	if (shape != first_shape)
		lesson->abandoned[lesson->nabandoned++] = first_shape;
	lesson->rounds++;
	remember(run, lesson);
	if (shape == first_shape && !has_more_memory && !is_forced())
	{
		run->report.outcome = "carried on: the plan is still the best";
		return lesson->rounds < MOST_LESSON_ROUNDS ? WATCH_CARRY_ON : WATCH_NO_MORE;
	}
	if (!run->receiver.is_holding)
	{
		run->report.outcome = "carried on: rows had gone to the client";
		return WATCH_NO_MORE;
	}
	run->report.outcome =
	    strategy_overlays() ? "ran again, with the overlay" : "ran again, with a new plan";
	run->second_plan = plan;
	holding_receiver_start_over(&run->receiver);
	monitor_count_reexecution();
	return WATCH_STOP;
}

static WatchOrder
answer_alarm(Run *run, const Alarm *alarm)
{
	if (!statement_is_repeatable(&run->statement, run->query->plannedstmt))
		return WATCH_NO_MORE;
	if (!alarm->can_stop)
		return WATCH_CARRY_ON;
	if (run->lesson == NULL)
		run->lesson = MemoryContextAllocZero(run->memory, sizeof(Lesson));
	if (alarm->is_late && alarm->work < run->lesson->patience)
		return WATCH_CARRY_ON;

	Lesson lesson = *run->lesson;
	Survey survey = survey_plan(run->query->planstate, alarm, &lesson.observations);
	bool waits = survey.progress > MOST_PROGRESS && !run->has_waited;

	survey.has_news |= alarm->is_late && !lesson.observations.limit_came_late;
	lesson.observations.limit_came_late |= alarm->is_late;
	run->has_waited |= waits;
	if (!is_forced() && !alarm->is_out_of_memory && (!survey.has_news || waits))
		return WATCH_CARRY_ON;
	run->report.cause =
	    MemoryContextStrdup(run->memory, describe_cause(run, alarm, survey.culprit));
	run->report.counted_rows = (double) alarm->input->rows;
	run->report.expected_rows = alarm->input->expected_rows * alarm->input->wanted_share;
	return reconsider(run, alarm, &lesson);
}

/* What planning leaves behind is kept even if the plan is not: EXPLAIN's record may refer to it. */
static WatchOrder
on_alarm(const Alarm *alarm, void *context)
{
	Run *run = context;
	MemoryContext caller = MemoryContextSwitchTo(run->memory);
	WatchOrder order = answer_alarm(run, alarm);

	MemoryContextSwitchTo(caller);
	return order;
}

static void
run_to_end(const Run *run)
{
	compat_executor_run(next_executor_run, run->query, ForwardScanDirection, 0, run->runs_once);
}

static double
allowance_of(const Run *run)
{
	if (is_forced())
		return 0;
	return run->statement.facts.ntables * ALLOWANCE_PER_TABLE +
	       run->query->plannedstmt->planTree->total_cost * NANOSECONDS_PER_COST_UNIT;
}

static void
run_watched(Run *run)
{
	MemoryContext caller = MemoryContextSwitchTo(run->memory);
	Watch *watch = watch_begin(run->query, allowance_of(run), on_alarm, run);

	MemoryContextSwitchTo(caller);
	if (watch != NULL)
		run->query->dest = &run->receiver.base;
	PG_TRY();
	{
		run_to_end(run);
	}
	PG_FINALLY();
	{
		watch_end(watch);
		run->query->dest = run->receiver.client;
	}
	PG_END_TRY();
}

/*
 * The first plan's nodes end now, and free their hash tables and files. The rest of its state stays
 * until the query ends, since the caller and other extensions hold pointers into it.
 */
static void
replace_plan(Run *run)
{
	QueryDesc *query = run->query;
	int flags = query->estate->es_top_eflags;
	MemoryContext caller = MemoryContextSwitchTo(run->memory);

	ExecEndNode(query->planstate);
	query->planstate = NULL;
	query->estate->es_finished = true;
	run->report.abandoned = memcpy(palloc(sizeof(QueryDesc)), query, sizeof(QueryDesc));

	query->plannedstmt = run->second_plan;
	query->estate = NULL;
	query->tupDesc = NULL;
	query->already_executed = false;
	MemoryContextSwitchTo(MemoryContextGetParent(run->memory));
	ExecutorStart(query, flags);
	MemoryContextSwitchTo(caller);
}

static void
run_second_plan(Run *run)
{
	int overlay = overlay_begin();

	if (run->second_plan == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(run->memory);

		run->second_plan = plan_again(run, &run->lesson->observations);
		MemoryContextSwitchTo(caller);
	}
	replace_plan(run);
	run->query->dest = &run->receiver.base;
	PG_TRY();
	{
		run_to_end(run);
	}
	PG_FINALLY();
	{
		run->query->dest = run->receiver.client;
	}
	PG_END_TRY();
	overlay_end(overlay);
}

/* A plan that was cached before the lesson, or for any parameters, is replaced before it starts. */
static bool
is_outdated(const Run *run)
{
	const Lesson *lesson = run->lesson;
	uint64 planned_with = run->statement.facts.lesson_serial;

	if (lesson == NULL || strategy_overlays())
		return lesson != NULL;

	/* One that only waits, or was undone, would give the plan that was made without it. */
	if (planned_with == 0 && lesson->observations.count == 0 &&
	    !lesson->observations.limit_came_late)
		return false;
	return lesson->serial != planned_with;
}

static const Observations *
observations_so_far(const Run *run)
{
	static const Observations none = {0};

	if (run->lesson == NULL)
		return &none;
	return memcpy(MemoryContextAlloc(run->memory, sizeof(Observations)), &run->lesson->observations,
	              sizeof(Observations));
}

static void
run_statement(QueryDesc *query, const Statement *statement, bool runs_once)
{
	MemoryContext caller = MemoryContextSwitchTo(query->estate->es_query_cxt);
	Run *run = palloc(sizeof(Run));

	*run = (Run){.query = query,
	             .runs_once = runs_once,
	             .statement = *statement,
	             .lesson = lesson_find(statement, query->params),
	             .memory = query->estate->es_query_cxt};
	holding_receiver_init(&run->receiver, query->dest);
	MemoryContextSwitchTo(caller);

	const Observations *used = observations_so_far(run);
	TimestampTz started = GetCurrentTimestamp();

	if (is_outdated(run) && statement_is_repeatable(statement, query->plannedstmt))
	{
		run->report.cause = "an earlier run went far past its estimates";
		run->report.outcome = strategy_overlays() ? "planned again before it ran, with the overlay"
		                                          : "planned again before it ran";
		if (statement->parameters == NIL && run->lesson->serial != statement->facts.lesson_serial)
			statement_forget_plans(statement);
		holding_receiver_start_over(&run->receiver);
	}
	else if (run->lesson == NULL || run->lesson->rounds < MOST_LESSON_ROUNDS)
		run_watched(run);
	else
		run_to_end(run);
	if (run->receiver.is_starting_over)
	{
		used = &run->lesson->observations;
		started = GetCurrentTimestamp();
		run_second_plan(run);
	}
	if (run->lesson != NULL && run->lesson->serial != 0 &&
	    lesson_note_run(run->lesson, used,
	                    (double) (GetCurrentTimestamp() - started) / USECS_PER_SEC))
		store_lesson(run);
	if (run->report.outcome != NULL)
		report_attach(query, &run->report);
}

/* Not a cursor's, nor one that is fetched in parts, nor one that fills a table. */
static bool
is_whole_read(const QueryDesc *query, ScanDirection direction, uint64 count)
{
	return count == 0 && ScanDirectionIsForward(direction) && !query->already_executed &&
	       (query->estate->es_top_eflags & (EXEC_FLAG_REWIND | EXEC_FLAG_BACKWARD)) == 0 &&
	       query->dest->mydest != DestIntoRel && query->dest->mydest != DestTransientRel &&
	       !IsInParallelMode();
}

static void
on_executor_run(QueryDesc *query, ScanDirection direction, uint64 count COMPAT_RUN_ONCE_PARAMETER)
{
	Statement statement;

	if (statement_of_plan(query->plannedstmt, &statement) && is_enabled() &&
	    is_whole_read(query, direction, count))
		run_statement(query, &statement, COMPAT_RUN_ONCE);
	else
		compat_executor_run(next_executor_run, query, direction, count, COMPAT_RUN_ONCE);
}

static void
on_executor_end(QueryDesc *query)
{
	const ReexecutionReport *report = report_of(query->planstate);

	if (report == NULL || report->abandoned == NULL)
	{
		next_executor_end(query);
		return;
	}

	QueryDesc abandoned = *report->abandoned;

	next_executor_end(query);
	query->plannedstmt = abandoned.plannedstmt;
	standard_ExecutorEnd(&abandoned);
}

void
reexecution_init(void)
{
	next_planner = planner_hook ? planner_hook : standard_planner;
	planner_hook = on_planner;
	next_executor_run = ExecutorRun_hook ? ExecutorRun_hook : standard_ExecutorRun;
	ExecutorRun_hook = on_executor_run;
	next_executor_end = ExecutorEnd_hook ? ExecutorEnd_hook : standard_ExecutorEnd;
	ExecutorEnd_hook = on_executor_end;
}
