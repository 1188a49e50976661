/* Further facts about a node of the tree. */
#include "postgres.h"

#include <math.h>

#include "compat.h"
#include "trees/detail.h"

static Detail *
add_detail(List **details, DetailKind kind, const char *key, int needs)
{
	Detail *detail = palloc(sizeof(Detail));

	*detail = (Detail){.kind = kind, .key = key, .needs = needs};
	*details = lappend(*details, detail);
	return detail;
}

void
detail_add_string(List **details, const char *key, const char *value, int needs)
{
	add_detail(details, DETAIL_STRING, key, needs)->items = list_make1(unconstify(char *, value));
}

void
detail_add_number(List **details, const char *key, double value, int needs)
{
	add_detail(details, DETAIL_NUMBER, key, needs)->number = value;
}

static Detail *
find_detail(const List *details, const char *key)
{
	ListCell *cell;

	foreach (cell, details)
		if (strcmp(((Detail *) lfirst(cell))->key, key) == 0)
			return lfirst(cell);
	return NULL;
}

static void
extend_list(List **details, DetailKind kind, const char *key, List *items, int needs)
{
	Detail *list = find_detail(*details, key);

	if (list == NULL)
		list = add_detail(details, kind, key, needs);
	list->items = list_concat(list->items, items);
}

void
detail_add_item(List **details, const char *key, const char *value, int needs)
{
	extend_list(details, DETAIL_STRINGS, key, list_make1(unconstify(char *, value)), needs);
}

void
detail_add_items(List **details, const char *key, List *values, int needs)
{
	extend_list(details, DETAIL_STRINGS, key, values, needs);
}

void
detail_add_object(List **details, const char *key, List *object, int needs)
{
	extend_list(details, DETAIL_OBJECTS, key, list_make1(object), needs | DETAIL_STRUCTURED);
}

bool
detail_exists(const List *details, const char *key)
{
	return find_detail(details, key) != NULL;
}

static bool
is_shown(const Detail *detail, const ExplainState *es)
{
	int options = (es->costs ? DETAIL_COSTS : 0) | (es->analyze ? DETAIL_ANALYZE : 0) |
	              (es->verbose ? DETAIL_VERBOSE : 0) |
	              (es->format == EXPLAIN_FORMAT_TEXT ? DETAIL_TEXT : DETAIL_STRUCTURED);

	return (detail->needs & ~options) == 0;
}

int
decimals_for(double rows)
{
	return rows == floor(rows) ? 0 : 2;
}

List *
detail_lines(const List *details, const ExplainState *es)
{
	List *lines = NIL;
	ListCell *cell;
	ListCell *item;

	foreach (cell, details)
	{
		const Detail *detail = lfirst(cell);

		if (!is_shown(detail, es))
			continue;
		foreach (item, detail->items)
			lines = lappend(lines, psprintf("%s: %s", detail->key, (char *) lfirst(item)));
		if (detail->kind == DETAIL_NUMBER)
			lines = lappend(lines, psprintf("%s: %.*f", detail->key, decimals_for(detail->number),
			                                detail->number));
	}
	return lines;
}

static void
print_objects(ExplainState *es, const Detail *detail)
{
	ListCell *cell;

	ExplainOpenGroup(detail->key, detail->key, false, es);
	foreach (cell, detail->items)
	{
		ExplainOpenGroup("Item", NULL, true, es);
		detail_properties(es, lfirst(cell));
		ExplainCloseGroup("Item", NULL, true, es);
	}
	ExplainCloseGroup(detail->key, detail->key, false, es);
}

void
detail_properties(ExplainState *es, const List *details)
{
	ListCell *cell;

	foreach (cell, details)
	{
		const Detail *detail = lfirst(cell);

		if (!is_shown(detail, es))
			continue;
		if (detail->kind == DETAIL_NUMBER)
			ExplainPropertyFloat(detail->key, NULL, detail->number, decimals_for(detail->number),
			                     es);
		else if (detail->kind == DETAIL_STRING)
			ExplainPropertyText(detail->key, linitial(detail->items), es);
		else if (detail->kind == DETAIL_STRINGS)
			ExplainPropertyList(detail->key, detail->items, es);
		else
			print_objects(es, detail);
	}
}

List *
append_new_string(List *strings, char *string)
{
	ListCell *cell;

	foreach (cell, strings)
	{
		if (strcmp(lfirst(cell), string) == 0)
			return strings;
	}
	return lappend(strings, string);
}
