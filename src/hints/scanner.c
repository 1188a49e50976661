/*
 * Reads SQL only as far as it takes to tell comments from strings and quoted names. In each of the
 * server's encodings, no byte of a longer character is ASCII.
 */
#include "hints/scanner.h"

#include <string.h>

typedef struct Scan
{
	const SqlText *sql;
	HintComment *comments;
	int capacity;
	int count;
	int depth;
	bool follows_select;
} Scan;

static bool
starts_word(char c)
{
	return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || (c & 0x80) != 0;
}

static bool
is_newline(char c)
{
	return c == '\n' || c == '\r';
}

static bool
has_pair(const SqlText *sql, size_t at, const char *pair)
{
	return sql_char(sql, at) == pair[0] && sql_char(sql, at + 1) == pair[1];
}

size_t
sql_skip_word(const SqlText *sql, size_t at)
{
	if (!starts_word(sql_char(sql, at)))
		return at;
	while (starts_word(sql_char(sql, at)) || sql_is_digit(sql_char(sql, at)) ||
	       sql_char(sql, at) == '$')
		at++;
	return at;
}

bool
sql_word_is(const SqlText *sql, size_t start, size_t end, const char *keyword)
{
	if (end - start != strlen(keyword))
		return false;
	for (size_t at = start; at < end; at++)
	{
		char c = sql->text[at];

		if ((c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c) != keyword[at - start])
			return false;
	}
	return true;
}

static size_t
skip_line_comment(const SqlText *sql, size_t at)
{
	while (at < sql->length && !is_newline(sql->text[at]))
		at++;
	return at;
}

/* Past the text's end if it never closes. */
static size_t
skip_block_comment(const SqlText *sql, size_t at)
{
	size_t open = 0;

	while (at < sql->length)
	{
		if (has_pair(sql, at, "/*"))
		{
			open++;
			at++;
		}
		else if (has_pair(sql, at, "*/"))
		{
			if (--open == 0)
				return at + 2;
			at++;
		}
		at++;
	}
	return sql->length + 1;
}

size_t
sql_skip_comment(const SqlText *sql, size_t at)
{
	if (has_pair(sql, at, "--"))
		return skip_line_comment(sql, at);
	return has_pair(sql, at, "/*") ? skip_block_comment(sql, at) : at;
}

size_t
sql_skip_quoted(const SqlText *sql, size_t at, bool backslash_escapes)
{
	char quote = sql->text[at++];

	while (at < sql->length)
	{
		char c = sql->text[at++];

		if (c == quote && sql_char(sql, at) != quote)
			return at;
		if (c == quote || (c == '\\' && backslash_escapes))
			at++;
	}
	return sql->length + 1;
}

/* A string goes on, under the same rules, in one that follows it on a later line. */
static size_t
skip_string(const SqlText *sql, size_t at, bool backslash_escapes)
{
	for (;;)
	{
		size_t end = sql_skip_quoted(sql, at, backslash_escapes);
		bool has_newline = false;

		for (at = end; sql_is_space(sql_char(sql, at)) || has_pair(sql, at, "--");)
		{
			has_newline |= is_newline(sql->text[at]);
			at = sql->text[at] == '-' ? skip_line_comment(sql, at) : at + 1;
		}
		if (!has_newline || sql_char(sql, at) != '\'')
			return end;
	}
}

/* Just the dollar, if it opens no string. */
static size_t
skip_dollar_string(const SqlText *sql, size_t start)
{
	size_t at = start + 1;

	if (starts_word(sql_char(sql, at)))
		while (starts_word(sql_char(sql, at)) || sql_is_digit(sql_char(sql, at)))
			at++;
	if (sql_char(sql, at++) != '$')
		return start + 1;

	size_t tag_length = at - start;

	for (; at + tag_length <= sql->length; at++)
		if (sql->text[at] == '$' && memcmp(sql->text + at, sql->text + start, tag_length) == 0)
			return at + tag_length;
	return sql->length;
}

/* A word, with the string that it may be the prefix of. */
static size_t
skip_word_and_string(const SqlText *sql, size_t start)
{
	size_t end = sql_skip_word(sql, start);

	if (sql_char(sql, end) != '\'')
		return end;
	if (sql_word_is(sql, start, end, "e"))
		return skip_string(sql, end, true);
	if (sql_word_is(sql, start, end, "b") || sql_word_is(sql, start, end, "x"))
		return skip_string(sql, end, false);
	return end;
}

