/* Reads a statement's hints: those attached to its query id, and those in its text. */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "parser/parser.h"
#include "parser/scansup.h"
#include "utils/memutils.h"

#include "hints/attached.h"
#include "hints/hint.h"
#include "hints/pg_hint_plan.h"
#include "hints/plpgsql_source.h"

/* Each table of a MAPJOIN counts as one. Room for several on each table of the widest join. */
#define MAX_HINTS 1024

/* How far before a statement's first word a hint is looked for. */
#define LOOKBACK_BYTES (2 * HINTS_MAX_BYTES)

/* Messages quote this much of a hint. */
#define SHOWN_BYTES 200

typedef struct Reader
{
	StatementHints *statement;
	const QueryNames *names;
	bool is_full;

	/* Of the text that is being parsed. */
	SqlText text;
	const Bitmapset *scope;
	bool is_attached;
} Reader;

/* On one line, and not too long for a message. */
static char *
shown_text(const SqlText *text, Span span)
{
	int length = (int) (span.end - span.start);
	int shown = pg_mbcliplen(text->text + span.start, length, SHOWN_BYTES);
	StringInfoData line;

	initStringInfo(&line);
	for (const char *c = text->text + span.start; c < text->text + span.start + shown; c++)
	{
		if (!sql_is_space(*c))
			appendStringInfoChar(&line, *c);
		else if (line.len > 0 && line.data[line.len - 1] != ' ')
			appendStringInfoChar(&line, ' ');
	}
	if (shown < length)
		appendStringInfoString(&line, "...");
	else if (line.len > 0 && line.data[line.len - 1] == ' ')
		line.data[--line.len] = '\0';
	return line.data;
}

static Hint *
add_hint(Reader *reader, HintKind kind, char *text, const char *flaw)
{
	Hint *hint = palloc(sizeof(Hint));
	int number = list_length(reader->statement->hints);

	reader->is_full = number >= MAX_HINTS;
	if (reader->is_full)
		flaw = psprintf("only the first %d hints of a statement are read", MAX_HINTS);
	*hint = (Hint){number, kind, text, reader->is_attached, flaw, .relations = NIL};
	reader->statement->hints = lappend(reader->statement->hints, hint);
	return hint;
}

static char *
identifier_of(const SqlText *text, Span span)
{
	const char *start = text->text + span.start;
	int length = (int) (span.end - span.start);
	int kept = 0;

	if (*start != '"')
		return downcase_truncate_identifier(start, length, false);

	char *name = palloc(length);

	for (int i = 1; i < length - 1; i += start[i] == '"' ? 2 : 1)
		name[kept++] = start[i];
	name[kept] = '\0';
	truncate_identifier(name, kept, false);
	return name;
}

/* Returns why there is no such relation, or NULL. */
static const char *
find_relation(const Reader *reader, const HintName *written, const NamedRelation **found)
{
	bool is_qualified = written->qualifier.end > written->qualifier.start;
	char *name = identifier_of(&reader->text, is_qualified ? written->qualifier : written->name);
	int count = names_find(reader->names, reader->scope, name, found);

	if (count == 0)
		count = names_find(reader->names, NULL, name, found);
	if (count == 1 && is_qualified)
	{
		Bitmapset *inside = bms_copy((*found)->members);

		if (bms_membership(inside) == BMS_SINGLETON)
			return psprintf("\"%s\" is not a view or subquery", name);
		name = identifier_of(&reader->text, written->name);
		count = names_find(reader->names, inside, name, found);
	}
	if (count == 0)
		return psprintf("the query has no table or alias \"%s\"", name);
	return count > 1 ? psprintf("the query has several tables called \"%s\"", name) : NULL;
}

