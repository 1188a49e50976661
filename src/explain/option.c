/*
 * Adds the option CBO to EXPLAIN, in a way that works on servers that have no hook for options:
 *
 * 1. ProcessUtility takes the option out of the statement.
 * 2. ExplainOneQuery learns where the output goes.
 * 3. The planner hook keeps a record of each plan that is made for the statement.
 * 4. ExecutorEnd, which EXPLAIN calls after printing a plan, appends the CBO section.
 *
 * An EXPLAIN ANALYZE without the option takes steps 1, 2 and 4, to say what runtime filters
 * removed.
 */
#include "postgres.h"

#include "commands/defrem.h"
#include "commands/prepare.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "optimizer/planner.h"
#include "tcop/utility.h"

#include "compat.h"
#include "explain/dot.h"
#include "explain/filters.h"
#include "explain/function.h"
#include "explain/option.h"
#include "explain/print.h"
#include "hints/names.h"
#include "matview/execution.h"
#include "settings.h"
#include "trees/statements.h"

#define OPTION_NAME "cbo"

typedef struct RecordedPlan
{
	const PlannedStmt *plan; /* of a prepared statement, NULL until its execution starts */
	const char *plan_text;   /* recognizes the plan cache's copy; NULL unless it is prepared */
	Decisions *decisions;
} RecordedPlan;

typedef struct Observer
{
	SectionObserver function;
	void *context;
} Observer;

/* An EXPLAIN (CBO) in progress. */
typedef struct Request
{
	MemoryContext memory;
	bool is_plain;    /* only ANALYZE was asked for */
	Node *execute;    /* the EXECUTE, or CREATE TABLE AS EXECUTE, to explain; or NULL */
	ExplainState *es; /* NULL until step 2 */

	/* Its address tells the explained statement from those that functions plan on the way. */
	const char *source_text;
	List *plans; /* RecordedPlan, newest first */
	const char *note;
	StringInfo drawing; /* under FORMAT DOT, which replaces all other output */
	Observer observer;
} Request;

static Request *request = NULL;
static Observer next_observer; /* for the next request */

static ProcessUtility_hook_type next_process_utility;
static ExplainOneQuery_hook_type next_explain_one_query;
static planner_hook_type next_planner;
static ExecutorStart_hook_type next_executor_start;
static ExecutorEnd_hook_type next_executor_end;

/* EXPLAIN EXECUTE bypasses ExplainOneQuery's hook, so this empty query goes there in its place. */
static Node *
stand_in_query(void)
{
	Query *query = makeNode(Query);

	query->commandType = CMD_SELECT;
	query->canSetTag = true;
	query->jointree = makeFromExpr(NIL, NULL);
	return (Node *) query;
}

/* PostgreSQL writes text, without a summary to follow, and the drawing takes its place. */
static bool
take_dot_format(List **options)
{
	DefElem *format = NULL;
	ListCell *cell;

	foreach (cell, *options)
		if (strcmp(lfirst_node(DefElem, cell)->defname, "format") == 0)
			format = lfirst(cell);
	if (format == NULL || strcmp(defGetString(format), "dot") != 0)
		return false;
	*options = lappend(list_delete_ptr(*options, format),
	                   makeDefElem("summary", (Node *) makeBoolean(false), -1));
	*options = lappend(*options, makeDefElem("format", (Node *) makeString("text"), -1));
	return true;
}

static void explain_one_query(Query *query, int cursor_options, IntoClause *into, ExplainState *es,
                              const char *text, ParamListInfo params,
                              QueryEnvironment *environment);