static size_t
skip_token(const SqlText *sql, size_t at)
{
	switch (sql->text[at])
	{
		case '\'':
			return skip_string(sql, at, sql->backslash_escapes);
		case '"':
			return sql_skip_quoted(sql, at, false);
		case '$':
			return skip_dollar_string(sql, at);
		default:
			return starts_word(sql->text[at]) ? skip_word_and_string(sql, at) : at + 1;
	}
}

static void
note_comment(Scan *scan, size_t start, size_t end)
{
	if (end > scan->sql->length || !has_pair(scan->sql, start + 1, "*+"))
		return;
	if (scan->count < scan->capacity)
		scan->comments[scan->count] = (HintComment){.start = start + strlen(HINT_MARK),
		                                            .end = end - strlen("*/"),
		                                            .follows_select = scan->follows_select,
		                                            .depth = scan->depth};
	scan->count++;
}

/* Ends the scope of the comments at this depth or deeper. */
static void
close_scopes(Scan *scan, int depth, size_t at)
{
	for (int i = 0; i < scan->count && i < scan->capacity; i++)
		if (scan->comments[i].scope_end == 0 && scan->comments[i].depth >= depth)
			scan->comments[i].scope_end = at;
}

int
hint_scan(const SqlText *sql, size_t from, size_t position, HintComment *comments, int capacity)
{
	Scan scan = {sql, comments, capacity, 0, 0, false};
	size_t at = from;

	while (at < sql->length && !(sql->text[at] == ';' && at >= position))
	{
		char c = sql->text[at];
		size_t end = sql_skip_comment(sql, at);

		if (end > at)
			note_comment(&scan, at, end);
		else
		{
			end = skip_token(sql, at);
			if (!sql_is_space(c))
				scan.follows_select = end <= sql->length && sql_word_is(sql, at, end, "select");
		}
		if (c == '(')
			scan.depth++;
		else if (c == ')' && scan.depth > 0)
			close_scopes(&scan, scan.depth--, at);
		else if (c == ';')
			scan.count = scan.depth = 0;
		at = end;
	}
	close_scopes(&scan, 0, at < sql->length ? at : sql->length);
	return scan.count;
}

/* PL/pgSQL makes SELECT of PERFORM, and spaces of an INTO clause. */
static bool
is_source_of(const SqlText *body, size_t at, size_t word_end, const char *query)
{
	if (sql_word_is(body, at, word_end, "perform") &&
	    strncmp(query, "SELECT", strlen("SELECT")) == 0)
	{
		at = word_end;
		query += strlen("SELECT");
	}
	for (; *query != '\0'; at++, query++)
		if (at >= body->length || (*query != body->text[at] && *query != ' '))
			return false;
	return true;
}

static bool
precedes_statement(const SqlText *body, size_t at, size_t end)
{
	static const char *const tokens[] = {";", "declare", "begin", "then", "else", "loop"};

	for (size_t i = 0; i < sizeof(tokens) / sizeof(tokens[0]); i++)
		if (sql_word_is(body, at, end, tokens[i]))
			return true;
	return false;
}

int
hint_scan_body(const SqlText *body, int line, const char *query, HintComment *comments,
               int capacity)
{
	Scan scan = {body, comments, capacity, 0, 0, false};
	int present_line = 1;
	size_t at = 0;
	bool has_begun = false; /* the present statement, on that line or before */

	while (at < body->length)
	{
		char c = body->text[at];
		size_t end = sql_skip_comment(body, at);

		if (end > at && scan.depth == 0)
			note_comment(&scan, at, end);
		else if (end == at && sql_is_space(c))
			end++;
		else if (end == at)
		{
			end = skip_token(body, at);
			if (end > body->length || (present_line > line && !has_begun))
				break;
			if (present_line >= line && is_source_of(body, at, end, query))
				return scan.count;
			scan.depth += (c == '(') - (c == ')');
			has_begun = scan.depth > 0 || !precedes_statement(body, at, end);
			if (!has_begun)
				scan.count = 0;
		}
		for (; at < end && at < body->length; at++)
			present_line += body->text[at] == '\n';
	}
	return 0;
}
