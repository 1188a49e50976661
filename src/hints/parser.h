/* Parses the text inside a hint comment. It includes nothing of the server, and allocates nothing.
 */
#ifndef CBO_HINTS_PARSER_H
#define CBO_HINTS_PARSER_H

#include "hints/scanner.h"

/* As many as the widest join that pg_cbo plans. */
#define HINT_MAX_NAMES 256
#define HINT_MAX_DEPTH 64

#define HINT_KEYWORDS "MAPJOIN, STREAMTABLE, JOIN_ORDER, ROW_COUNT and NO_CBO"

typedef enum HintKind
{
	HINT_UNKNOWN,
	HINT_MAPJOIN,
	HINT_STREAMTABLE,
	HINT_JOIN_ORDER,
	HINT_ROW_COUNT,
	HINT_NO_CBO,
	HINT_OF_PG_HINT_PLAN
} HintKind;

typedef struct Span
{
	size_t start;
	size_t end;
} Span;

/* As written, with any quotes. */
typedef struct HintName
{
	Span qualifier; /* the subquery or view that it is in; may be empty */
	Span name;
} HintName;

typedef struct ParsedHint
{
	HintKind kind;
	Span text;
	Span keyword;
	const char *flaw; /* why it is malformed, or NULL */
	int nnames;
	HintName names[HINT_MAX_NAMES];
	int njoins;
	Span joins[HINT_MAX_NAMES]; /* of JOIN_ORDER: the names under each join, lower joins first */
	double rows;
} ParsedHint;

/* Parses the next hint and moves "at" past it, malformed or not. False if there is none left. */
extern bool hint_parse_next(const SqlText *hints, size_t *at, ParsedHint *hint);

#endif
