/* Plans a statement under its hints, and says what became of each. */
#include "postgres.h"

#include "miscadmin.h"
#include "optimizer/planner.h"
#include "utils/memutils.h"

#include "hints/attached.h"
#include "hints/hint.h"
#include "hints/hints.h"
#include "hints/pg_hint_plan.h"
#include "hints/plans.h"
#include "hints/plpgsql_source.h"
#include "monitor/activity.h"
#include "settings.h"
#include "statement/record.h"
#include "stats/stats.h"

/* EXPLAIN plans again without each hint in use; with more than this many, once without them all. */
#define MOST_TRIALS 8

/* Below this ratio of costs, the difference is within what estimates can tell. */
#define COSTLY_RATIO 1.5

/* The planner's arguments. */
typedef struct Request
{
	Query *query;
	const char *text;
	int cursor_options;
	ParamListInfo params;
} Request;

typedef struct Attempt
{
	const PlannedStmt *plan;
	const Outcome *outcomes;
} Attempt;

StatementHints *statement_hints;

static planner_hook_type next_planner;

const char *
hints_aside_reason(void)
{
	return statement_hints != NULL ? statement_hints->aside_reason : NULL;
}

bool
hints_name_tables(void)
{
	ListCell *cell;

	foreach (cell, statement_hints != NULL ? statement_hints->hints : NIL)
		if (hint_is_in_force(lfirst(cell)))
			return true;
	return false;
}

bool
hints_are_on_trial(void)
{
	return statement_hints != NULL && statement_hints->is_on_trial;
}

static Outcome *
new_outcomes(const StatementHints *hints)
{
	return MemoryContextAllocZero(hints->context, sizeof(Outcome) * list_length(hints->hints));
}

void
hints_close_attempt(const PlannedStmt *plan)
{
	if (statement_hints == NULL)
		return;

	Attempt *attempt = palloc(sizeof(Attempt));

	*attempt = (Attempt){plan, statement_hints->outcomes};
	statement_hints->attempts = lappend(statement_hints->attempts, attempt);
	statement_hints->outcomes = new_outcomes(statement_hints);
}

/* Another extension may have replaced the plan. It is then taken for the first that was made. */
static const Outcome *
outcomes_of(const StatementHints *hints, const PlannedStmt *plan)
{
	ListCell *cell;

	foreach (cell, hints->attempts)
		if (((Attempt *) lfirst(cell))->plan == plan)
			return ((Attempt *) lfirst(cell))->outcomes;
	return hints->attempts != NIL ? ((Attempt *) linitial(hints->attempts))->outcomes
	                              : hints->outcomes;
}

static int
tables_obeying(const Outcome *outcome)
{
	return outcome->obstacle == NULL ? outcome->tables_reached : 0;
}

bool
hints_fare_as_well(const PlannedStmt *plan, const PlannedStmt *rival)
{
	if (statement_hints == NULL)
		return true;

	const Outcome *ours = outcomes_of(statement_hints, plan);
	const Outcome *theirs = outcomes_of(statement_hints, rival);

	for (int i = 0; i < list_length(statement_hints->hints); i++)
		if (tables_obeying(&ours[i]) < tables_obeying(&theirs[i]))
			return false;
	return true;
}

/* "hints" is NULL for a statement that a function plans in the midst of a hinted one. */
static pg_noinline PlannedStmt *
plan_under(StatementHints *hints, const Request *request)
{
	StatementHints *enclosing = statement_hints;
	PlannedStmt *volatile plan;

	if (hints != NULL)
	{
		hints->outcomes = new_outcomes(hints);
		hints->attempts = NIL;
	}
	statement_hints = hints;
	PG_TRY();
	{
		plan =
		    next_planner(request->query, request->text, request->cursor_options, request->params);
	}
	PG_FINALLY();
	{
		statement_hints = enclosing;
	}
	PG_END_TRY();
	return plan;
}

/* NULL if it was used. */
static const char *
why_unused(const Hint *hint, const Outcome *outcome)
{
	if (hint->flaw != NULL || hint->relations == NIL)
		return hint->flaw;
	if (outcome->obstacle != NULL || outcome->tables_reached > 0)
		return outcome->obstacle;
	if (list_length(hint->relations) > 1)
		return "its tables are not in one join";
	return hint->kind == HINT_ROW_COUNT ? "the plan does not read its table as such"
	                                    : "its table is in no join";
}

static void
warn_of_unused(const Hint *hint, const char *reason)
{
	bool is_unknown = hint->kind == HINT_UNKNOWN || hint->kind == HINT_OF_PG_HINT_PLAN;

	ereport(WARNING, errcode(ERRCODE_WARNING),
	        errmsg("hint \"%s\" was not used: %s", hint->text, reason),
	        hint->is_attached ? errdetail("It is attached to the statement's query id.") : 0,
	        is_unknown ? errhint("pg_cbo's hints are " HINT_KEYWORDS ".") : 0);
}

/* The record is open to a caller that is inside the planner. */
static bool
is_being_explained(void)
{
	record_planner_enter();

	bool is_active = record_is_active();

	record_planner_leave();
	return is_active;
}

