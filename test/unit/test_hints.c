/* The scanner and the parser of hints. */
#include "hint_checks.h"

#define COUNT_OF(array) ((int) (sizeof(array) / sizeof((array)[0])))

/* The hint comments of the statement at the "@", or else of the first, joined by "|". */
static void
check_found(const char *text, bool backslash_escapes, const char *expected)
{
	SqlText sql = {text, strlen(text), backslash_escapes};
	const char *mark = strchr(text, '@');
	HintComment comments[8];
	char found[200] = "";
	int count = hint_scan(&sql, 0, mark != NULL ? mark - text : 0, comments, COUNT_OF(comments));

	for (int i = 0; i < count; i++)
		snprintf(found + strlen(found), sizeof(found) - strlen(found), "%s%.*s", i > 0 ? "|" : "",
		         (int) (comments[i].end - comments[i].start), text + comments[i].start);
	CHECK_THAT(strcmp(found, expected) == 0, "in %s, found %s", text, found);
}

static void
test_scanning(void)
{
	static const char *const cases[][2] = {
	    {"/*+a*/ SELECT /*+b*/ 1+/*+c*/2", "a|b|c"},
	    {"/*+a /* b */ c*/", "a /* b */ c"},
	    {"/* /*+a*/ */ /* +b*/ -- /*+c*/\r/*+d*/", "d"},
	    {"'/*+a*/' 'it''s /*+b*/' \"/*+c*/\" \"\"\"/*+d*/\" /*+e*/", "e"},
	    {"'\\' /*+a*/ E'\\' /*+b*/' e'\\\\' /*+c*/", "a|c"},
	    {"date'\\' /*+a*/ U&'\\' /*+b*/", "a|b"},
	    {"E'a' -- c\n '\\' /*+a*/' /*+b*/", "b"},
	    {"E'a' '\\' /*+a*/", "a"},
	    {"$$/*+a*/$$ $x$ $$ $X$ /*+b*/ $x$ /*+c*/", "c"},
	    {"a$$ /*+a*/ $1 /*+b*/ $1$ /*+c*/", "a|b|c"},
	    {"$\xc3\xa9$ /*+a*/ $\xc3\xa9$", ""},
	    {"/*+a*/ 1; /*+b*/ ';' @ /*;*/ /*+c*/; /*+d*/", "b|c"},
	    {"1; /*+a*/ 2", ""},
	    {"/*+a", ""},
	    {"/*+/", ""},
	    {"' /*+a*/", ""}};

	for (int i = 0; i < COUNT_OF(cases); i++)
		check_found(cases[i][0], false, cases[i][1]);
	check_found("'\\' /*+a*/' x'\\' /*+b*/ \"\\\" /*+c*/", true, "b|c");
}

static void
test_places(void)
{
	const char *text = "/*+a*/ SELECT (sElEcT -- c\n /*+b*/ f(1) /*+c*/), unselect /*+d*/";
	SqlText sql = {text, strlen(text), false};
	HintComment comments[4];

	CHECK(hint_scan(&sql, 0, 0, comments, COUNT_OF(comments)) == 4);
	for (int i = 0; i < 4; i++)
		CHECK(comments[i].follows_select == (i == 1));
	CHECK(comments[0].scope_end == sql.length);
	CHECK(text + comments[1].scope_end == strstr(text, "), "));
	CHECK(hint_scan(&sql, 0, 0, comments, 1) == 4);
}

static const ParsedHint *
parse_first(const char *text)
{
	static ParsedHint hint;
	size_t at = 0;

	CHECK(hint_parse_next(&(SqlText){text, strlen(text), false}, &at, &hint));
	return &hint;
}

static void
test_parsing(void)
{
	static const char *const malformed[] = {
	    "MAPJOIN",         "MAPJOIN(1)",       "MAPJOIN(a",
	    "MAPJOIN(\"a)",    "MAPJOIN(\"\")",    "MAPJOIN((a))",
	    "MAPJOIN(a.)",     "MAPJOIN(a.b.c)",   "STREAMTABLE(a b)",
	    "JOIN_ORDER(a)",   "JOIN_ORDER(a()b)", "ROW_COUNT(a)",
	    "ROW_COUNT(5)",    "ROW_COUNT(a 5 b)", "ROW_COUNT(a 0x10)",
	    "ROW_COUNT(a -1)", "ROW_COUNT(a 5x)",  "ROW_COUNT(a 1e9999)",
	    "NO_CBO(a)",       "MAPJOINS(a)",      ")"};
	const ParsedHint *hint = parse_first(" ,Join_Order (a, \"b)\" (v.c d) /* e */ f)");
	const Span joins[] = {{0, 2}, {2, 4}, {0, 4}, {0, 5}};

	CHECK(hint->kind == HINT_JOIN_ORDER && hint->flaw == NULL && hint->nnames == 5);
	CHECK(hint->njoins == 4 && memcmp(hint->joins, joins, sizeof(joins)) == 0);
	CHECK(hint->names[2].qualifier.end - hint->names[2].qualifier.start == 1);
	CHECK(parse_first("row_count(a, b, 1.5e3)")->rows == 1500);
	CHECK(parse_first("NO_CBO MAPJOIN(")->flaw == NULL);
	CHECK(parse_first("Rows(a b #10)")->kind == HINT_OF_PG_HINT_PLAN);
	for (int i = 0; i < COUNT_OF(malformed); i++)
		CHECK_THAT(parse_first(malformed[i])->flaw != NULL, "%s was accepted", malformed[i]);
}

static const char *
flaw_of_order(int depth, int names)
{
	char text[2000] = "JOIN_ORDER";
	char *end = text + strlen(text);

	end = (char *) memset(end, '(', depth) + depth;
	for (int i = 0; i < names; i++)
	{
		*end++ = 'a';
		*end++ = ' ';
	}
	memset(end, ')', depth);
	return parse_first(text)->flaw;
}

static void
test_limits(void)
{
	CHECK(flaw_of_order(HINT_MAX_DEPTH, HINT_MAX_NAMES) == NULL);
	CHECK(flaw_of_order(HINT_MAX_DEPTH + 1, 2) != NULL);
	CHECK(flaw_of_order(1, HINT_MAX_NAMES + 1) != NULL);
}

static void
test_random_texts(void)
{
	static const char *const pieces[] = {"/*+", "*/", "/*", "--", "\n",          "'",         "E'",
	                                     "\"",  "\\", "$$", "(",  ")",           ")",         " a",
	                                     " b ", ".",  "7",  ";",  "JOIN_ORDER(", "ROW_COUNT("};
	Random random = {1};

	for (int round = 0; round < 50000; round++)
	{
		char text[200];
		size_t length = 0;

		for (int count = 1 + random_below(&random, 14); count > 0; count--)
			length += (size_t) snprintf(text + length, sizeof(text) - length, "%s",
			                            pieces[random_below(&random, COUNT_OF(pieces))]);

		char *exact = malloc(length);

		check_any_text(memcpy(exact, text, length), length);
		free(exact);
	}
}

int
main(void)
{
	test_scanning();
	test_places();
	test_parsing();
	test_limits();
	test_random_texts();
	return 0;
}
