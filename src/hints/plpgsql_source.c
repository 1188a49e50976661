/*
 * PL/pgSQL hands on a query from its first word, so a hint before that is read from the function's
 * source. The running function is found among the error contexts. PL/pgSQL's plugin interface
 * would tell too, but it has room for one plugin, which a debugger or profiler needs.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_proc.h"
#include "parser/analyze.h"
#include "parser/parser.h"
#include "plpgsql.h"
#include "utils/builtins.h"
#include "utils/syscache.h"

#include "hints/plpgsql_source.h"
#include "hints/scanner.h"

/* So many functions are remembered to have no hints, which saves decompressing their source. */
#define REMEMBERED_FUNCTIONS 256

/* A version of a row of pg_proc. */
typedef struct FunctionVersion
{
	TransactionId xmin;
	ItemPointerData place;
} FunctionVersion;

typedef void (*ParserSetup)(ParseState *state, PLpgSQL_expr *expression);

const char *running_do_block;

static post_parse_analyze_hook_type next_post_parse_analyze;
static FunctionVersion unhinted[REMEMBERED_FUNCTIONS];

/* Both are private to PL/pgSQL, and NULL until it has been seen at work. */
static PreParseColumnRefHook column_hook;
static void (*context_callback)(void *state);

static bool
is_parsed_for_plpgsql(const ParseState *state)
{
	if (state->p_pre_columnref_hook == NULL || state->p_paramref_hook == NULL)
		return false;
	if (column_hook == NULL)
	{
		ParseState sample = {0};
		ParserSetup set_up = (ParserSetup) load_external_function(
		    "$libdir/plpgsql", "plpgsql_parser_setup", true, NULL);

		set_up(&sample, NULL);
		column_hook = sample.p_pre_columnref_hook;
	}
	return state->p_pre_columnref_hook == column_hook;
}

/* The context around SPI's own, which is the innermost while it analyzes or plans. */
static const ErrorContextCallback *
context_of_caller(void)
{
	return error_context_stack != NULL ? error_context_stack->previous : NULL;
}

static void
on_post_parse_analyze(ParseState *state, Query *query, JumbleState *jumble)
{
	const ErrorContextCallback *caller = context_of_caller();

	if (caller != NULL && is_parsed_for_plpgsql(state))
	{
		const PLpgSQL_function *function = ((const PLpgSQL_expr *) state->p_ref_hook_state)->func;

		if (function != NULL && function->cur_estate != NULL && caller->arg == function->cur_estate)
			context_callback = caller->callback;
	}
	if (next_post_parse_analyze != NULL)
		next_post_parse_analyze(state, query, jumble);
}

void
plpgsql_source_init(void)
{
	next_post_parse_analyze = post_parse_analyze_hook;
	post_parse_analyze_hook = on_post_parse_analyze;
}

static const char *
if_hinted(const char *source)
{
	return source != NULL && strstr(source, HINT_MARK) != NULL ? source : NULL;
}

/* NULL if it has no hints. */
static const char *
source_of_function(Oid function)
{
	HeapTuple row = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	FunctionVersion *known = &unhinted[function % REMEMBERED_FUNCTIONS];
	const char *source = NULL;

	if (!HeapTupleIsValid(row))
		return NULL;

	FunctionVersion version = {HeapTupleHeaderGetRawXmin(row->t_data), row->t_self};

	if (known->xmin != version.xmin || !ItemPointerEquals(&known->place, &version.place))
	{
		bool is_null;
		Datum body = SysCacheGetAttr(PROCOID, row, Anum_pg_proc_prosrc, &is_null);

		source = if_hinted(is_null ? NULL : TextDatumGetCString(body));
		if (source == NULL)
			*known = version;
	}
	ReleaseSysCache(row);
	return source;
}

/* A bound cursor's query stands in its declaration. */
static int
line_of_query(const PLpgSQL_execstate *state)
{
	const PLpgSQL_stmt *statement = state->err_stmt;
	const PLpgSQL_var *cursor = NULL;

	if (statement->cmd_type == PLPGSQL_STMT_FORC)
		cursor = (PLpgSQL_var *) state->datums[((const PLpgSQL_stmt_forc *) statement)->curvar];
	else if (statement->cmd_type == PLPGSQL_STMT_OPEN)
		cursor = (PLpgSQL_var *) state->datums[((const PLpgSQL_stmt_open *) statement)->curvar];
	return cursor != NULL && cursor->cursor_explicit_expr != NULL ? cursor->lineno
	                                                              : statement->lineno;
}

List *
plpgsql_leading_hints(const char *text)
{
	const ErrorContextCallback *caller = context_of_caller();

	if (caller == NULL || caller->callback != context_callback || text == NULL)
		return NIL;

	const PLpgSQL_execstate *state = caller->arg;
	const char *source = OidIsValid(state->func->fn_oid) ? source_of_function(state->func->fn_oid)
	                                                     : if_hinted(running_do_block);

	if (source == NULL || state->err_stmt == NULL)
		return NIL;

	SqlText body = {source, strlen(source), !standard_conforming_strings};
	HintComment comments[HINT_MAX_COMMENTS + 1];
	int count = hint_scan_body(&body, line_of_query(state), text, comments, lengthof(comments));
	List *hints = NIL;

	for (int i = 0; i < Min(count, (int) lengthof(comments)); i++)
		hints = lappend(hints,
		                pnstrdup(source + comments[i].start, comments[i].end - comments[i].start));
	return hints;
}
