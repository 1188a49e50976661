/*
 * The grammar of hints. Commas are optional everywhere.
 *
 *     hint: keyword [ "(" { name | number | "(" ... ")" } ")" ]
 *     name: [ identifier "." ] identifier
 */
#include "hints/parser.h"

#include <stdlib.h>
#include <string.h>

#define QUOTED(text) #text
#define TEXT_OF(number) QUOTED(number)

#define MAX_NUMBER_BYTES 40

/* The server's own ceiling. */
#define MOST_ROWS 1e100

static const char *const keywords[] = {[HINT_MAPJOIN] = "mapjoin",
                                       [HINT_STREAMTABLE] = "streamtable",
                                       [HINT_JOIN_ORDER] = "join_order",
                                       [HINT_ROW_COUNT] = "row_count",
                                       [HINT_NO_CBO] = "no_cbo"};

static const char *const keywords_of_pg_hint_plan[] = {"bitmapscan",
                                                       "bitmapscanregexp",
                                                       "disableindex",
                                                       "hashjoin",
                                                       "indexonlyscan",
                                                       "indexonlyscanregexp",
                                                       "indexscan",
                                                       "indexscanregexp",
                                                       "leading",
                                                       "memoize",
                                                       "mergejoin",
                                                       "nestloop",
                                                       "nobitmapscan",
                                                       "nohashjoin",
                                                       "noindexonlyscan",
                                                       "noindexscan",
                                                       "nomemoize",
                                                       "nomergejoin",
                                                       "nonestloop",
                                                       "noseqscan",
                                                       "notidscan",
                                                       "parallel",
                                                       "rows",
                                                       "seqscan",
                                                       "set",
                                                       "tidscan",
                                                       NULL};

typedef struct Arguments
{
	SqlText text; /* ends at the closing parenthesis */
	size_t at;
	ParsedHint *hint;
	bool has_rows;
	int depth;
	int first_names[HINT_MAX_DEPTH]; /* in each open parenthesis */
} Arguments;

static HintKind
kind_of(const SqlText *text, Span word)
{
	for (HintKind kind = HINT_MAPJOIN; kind <= HINT_NO_CBO; kind++)
		if (sql_word_is(text, word.start, word.end, keywords[kind]))
			return kind;
	for (int i = 0; keywords_of_pg_hint_plan[i] != NULL; i++)
		if (sql_word_is(text, word.start, word.end, keywords_of_pg_hint_plan[i]))
			return HINT_OF_PG_HINT_PLAN;
	return HINT_UNKNOWN;
}

static size_t
skip_separators(const SqlText *text, size_t at)
{
	while (at < text->length)
	{
		size_t end = sql_skip_comment(text, at);

		if (end == at && !sql_is_space(text->text[at]) && text->text[at] != ',')
			return at;
		at = end > at ? end : at + 1;
	}
	return text->length;
}

/* The parenthesis that closes this one, or the text's end. */
static size_t
find_closing(const SqlText *text, size_t at)
{
	size_t open = 0;

	for (; at < text->length; at = skip_separators(text, at))
	{
		char c = text->text[at];

		open += c == '(';
		if (c == ')' && --open == 0)
			return at;
		at = c == '"' ? sql_skip_quoted(text, at, false) : at + 1;
	}
	return text->length;
}

static bool
take_identifier(Arguments *arguments, Span *identifier)
{
	size_t start = arguments->at;
	bool is_quoted = sql_char(&arguments->text, start) == '"';

	arguments->at = is_quoted ? sql_skip_quoted(&arguments->text, start, false)
	                          : sql_skip_word(&arguments->text, start);
	*identifier = (Span){start, arguments->at};
	return arguments->at <= arguments->text.length && arguments->at - start > (is_quoted ? 2 : 0);
}

/* An item that is not the first in its parentheses joins those before it. */
static void
finish_item(Arguments *arguments, int first_name)
{
	ParsedHint *hint = arguments->hint;
	int first_of_all = arguments->first_names[arguments->depth];

	if (first_name > first_of_all)
		hint->joins[hint->njoins++] = (Span){first_of_all, hint->nnames};
}

static const char *
take_name(Arguments *arguments)
{
	ParsedHint *hint = arguments->hint;
	HintName name = {{0, 0}, {0, 0}};
	bool is_name = take_identifier(arguments, &name.name);

	if (is_name && sql_char(&arguments->text, arguments->at) == '.')
	{
		arguments->at++;
		name.qualifier = name.name;
		is_name = take_identifier(arguments, &name.name);
	}
	if (!is_name)
		return "it has an argument that is not the name of a table";
	if (hint->nnames == HINT_MAX_NAMES)
		return "it names more than " TEXT_OF(HINT_MAX_NAMES) " tables";
	hint->names[hint->nnames++] = name;
	finish_item(arguments, hint->nnames - 1);
	return NULL;
}

