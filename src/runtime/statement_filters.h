/* Keeps a statement's filters while its executor lives, which has no field for them. */
#ifndef CBO_RUNTIME_STATEMENT_FILTERS_H
#define CBO_RUNTIME_STATEMENT_FILTERS_H

#include "lib/ilist.h"
#include "nodes/execnodes.h"

typedef struct StatementFilters
{
	dlist_node link;
	const EState *estate;
	List *sources;                   /* FilterSource, of its joins */
	struct Checkpoint **checkpoints; /* of its top-N filters, by plan_node_id */
	int nnodes;
	MemoryContextCallback on_end;
} StatementFilters;

/* The one that was asked for last comes first. */
extern dlist_head filtered_statements;

/* NULL if the statement has none. */
extern StatementFilters *statement_filters_find(const EState *estate);

/* Adds them if the statement has none. */
extern StatementFilters *statement_filters_of(const EState *estate);

/* For each row, of a statement that is known to have them. */
static inline const StatementFilters *
statement_filters_known(const EState *estate)
{
	const StatementFilters *first =
	    dlist_head_element(StatementFilters, link, &filtered_statements);

	return likely(first->estate == estate) ? first : statement_filters_find(estate);
}

#endif
