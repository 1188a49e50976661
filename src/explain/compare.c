/* cbo.compare(): PostgreSQL's plan and pg_cbo's, side by side. */
#include "postgres.h"

#include <math.h>

#include "executor/spi.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/guc.h"

#include "compat.h"
#include "explain/function.h"
#include "explain/names.h"
#include "explain/option.h"
#include "explain/trial_run.h"

/* The first run warms the caches for the second, so both sides take turns while that is cheap. */
#define MOST_ROUNDS 5
#define ROUNDS_MILLISECONDS 2000.0

#define PLANNING_TIME_LABEL "Planning Time: "

typedef struct Estimate
{
	char *tables;
	double rows;
} Estimate;

typedef struct Side
{
	bool is_enabled;
	MemoryContext memory;
	List *plan; /* lines */
	char *planning_time;
	List *orders; /* one for each statement that rules make of the query */
	List *rewrites;
	List *estimates;
	double rows;
	TrialRun run;
} Side;

PG_FUNCTION_INFO_V1(cbo_compare);

static int
compare_strings(const ListCell *a, const ListCell *b)
{
	return strcmp(lfirst(a), lfirst(b));
}

/* By the query's own aliases, in alphabetical order, so that both plans name a set alike. */
static char *
tables_of(const ExplainState *es, Relids relids)
{
	List *aliases = NIL;

	for (int index = -1; (index = bms_next_member(relids, index)) >= 0;)
		aliases = lappend(aliases,
		                  pstrdup(quote_identifier(rt_fetch(index, es->rtable)->eref->aliasname)));
	list_sort(aliases, compare_strings);
	return join_strings(aliases, ", ");
}

static bool
is_one_table(const TreeNode *node)
{
	return node->inputs == NIL || (strcmp(node->operation, "Append") == 0 &&
	                               bms_membership(node->relids) == BMS_SINGLETON);
}

static char *
join_order(const ExplainState *es, const TreeNode *node)
{
	check_stack_depth();
	if (is_one_table(node))
		return tables_of(es, node->relids);
	if (node->join_type == NULL)
		return join_order(es, linitial(node->inputs));
	return psprintf("(%s %s %s)", join_order(es, linitial(node->inputs)),
	                IsA(node->state, NestLoopState) ? "loop" : node->algorithm,
	                join_order(es, llast(node->inputs)));
}

static const Estimate *
find_estimate(const Side *side, const char *tables)
{
	ListCell *cell;

	foreach (cell, side->estimates)
		if (strcmp(((Estimate *) lfirst(cell))->tables, tables) == 0)
			return lfirst(cell);
	return NULL;
}

static void
collect_estimates(Side *side, const ExplainState *es, const TreeNode *node)
{
	ListCell *cell;

	check_stack_depth();
	foreach (cell, list_concat_copy(node->subplans, node->inputs))
		collect_estimates(side, es, lfirst(cell));
	if (!node->is_whole_relation)
		return;

	Estimate *estimate = palloc(sizeof(Estimate));

	*estimate = (Estimate){tables_of(es, node->relids), node->rows};
	if (find_estimate(side, estimate->tables) == NULL)
		side->estimates = lappend(side->estimates, estimate);
}

static void
observe_plan(const ExplainState *es, const Section *section, void *context)
{
	const TreeNode *tree = section->tree;
	Side *side = context;
	MemoryContext caller = MemoryContextSwitchTo(side->memory);
	ListCell *cell;

	side->orders = lappend(side->orders, join_order(es, tree));
	side->rows = tree->rows;
	foreach (cell, section->decisions->rewrites)
		side->rewrites = lappend(side->rewrites, pstrdup(((RewriteNote *) lfirst(cell))->name));
	collect_estimates(side, es, tree);
	MemoryContextSwitchTo(caller);
}

/* Returns the level to go back to. An error goes back by itself. */
static int
take_side(const Side *side)
{
	int level = NewGUCNestLevel();

	set_config_option("cbo.enable", side->is_enabled ? "on" : "off", PGC_USERSET, PGC_S_SESSION,
	                  GUC_ACTION_SAVE, true, 0, false);
	return level;
}

static void
plan_side(Side *side, const char *query)
{
	int level = take_side(side);
	ListCell *cell;

	side->memory = CurrentMemoryContext;
	foreach (cell, explain_observed(psprintf("EXPLAIN (CBO, COSTS OFF, SUMMARY) %s", query),
	                                observe_plan, side))
	{
		char *line = lfirst(cell);

		if (strncmp(line, PLANNING_TIME_LABEL, strlen(PLANNING_TIME_LABEL)) == 0)
			side->planning_time = line + strlen(PLANNING_TIME_LABEL);
		else
			side->plan = lappend(side->plan, line);
	}
	AtEOXact_GUC(true, level);
}