static void
resolve_names(const Reader *reader, Hint *hint, const HintName *names, int count)
{
	Bitmapset *named = NULL;

	for (int i = 0; i < count && hint->flaw == NULL; i++)
	{
		const NamedRelation *relation = NULL;

		CHECK_FOR_INTERRUPTS();
		hint->flaw = find_relation(reader, &names[i], &relation);
		if (hint->flaw != NULL)
			break;
		if (bms_is_member(relation->tag, named))
			hint->flaw = psprintf("it names \"%s\" twice", relation->name);
		named = bms_add_member(named, relation->tag);
		hint->relations = lappend(hint->relations, unconstify(NamedRelation *, relation));
	}
}

/* Each table is a hint of its own, which can be used or not. */
static void
add_map_joins(Reader *reader, const ParsedHint *parsed)
{
	for (int i = 0; i < parsed->nnames && !reader->is_full; i++)
	{
		const HintName *name = &parsed->names[i];
		Span written = {name->qualifier.end > 0 ? name->qualifier.start : name->name.start,
		                name->name.end};
		char *text = psprintf("%s(%s)", shown_text(&reader->text, parsed->keyword),
		                      shown_text(&reader->text, written));

		resolve_names(reader, add_hint(reader, HINT_MAPJOIN, text, NULL), name, 1);
	}
}

static void
add_parsed(Reader *reader, const ParsedHint *parsed)
{
	if (parsed->kind == HINT_MAPJOIN && parsed->flaw == NULL)
	{
		add_map_joins(reader, parsed);
		return;
	}

	Hint *hint =
	    add_hint(reader, parsed->kind, shown_text(&reader->text, parsed->text), parsed->flaw);
	size_t size = sizeof(Span) * parsed->njoins;

	hint->rows = parsed->rows;
	hint->njoins = parsed->njoins;
	hint->joins = memcpy(palloc(size), parsed->joins, size);
	resolve_names(reader, hint, parsed->names, parsed->nnames);
}

static void
read_hints(Reader *reader, const char *text, size_t length, const HintComment *comment)
{
	size_t at = 0;

	reader->text = (SqlText){text, length, false};
	reader->scope = names_scope(reader->names, comment);
	reader->is_attached = comment == NULL;
	if (length > HINTS_MAX_BYTES)
	{
		add_hint(reader, HINT_UNKNOWN, shown_text(&reader->text, (Span){0, length}),
		         psprintf("its comment is longer than %d bytes", HINTS_MAX_BYTES));
		return;
	}

	ParsedHint *parsed = palloc(sizeof(ParsedHint));

	while (!reader->is_full && hint_parse_next(&reader->text, &at, parsed))
		add_parsed(reader, parsed);
	pfree(parsed);
}

/* The statement within EXPLAIN, DECLARE or CREATE TABLE AS is not told where it is. */
static bool
knows_its_place(const Query *query)
{
	return query->stmt_location > 0 || (query->stmt_location == 0 && query->stmt_len > 0);
}

/*
 * Where to start reading, so that a long script is not read again for each statement: just after
 * the statement before, if no comment can be in between. From 18 on, a statement's location is
 * past its leading comments.
 */
static size_t
start_of_reading(const char *text, size_t location)
{
	size_t start = location;

	while (start > 0 && sql_is_space(text[start - 1]))
		start--;
	if (start == 0 || text[start - 1] != ';')
		return 0;
	for (size_t at = start - 1; start < location && at > 0 && text[at] != '\n'; at--)
		if (text[at] == '-' && text[at - 1] == '-')
			return 0;
	return start;
}

/* All that a statement without hints pays. */
static bool
may_have_hints(const char *text, int start, int length)
{
	if (text == NULL)
		return false;
	if (start <= 0 && length <= 0)
		return strstr(text, HINT_MARK) != NULL;

	size_t location = Max(start, 0);
	size_t from = location - Min(location, (size_t) LOOKBACK_BYTES);
	size_t wanted = length > 0 ? location - from + length : MaxAllocSize;

	/* The text may not be the statement's own, if another extension calls the planner. */
	if (strnlen(text, from) < from)
		return false;

	const char *end = text + from + strnlen(text + from, wanted);

	for (const char *plus = text + from; (plus = memchr(plus, '+', end - plus)) != NULL; plus++)
		if (plus - text >= 2 && plus[-1] == '*' && plus[-2] == '/')
			return true;
	return false;
}

