/* The utility statements that hints concern: DO, whose body may have some, and EXECUTE. */
#include "postgres.h"

#include "commands/defrem.h"
#include "tcop/utility.h"

#include "hints/hint.h"
#include "hints/hints.h"
#include "hints/plpgsql_source.h"
#include "settings.h"
#include "stats/stats.h"
#include "trees/statements.h"

static ProcessUtility_hook_type next_process_utility;

static bool
executes_prepared(const Node *statement)
{
	if (IsA(statement, ExplainStmt))
		statement = castNode(Query, ((const ExplainStmt *) statement)->query)->utilityStmt;
	return find_execute(statement) != NULL;
}

/* A prepared statement's plan is shared by its executions, so one of them cannot have its own. */
static void
warn_of_hints_on_execute(const PlannedStmt *statement, const char *text)
{
	const char *hints = hints_first_comment(statement, text);

	if (hints != NULL && stats_available())
		ereport(WARNING, errcode(ERRCODE_WARNING),
		        errmsg("hint \"%s\" was not used: EXECUTE takes no hints", hints),
		        errhint("Put it in PREPARE."));
}

static const char *
body_of(const DoStmt *block)
{
	ListCell *cell;

	foreach (cell, block->args)
		if (strcmp(lfirst_node(DefElem, cell)->defname, "as") == 0)
			return defGetString(lfirst(cell));
	return NULL;
}

static void
process_utility(PlannedStmt *statement, const char *text, bool is_read_only,
                ProcessUtilityContext context, ParamListInfo params, QueryEnvironment *environment,
                DestReceiver *destination, QueryCompletion *completion)
{
	const char *enclosing = running_do_block;

	if (IsA(statement->utilityStmt, DoStmt))
		running_do_block = body_of((const DoStmt *) statement->utilityStmt);
	else if (cbo_enable && executes_prepared(statement->utilityStmt))
		warn_of_hints_on_execute(statement, text);
	PG_TRY();
	{
		next_process_utility(statement, text, is_read_only, context, params, environment,
		                     destination, completion);
	}
	PG_FINALLY();
	{
		running_do_block = enclosing;
	}
	PG_END_TRY();
}

void
hints_utility_init(void)
{
	next_process_utility = ProcessUtility_hook ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = process_utility;
}