static double
run_side(Side *side, const char *query)
{
	int level = take_side(side);
	TrialRun run = run_read_only(query);

	AtEOXact_GUC(true, level);
	if (side->run.milliseconds == 0 || run.milliseconds < side->run.milliseconds)
		side->run = run;
	return run.milliseconds;
}

typedef enum Verdict
{
	BY_TEXT,
	UNJUDGED
} Verdict;

static void
add_row(const ReturnSetInfo *result, const char *item, const char *theirs, const char *ours,
        Verdict verdict)
{
	bool nulls[] = {false, theirs == NULL, ours == NULL,
	                verdict == UNJUDGED || theirs == NULL || ours == NULL};
	Datum values[] = {CStringGetTextDatum(item), theirs != NULL ? CStringGetTextDatum(theirs) : 0,
	                  ours != NULL ? CStringGetTextDatum(ours) : 0,
	                  BoolGetDatum(theirs != NULL && ours != NULL && strcmp(theirs, ours) != 0)};

	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

static char *
rows_in(const Side *side, const char *tables)
{
	const Estimate *estimate = find_estimate(side, tables);

	return estimate != NULL ? psprintf("%.0f", estimate->rows) : NULL;
}

static void
report_plans(const ReturnSetInfo *result, const Side *theirs, const Side *ours)
{
	ListCell *cell;

	add_row(result, "plan", join_strings(theirs->plan, "\n"), join_strings(ours->plan, "\n"),
	        BY_TEXT);
	add_row(result, "join order", join_strings(theirs->orders, "\n"),
	        join_strings(ours->orders, "\n"), BY_TEXT);
	add_row(result, "rewrites", "", join_strings(ours->rewrites, "\n"), BY_TEXT);
	foreach (cell, list_concat_copy(ours->estimates, theirs->estimates))
	{
		const char *tables = ((Estimate *) lfirst(cell))->tables;

		if (foreach_current_index(cell) < list_length(ours->estimates) ||
		    find_estimate(ours, tables) == NULL)
			add_row(result, psprintf("estimated rows of %s", tables), rows_in(theirs, tables),
			        rows_in(ours, tables), BY_TEXT);
	}
	add_row(result, "estimated rows", psprintf("%.0f", theirs->rows), psprintf("%.0f", ours->rows),
	        BY_TEXT);
	add_row(result, "planning time", theirs->planning_time, ours->planning_time, UNJUDGED);
}

static char *
result_in_words(const TrialRun *run)
{
	return psprintf(UINT64_FORMAT " row%s, checksum %08x%08x", run->rows, run->rows == 1 ? "" : "s",
	                (uint32) (run->checksum >> 32), (uint32) run->checksum);
}

static void
report_runs(const ReturnSetInfo *result, Side *theirs, Side *ours, const char *query)
{
	double spent = 0;

	for (int round = 0; round < MOST_ROUNDS && spent < ROUNDS_MILLISECONDS; round++)
	{
		spent += run_side(theirs, query);
		spent += run_side(ours, query);
	}
	add_row(result, "total time", psprintf("%.3f ms", theirs->run.milliseconds),
	        psprintf("%.3f ms", ours->run.milliseconds), UNJUDGED);
	add_row(result, "result", result_in_words(&theirs->run), result_in_words(&ours->run), BY_TEXT);
}

/* For a clear message. What this misses, the read-only transaction stops. */
static bool
only_reads(const Node *statement)
{
	const SelectStmt *select = (const SelectStmt *) statement;
	ListCell *cell;

	if (!IsA(statement, SelectStmt) || select->intoClause != NULL || select->lockingClause != NIL)
		return false;
	foreach (cell, select->withClause != NULL ? select->withClause->ctes : NIL)
		if (!IsA(lfirst_node(CommonTableExpr, cell)->ctequery, SelectStmt))
			return false;
	return true;
}

Datum
cbo_compare(PG_FUNCTION_ARGS)
{
	const ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	char *query = text_to_cstring(PG_GETARG_TEXT_PP(0));
	bool is_to_run = PG_GETARG_BOOL(1);
	const Node *statement = explainable_statement(query);
	Side theirs = {.is_enabled = false};
	Side ours = {.is_enabled = true};

	if (is_to_run && !only_reads(statement))
		ereport(ERROR, errcode(ERRCODE_READ_ONLY_SQL_TRANSACTION),
		        errmsg("cbo.compare runs only SELECT statements that write and lock nothing"),
		        errhint("Leave out \"run\" to compare the plans alone."));
	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	SPI_connect();
	plan_side(&theirs, query);
	plan_side(&ours, query);
	report_plans(result, &theirs, &ours);
	if (is_to_run)
		report_runs(result, &theirs, &ours, query);
	SPI_finish();
	return (Datum) 0;
}