static const char *
take_rows(Arguments *arguments)
{
	char number[MAX_NUMBER_BYTES + 1];
	size_t length = 0;
	char *end;

	for (; length < MAX_NUMBER_BYTES && arguments->at < arguments->text.length; length++)
	{
		number[length] = arguments->text.text[arguments->at];
		if (sql_is_space(number[length]) || number[length] == ',')
			break;
		arguments->at++;
	}
	number[length] = '\0';
	arguments->hint->rows = strtod(number, &end);
	arguments->has_rows = true;
	if (end != number + length || strspn(number, "0123456789.eE+-") != length ||
	    !(arguments->hint->rows >= 0 && arguments->hint->rows <= MOST_ROWS))
		return "its row count is not a number from 0 to " TEXT_OF(MOST_ROWS);
	return NULL;
}

static const char *
take_parenthesis(Arguments *arguments)
{
	ParsedHint *hint = arguments->hint;

	if (arguments->text.text[arguments->at++] == '(')
	{
		if (++arguments->depth == HINT_MAX_DEPTH)
			return "its parentheses are more than " TEXT_OF(HINT_MAX_DEPTH) " deep";
		arguments->first_names[arguments->depth] = hint->nnames;
		return NULL;
	}

	int first_name = arguments->first_names[arguments->depth];

	if (arguments->depth == 0 || first_name == hint->nnames)
		return "it has parentheses with no table in them";
	arguments->depth--;
	finish_item(arguments, first_name);
	return NULL;
}

static const char *
take_argument(Arguments *arguments)
{
	char c = arguments->text.text[arguments->at];
	HintKind kind = arguments->hint->kind;

	if (arguments->has_rows)
		return "its row count must come last, and have no commas or spaces in it";
	if (kind == HINT_JOIN_ORDER && (c == '(' || c == ')'))
		return take_parenthesis(arguments);
	if (kind == HINT_ROW_COUNT && (sql_is_digit(c) || c == '-' || c == '.'))
		return take_rows(arguments);
	return take_name(arguments);
}

static const char *
check_counts(const ParsedHint *hint, bool has_rows)
{
	switch (hint->kind)
	{
		case HINT_MAPJOIN:
			return hint->nnames > 0 ? NULL : "it needs at least one table";
		case HINT_STREAMTABLE:
			return hint->nnames == 1 ? NULL : "it needs exactly one table";
		case HINT_JOIN_ORDER:
			return hint->nnames > 1 ? NULL : "it needs at least two tables";
		case HINT_ROW_COUNT:
			return hint->nnames > 0 && has_rows ? NULL : "it needs tables and then a row count";
		default:
			return hint->nnames == 0 ? NULL : "it takes no arguments";
	}
}

static const char *
parse_arguments(const SqlText *hints, Span inside, ParsedHint *hint)
{
	Arguments arguments = {.text = {hints->text, inside.end, false}, inside.start, hint};

	while ((arguments.at = skip_separators(&arguments.text, arguments.at)) < inside.end)
	{
		const char *flaw = take_argument(&arguments);

		if (flaw != NULL)
			return flaw;
	}
	return check_counts(hint, arguments.has_rows);
}

/* Anything counts, up to a separator or a parenthesis, so that every call makes progress. */
static size_t
skip_keyword(const SqlText *hints, size_t at)
{
	while (at < hints->length && hints->text[at] != '(' && skip_separators(hints, at) == at)
		at++;
	return at;
}

bool
hint_parse_next(const SqlText *hints, size_t *at, ParsedHint *hint)
{
	size_t start = skip_separators(hints, *at);

	if (start == hints->length)
		return false;
	hint->keyword = hint->text = (Span){start, skip_keyword(hints, start)};
	hint->kind = kind_of(hints, hint->keyword);
	hint->nnames = hint->njoins = 0;
	hint->rows = 0;
	hint->flaw = NULL;

	size_t open = skip_separators(hints, hint->keyword.end);
	Span inside = {open, open};

	if (sql_char(hints, open) == '(')
	{
		inside = (Span){open + 1, find_closing(hints, open)};
		hint->text.end = inside.end + (inside.end < hints->length);
		if (inside.end == hints->length)
			hint->flaw = "a parenthesis or a quote in it is not closed";
	}
	if (hint->kind == HINT_UNKNOWN)
		hint->flaw = "there is no such hint";
	else if (hint->flaw == NULL && hint->kind != HINT_OF_PG_HINT_PLAN)
		hint->flaw = parse_arguments(hints, inside, hint);
	*at = hint->text.end;
	return true;
}