/* Takes the option out of a copy of *statement. Returns NULL if there will be nothing to add. */
static Request *
take_request(PlannedStmt **statement)
{
	const ExplainStmt *original = (const ExplainStmt *) (*statement)->utilityStmt;
	List *other_options = NIL;
	bool is_wanted = false;
	bool may_analyze = false;
	ListCell *cell;

	foreach (cell, original->options)
	{
		DefElem *option = lfirst(cell);

		if (strcmp(option->defname, OPTION_NAME) == 0)
			is_wanted = defGetBoolean(option);
		else
			other_options = lappend(other_options, option);
		may_analyze |= cbo_enable && strcmp(option->defname, "analyze") == 0;
	}
	if (list_length(other_options) == list_length(original->options) && !may_analyze)
		return NULL;

	*statement = copyObjectImpl(*statement);

	ExplainStmt *explain = (ExplainStmt *) (*statement)->utilityStmt;
	Node *utility = castNode(Query, explain->query)->utilityStmt;

	explain->options = other_options;

	/* Another library's hook might keep a stand-in from coming here. */
	if (!is_wanted &&
	    (!may_analyze || (utility != NULL && ExplainOneQuery_hook != explain_one_query)))
		return NULL;

	Request *taken = palloc0(sizeof(Request));

	taken->memory = CurrentMemoryContext;
	taken->is_plain = !is_wanted;
	taken->observer = next_observer;
	next_observer = (Observer){0};
	if (is_wanted && take_dot_format(&explain->options))
		taken->drawing = makeStringInfo();
	if (find_execute(utility) != NULL)
	{
		taken->execute = utility;
		explain->query = stand_in_query();
	}
	return taken;
}

/* Apart from its caller, whose variables change and so could not be trusted after a longjmp. */
static pg_noinline void
run_explain(Request *taken, PlannedStmt *statement, const char *text, bool is_read_only,
            ProcessUtilityContext context, ParamListInfo params, QueryEnvironment *environment,
            DestReceiver *destination, QueryCompletion *completion)
{
	Request *outer = request;

	request = taken;
	PG_TRY();
	{
		next_process_utility(statement, text, is_read_only, context, params, environment,
		                     destination, completion);
	}
	PG_FINALLY();
	{
		request = outer;
	}
	PG_END_TRY();
}

static void
process_utility(PlannedStmt *statement, const char *text, bool is_read_only,
                ProcessUtilityContext context, ParamListInfo params, QueryEnvironment *environment,
                DestReceiver *destination, QueryCompletion *completion)
{
	if (!IsA(statement->utilityStmt, ExplainStmt))
	{
		next_process_utility(statement, text, is_read_only, context, params, environment,
		                     destination, completion);
		return;
	}

	Request *taken = take_request(&statement);

	run_explain(taken, statement, text, is_read_only, context, params, environment, destination,
	            completion);
}

/* A cached plan has no record, so the plan cache is made to plan the statement again. */
static void
explain_prepared(ExplainState *es, const char *text, ParamListInfo params,
                 QueryEnvironment *environment)
{
	const PreparedStatement *prepared =
	    FetchPreparedStatement(find_execute(request->execute)->name, true);
	CachedPlanSource *source = prepared->plansource;

	if (source->gplan != NULL && !request->is_plain)
	{
		source->gplan->is_valid = false;
		request->note = "the prepared statement was planned again";
	}
	request->source_text = source->query_string;
	cbo_explain_utility(request->execute, es, text, params, environment);

	/* A plan made for EXPLAIN may have hypopg's indexes, which no execution could open. */
	if (source->gplan != NULL && !es->analyze)
		source->gplan->is_valid = false;
}

static void
explain_one_query(Query *query, int cursor_options, IntoClause *into, ExplainState *es,
                  const char *text, ParamListInfo params, QueryEnvironment *environment)
{
	if (request != NULL && request->es == NULL)
	{
		request->es = es;
		request->source_text = text;
		if (request->execute != NULL)
		{
			explain_prepared(es, text, params, environment);
			return;
		}
	}
	next_explain_one_query(query, cursor_options, into, es, text, params, environment);
}

/* The same for a plan and its copy: copying turns an empty array into a null pointer. */
static char *
text_of_plan(const PlannedStmt *plan)
{
	return nodeToString(copyObjectImpl(plan));
}

static void
keep_record(const Recording *recording, const PlannedStmt *plan, const List *hint_names)
{
	MemoryContext caller = MemoryContextSwitchTo(request->memory);
	RecordedPlan *recorded = palloc0(sizeof(RecordedPlan));

	if (request->execute != NULL)
		recorded->plan_text = text_of_plan(plan);
	else
		recorded->plan = plan;
	recorded->decisions = record_decisions(recording, plan);
	recorded->decisions->hint_names = copyObjectImpl(hint_names);
	request->plans = lcons(recorded, request->plans);
	MemoryContextSwitchTo(caller);
}

