/* Finds the hint comments in SQL text. It includes nothing of the server. */
#ifndef CBO_HINTS_SCANNER_H
#define CBO_HINTS_SCANNER_H

#include <stdbool.h>
#include <stddef.h>

#define HINT_MARK "/*+"

/* In one statement. */
#define HINT_MAX_COMMENTS 64

/* All are offsets in the text. */
typedef struct HintComment
{
	size_t start; /* of what is between the comment's marks */
	size_t end;
	bool follows_select;
	size_t scope_end; /* of the parentheses that hold it, or of the statement */
	int depth;        /* in parentheses */
} HintComment;

typedef struct SqlText
{
	const char *text;
	size_t length;
	bool backslash_escapes; /* standard_conforming_strings is off */
} SqlText;

/*
 * Lists the hint comments of the statement that holds "position", reading on from "from", which
 * must be outside any token. Returns how many there are; only the first "capacity" are stored.
 */
extern int hint_scan(const SqlText *sql, size_t from, size_t position, HintComment *comments,
                     int capacity);

/*
 * Likewise for a PL/pgSQL body: those that come before "query" in the statement that has it and
 * starts on this line. Of several such statements, it takes the first.
 */
extern int hint_scan_body(const SqlText *body, int line, const char *query, HintComment *comments,
                          int capacity);

/* The end of the comment of either kind that starts here, or "at" itself if none does. */
extern size_t sql_skip_comment(const SqlText *sql, size_t at);

/* The end of the text in quotes that starts here, or past the text's end if they never close. */
extern size_t sql_skip_quoted(const SqlText *sql, size_t at, bool backslash_escapes);

/* The end of the unquoted name that starts here, or "at" itself if none does. */
extern size_t sql_skip_word(const SqlText *sql, size_t at);

/* The keyword is in lower case. */
extern bool sql_word_is(const SqlText *sql, size_t start, size_t end, const char *keyword);

static inline bool
sql_is_space(char c)
{
	return c == ' ' || (c >= '\t' && c <= '\r');
}

static inline bool
sql_is_digit(char c)
{
	return c >= '0' && c <= '9';
}

/* A zero past the end. */
static inline char
sql_char(const SqlText *sql, size_t at)
{
	if (at >= sql->length)
		return '\0';
	return sql->text[at];
}

#endif