static RecordMark
mark_record(void)
{
	record_planner_enter();

	RecordMark mark = record_mark();

	record_planner_leave();
	return mark;
}

static PlannedStmt *
plan_without(const StatementHints *hints, const Request *request, List *withheld)
{
	StatementHints trial = {CurrentMemoryContext, .aside_reason = hints->aside_reason,
	                        .is_on_trial = true};
	Request again = *request;
	ListCell *cell;

	foreach (cell, hints->hints)
	{
		Hint *hint = memcpy(palloc(sizeof(Hint)), lfirst(cell), sizeof(Hint));

		hint->is_withheld = list_member_ptr(withheld, lfirst(cell));
		if (hint->is_withheld && hint->kind == HINT_NO_CBO)
			trial.aside_reason = NULL;
		trial.hints = lappend(trial.hints, hint);
	}

	/* Without an identifier, pg_stat_statements does not count a further planning. */
	again.query = copyObject(request->query);
	again.query->queryId = 0;

	RecordMark first_note = mark_record();
	PlannedStmt *plan = plan_under(&trial, &again);

	record_planner_enter();
	record_discard(first_note, record_mark());
	record_planner_leave();
	return plan;
}

/* Plans the statement without some hints, and notes the difference. */
static void
judge_hints(const StatementHints *hints, const Request *request, const PlannedStmt *plan,
            List *withheld, HintNote *notes)
{
	MemoryContext scratch =
	    AllocSetContextCreate(CurrentMemoryContext, "pg_cbo hint trial", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	const PlannedStmt *other = plan_without(hints, request, withheld);
	bool is_same = plans_have_same_shape(plan, other);
	double ratio = plan->planTree->total_cost / Max(other->planTree->total_cost, 1);
	bool same_rows = true;
	ListCell *cell;

	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);

	/* Costs that rest on different row counts cannot be compared. */
	foreach (cell, withheld)
		same_rows &= ((Hint *) lfirst(cell))->kind != HINT_ROW_COUNT &&
		             ((Hint *) lfirst(cell))->kind != HINT_NO_CBO;
	foreach (cell, withheld)
	{
		HintNote *note = &notes[((Hint *) lfirst(cell))->number];

		note->is_needless = is_same;
		if (!is_same && same_rows && ratio >= COSTLY_RATIO)
			note->cost_ratio = ratio;
	}
}

static void
explain_hints(const StatementHints *hints, const Request *unplanned, const PlannedStmt *plan,
              HintNote *notes)
{
	List *used = NIL;
	ListCell *cell;

	foreach (cell, hints->hints)
	{
		Hint *hint = lfirst(cell);

		if (notes[hint->number].unused_reason == NULL && hint->kind != HINT_OF_PG_HINT_PLAN)
			used = lappend(used, hint);
	}
	if (list_length(used) > MOST_TRIALS)
		judge_hints(hints, unplanned, plan, used, notes);
	else
		foreach (cell, used)
			judge_hints(hints, unplanned, plan, list_make1(lfirst(cell)), notes);
	record_planner_enter();
	for (int i = 0; i < list_length(hints->hints); i++)
		record_hint(&notes[i]);
	record_planner_leave();
}

static pg_noinline PlannedStmt *
plan_with_hints(StatementHints *hints, const Request *request)
{
	Request unplanned = *request;
	ListCell *cell;

	unplanned.query = is_being_explained() ? copyObject(request->query) : NULL;

	PlannedStmt *plan = plan_under(hints, request);
	const Outcome *outcomes = outcomes_of(hints, plan);
	HintNote *notes = palloc(sizeof(HintNote) * list_length(hints->hints));

	foreach (cell, hints->hints)
	{
		const Hint *hint = lfirst(cell);
		const char *reason = why_unused(hint, &outcomes[hint->number]);

		notes[hint->number] = (HintNote){.text = hint->text,
		                                 .is_attached = hint->is_attached,
		                                 .is_foreign = hint->kind == HINT_OF_PG_HINT_PLAN,
		                                 .unused_reason = reason};
		if (reason != NULL)
			warn_of_unused(hint, reason);
		else if (hint->kind == HINT_MAPJOIN)
			plan_mark_map_joins(plan, ((NamedRelation *) linitial(hint->relations))->members);
	}
	monitor_count_hinted(hints->aside_reason);
	if (unplanned.query != NULL)
		explain_hints(hints, &unplanned, plan, notes);
	return plan;
}

static PlannedStmt *
on_planner(Query *query, const char *text, int cursor_options, ParamListInfo params)
{
	bool is_active = cbo_enable && stats_available();
	StatementHints *hints = is_active ? hints_read(query, text) : NULL;

	if (is_active)
		pg_hint_plan_check_order();
	if (hints == NULL && statement_hints == NULL)
		return next_planner(query, text, cursor_options, params);

	Request request = {query, text, cursor_options, params};

	return hints != NULL ? plan_with_hints(hints, &request) : plan_under(NULL, &request);
}

void
hints_init(void)
{
	next_planner = planner_hook != NULL ? planner_hook : standard_planner;
	planner_hook = on_planner;
	attached_hints_init();
	plpgsql_source_init();
	pg_hint_plan_note_order();
}
