/* Further facts about a node of the tree. */
#include "postgres.h"

#include "compat.h"
#include "explain/detail.h"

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
	add_detail(details, DETAIL_STRING, key, needs)->strings = list_make1(unconstify(char *, value));
}

void
detail_add_number(List **details, const char *key, double value, int needs)
{
	add_detail(details, DETAIL_NUMBER, key, needs)->number = value;
}

void
detail_add_item(List **details, const char *key, const char *value, int needs)
{
	Detail *list = NULL;
	ListCell *cell;

	foreach (cell, *details)
		if (strcmp(((Detail *) lfirst(cell))->key, key) == 0)
			list = lfirst(cell);
	if (list == NULL)
		list = add_detail(details, DETAIL_STRINGS, key, needs);
	list->strings = lappend(list->strings, unconstify(char *, value));
}

bool
detail_is_shown(const Detail *detail, const ExplainState *es)
{
	int options = (es->costs ? DETAIL_COSTS : 0) | (es->analyze ? DETAIL_ANALYZE : 0) |
	              (es->verbose ? DETAIL_VERBOSE : 0) |
	              (es->format == EXPLAIN_FORMAT_TEXT ? DETAIL_TEXT : DETAIL_STRUCTURED);

	return (detail->needs & ~options) == 0;
}