static void
read_comments(Reader *reader, const Query *query, const char *text)
{
	SqlText sql = {text, strlen(text), !standard_conforming_strings};
	int location = knows_its_place(query) ? query->stmt_location : names_location(reader->names);
	size_t position = Min((size_t) Max(location, 0), sql.length);
	HintComment comments[HINT_MAX_COMMENTS + 1];
	int count = hint_scan(&sql, knows_its_place(query) ? start_of_reading(text, position) : 0,
	                      position, comments, lengthof(comments));

	for (int i = 0; i < Min(count, HINT_MAX_COMMENTS) && !reader->is_full; i++)
		read_hints(reader, text + comments[i].start, comments[i].end - comments[i].start,
		           &comments[i]);
	if (count > HINT_MAX_COMMENTS)
		add_hint(
		    reader, HINT_UNKNOWN,
		    shown_text(&sql,
		               (Span){comments[HINT_MAX_COMMENTS].start, comments[HINT_MAX_COMMENTS].end}),
		    psprintf("only the first %d hint comments of a statement are read", HINT_MAX_COMMENTS));
}

/* Sees whether a hint takes the statement away from pg_cbo, and with it the other hints. */
static void
settle_who_plans(StatementHints *statement)
{
	ListCell *cell;

	foreach (cell, statement->hints)
	{
		Hint *hint = lfirst(cell);

		if (hint->flaw != NULL)
			continue;
		if (hint->kind == HINT_NO_CBO)
			statement->aside_reason = "the statement has the hint NO_CBO";
		else if (hint->kind == HINT_OF_PG_HINT_PLAN && !pg_hint_plan_is_on())
			hint->flaw = "it is a hint for pg_hint_plan, which is not loaded or is off";
		else if (hint->kind == HINT_OF_PG_HINT_PLAN)
			statement->aside_reason = "the statement has hints for pg_hint_plan";
	}
	foreach (cell, statement->hints)
		if (hint_is_in_force(lfirst(cell)))
			((Hint *) lfirst(cell))->flaw = statement->aside_reason;
}

StatementHints *
hints_read(Query *query, const char *text)
{
	const char *attached = attached_hints_for(query);
	bool is_original = query->querySource == QSRC_ORIGINAL;
	bool has_comments = is_original && may_have_hints(text, query->stmt_location, query->stmt_len);
	List *leading = is_original ? plpgsql_leading_hints(text) : NIL;
	ListCell *cell;

	if (attached == NULL && !has_comments && leading == NIL)
		return NULL;

	StatementHints *statement = palloc0(sizeof(StatementHints));
	Reader reader = {.statement = statement, .names = names_collect(query)};

	statement->context = CurrentMemoryContext;
	if (attached != NULL)
		read_hints(&reader, attached, strlen(attached), NULL);
	foreach (cell, leading)
		if (!reader.is_full)
			read_hints(&reader, lfirst(cell), strlen(lfirst(cell)), &(HintComment){0});
	if (has_comments)
		read_comments(&reader, query, text);
	settle_who_plans(statement);
	return statement->hints != NIL ? statement : NULL;
}

const char *
hints_first_comment(const PlannedStmt *statement, const char *text)
{
	if (!may_have_hints(text, statement->stmt_location, statement->stmt_len) ||
	    pg_hint_plan_is_on())
		return NULL;

	SqlText sql = {text, strlen(text), !standard_conforming_strings};
	size_t position = Min((size_t) Max(statement->stmt_location, 0), sql.length);
	HintComment first;

	return hint_scan(&sql, start_of_reading(text, position), position, &first, 1) > 0
	           ? shown_text(&sql, (Span){first.start, first.end})
	           : NULL;
}
