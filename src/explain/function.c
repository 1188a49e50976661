/* cbo.explain(): EXPLAIN (CBO) as a function, whose output SQL can read. */
#include "postgres.h"

#include "executor/spi.h"
#include "funcapi.h"
#include "parser/parser.h"
#include "tcop/utility.h"
#include "utils/builtins.h"

#include "explain/function.h"
#include "explain/option.h"
#include "trees/statements.h"

PG_FUNCTION_INFO_V1(cbo_explain);

/* NULL unless the text holds exactly one statement. */
static Node *
parse_statement(char *text)
{
	ErrorContextCallback callback = {error_context_stack, point_into_text, text};

	error_context_stack = &callback;

	List *statements = raw_parser(text, RAW_PARSE_DEFAULT);

	error_context_stack = callback.previous;
	return list_length(statements) == 1 ? linitial_node(RawStmt, statements)->stmt : NULL;
}

static bool
is_explainable(const Node *statement)
{
	switch (nodeTag(statement))
	{
		case T_SelectStmt:
		case T_InsertStmt:
		case T_UpdateStmt:
		case T_DeleteStmt:
		case T_MergeStmt:
		case T_DeclareCursorStmt:
		case T_CreateTableAsStmt:
		case T_RefreshMatViewStmt:
		case T_ExecuteStmt:
			return true;
		default:
			return false;
	}
}

Node *
explainable_statement(char *query)
{
	Node *statement = parse_statement(query);

	if (statement == NULL)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		                errmsg("query must be exactly one statement"),
		                errhint("Call the function once for each statement.")));
	if (!is_explainable(statement))
		ereport(ERROR,
		        (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		         errmsg("cannot explain %s", CreateCommandName(statement)),
		         errhint("Pass a statement that EXPLAIN accepts, without the word EXPLAIN.")));
	return statement;
}

/*
 * "EXPLAIN (CBO, options)". Options that closed the parenthesis could begin a statement of their
 * own, so they are first tried before an EXECUTE, which then must be all that is explained.
 */
static char *
explain_command(const char *options)
{
	if (options[strspn(options, " \t\r\n\f")] == '\0')
		return "EXPLAIN (CBO)";

	char *command = psprintf("EXPLAIN (CBO, %s\n)", options); /* they may end in a comment */
	const Node *trial = parse_statement(psprintf("%s EXECUTE query", command));

	if (trial == NULL || !IsA(((const ExplainStmt *) trial)->query, ExecuteStmt))
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		                errmsg("options must be a list of EXPLAIN options"),
		                errhint("Write them without parentheses, as in 'ANALYZE, FORMAT JSON'.")));
	return command;
}

List *
explain_output(const char *command)
{
	int outcome = SPI_execute(command, false, 0);
	List *lines = NIL;

	if (outcome != SPI_OK_UTILITY || SPI_tuptable == NULL)
		elog(ERROR, "EXPLAIN failed: %s", SPI_result_code_string(outcome));
	for (uint64 i = 0; i < SPI_tuptable->numvals; i++)
		lines = lappend(lines, SPI_getvalue(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, 1));
	return lines;
}

Datum
cbo_explain(PG_FUNCTION_ARGS)
{
	const ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	char *query = text_to_cstring(PG_GETARG_TEXT_PP(0));
	const char *command = explain_command(text_to_cstring(PG_GETARG_TEXT_PP(1)));
	ListCell *cell;

	explainable_statement(query);
	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	SPI_connect();
	foreach (cell, explain_output(psprintf("%s %s", command, query)))
	{
		Datum line = CStringGetTextDatum(lfirst(cell));
		bool is_null = false;

		tuplestore_putvalues(result->setResult, result->setDesc, &line, &is_null);
	}
	SPI_finish();
	return (Datum) 0;
}