static PlannedStmt *
plan_with_record(Query *query, const char *text, int cursor_options, ParamListInfo params)
{
	if (request == NULL || request->is_plain || request->es == NULL || text != request->source_text)
		return next_planner(query, text, cursor_options, params);

	const List *hint_names = request->es->analyze ? names_for_hints(query) : NIL;
	Recording *recording = record_start(request->memory, request->es->costs);
	PlannedStmt *volatile plan;

	PG_TRY();
	{
		plan = next_planner(query, text, cursor_options, params);
	}
	PG_FINALLY();
	{
		record_stop(recording);
	}
	PG_END_TRY();
	keep_record(recording, matview_carried_plan(plan) != NULL ? matview_carried_plan(plan) : plan,
	            hint_names);
	return plan;
}

/* Starting a plan may write to it, so a copy must be recognized before that. */
static void
executor_start(QueryDesc *query, int flags)
{
	if (request != NULL && request->execute != NULL && request->plans != NIL &&
	    query->sourceText == request->source_text)
	{
		const char *plan_text = text_of_plan(query->plannedstmt);
		ListCell *cell;

		foreach (cell, request->plans)
		{
			RecordedPlan *recorded = lfirst(cell);

			if (strcmp(recorded->plan_text, plan_text) == 0)
				recorded->plan = query->plannedstmt;
		}
	}
	next_executor_start(query, flags);
}

static const Decisions *
find_decisions(const PlannedStmt *plan)
{
	ListCell *cell;

	foreach (cell, request->plans)
	{
		const RecordedPlan *recorded = lfirst(cell);

		if (recorded->plan == plan)
			return recorded->decisions;
	}

	Decisions *none = palloc0(sizeof(Decisions));

	none->aside_reason = matview_carried_plan(plan) != NULL
	                         ? "the materialized view that was planned for could not be used"
	                         : "another extension made or replaced the plan";
	none->relations = palloc0((list_length(plan->rtable) + 1) * sizeof(RelationNote));
	return none;
}

static void
deliver_section(ExplainState *es, const QueryDesc *query)
{
	Section section =
	    explain_build_section(es, query, find_decisions(query->plannedstmt), request->note);

	if (request->observer.function != NULL)
		request->observer.function(es, &section, request->observer.context);
	else if (request->drawing == NULL)
		explain_print_section(es, &section);
	else
	{
		explain_print_dot(request->drawing, es, section.tree, section.details);
		resetStringInfo(es->str);
		appendStringInfoString(es->str, request->drawing->data);
	}
}

static void
executor_end(QueryDesc *query)
{
	/* EXPLAIN sets pstmt when it prints a plan, and ends that plan's execution next. */
	if (request != NULL && request->es != NULL && request->es->pstmt == query->plannedstmt)
	{
		if (request->is_plain)
			explain_print_filters(request->es, query);
		else
			deliver_section(request->es, query);
		request->es->pstmt = NULL;
	}
	next_executor_end(query);
}

List *
explain_observed(const char *command, SectionObserver observer, void *context)
{
	List *volatile lines;

	next_observer = (Observer){observer, context};
	PG_TRY();
	{
		lines = explain_output(command);
	}
	PG_FINALLY();
	{
		next_observer = (Observer){0};
	}
	PG_END_TRY();
	return lines;
}

void
explain_option_init(void)
{
	next_process_utility = ProcessUtility_hook ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = process_utility;
	next_explain_one_query = ExplainOneQuery_hook ? ExplainOneQuery_hook : cbo_explain_one_query;
	ExplainOneQuery_hook = explain_one_query;
	next_planner = planner_hook ? planner_hook : standard_planner;
	planner_hook = plan_with_record;
	next_executor_start = ExecutorStart_hook ? ExecutorStart_hook : standard_ExecutorStart;
	ExecutorStart_hook = executor_start;
	next_executor_end = ExecutorEnd_hook ? ExecutorEnd_hook : standard_ExecutorEnd;
	ExecutorEnd_hook = executor_end;
}
