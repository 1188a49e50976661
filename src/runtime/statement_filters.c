/* See statement_filters.h. */
#include "postgres.h"

#include "runtime/statement_filters.h"

dlist_head filtered_statements = DLIST_STATIC_INIT(filtered_statements);

static void
forget_statement(void *filters)
{
	dlist_delete(&((StatementFilters *) filters)->link);
}

StatementFilters *
statement_filters_find(const EState *estate)
{
	dlist_iter iterator;

	dlist_foreach (iterator, &filtered_statements)
	{
		StatementFilters *filters = dlist_container(StatementFilters, link, iterator.cur);

		if (filters->estate == estate)
		{
			dlist_move_head(&filtered_statements, &filters->link);
			return filters;
		}
	}
	return NULL;
}

StatementFilters *
statement_filters_of(const EState *estate)
{
	StatementFilters *filters = statement_filters_find(estate);

	if (filters != NULL)
		return filters;
	filters = MemoryContextAlloc(estate->es_query_cxt, sizeof(StatementFilters));
	*filters = (StatementFilters){.estate = estate, .on_end = {forget_statement, filters, NULL}};
	MemoryContextRegisterResetCallback(estate->es_query_cxt, &filters->on_end);
	dlist_push_head(&filtered_statements, &filters->link);
	return filters;
}
