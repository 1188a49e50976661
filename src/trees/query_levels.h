/* Visits the levels of a statement. */
#ifndef CBO_TREES_QUERY_LEVELS_H
#define CBO_TREES_QUERY_LEVELS_H

#include "nodes/parsenodes.h"

/* One level of a statement. The branches of a set operation are subqueries of its level. */
typedef struct QueryLevel
{
	Query *query;
	struct QueryLevel *parent; /* NULL at the top */
	Node *holder;              /* the parent's RangeTblEntry, CommonTableExpr or SubLink */
	int variant;               /* which of the rewrite's forms is wanted, from 0 */
	struct RewritePass *pass;
} QueryLevel;

/* Visits the levels below this one, inner ones first, and then this one. */
extern void visit_query_levels(const QueryLevel *level,
                               void (*visit)(QueryLevel *level, void *context), void *context);

/* The whole statement that the level is in. */
extern Query *statement_of(const QueryLevel *level);

/* Does the test hold of this query, or of one anywhere within it? */
extern bool some_level(Query *query, bool (*test)(const Query *query));

extern bool has_grouping_sets(const Query *query);

#endif
