/* A correlated sublink, taken apart into what depends on the outer row and what does not. */
#ifndef CBO_REWRITE_CORRELATION_H
#define CBO_REWRITE_CORRELATION_H

#include "rewrite/from_clause.h"
#include "rewrite/rewrite.h"

typedef struct Correlation
{
	/* Returns the inner keys and then the aggregates, in one row for each value of the keys. */
	Query *groups;

	List *equalities;       /* OpExprs, with the inner key on the right */
	List *outer_keys;       /* their left sides, as expressions of the outer level */
	List *outer_conditions; /* what else the sublink's WHERE says of the outer row alone */
	List *aggregates;
	Node *result; /* an expression of the sublink over its aggregates; NULL for EXISTS and IN */
	bool is_lateral;
	bool zero_is_as_null; /* whoever reads the result rejects a count of 0, and NULL */
} Correlation;

/* NULL unless the sublink is correlated by equalities alone, and its groups are harmless. */
extern Correlation *correlation_of(const QueryLevel *level, const SubLink *sublink);

/* Drops the groups whose keys no row of "source", a part of the level's FROM and WHERE, has. */
extern void correlation_restrict(Correlation *correlation, const Query *query,
                                 const FromClause *source);

/* Leaves just the outer row's group, to be computed for each row. Its keys become a mere flag. */
extern void correlation_make_lateral(Correlation *correlation);

/* Left-joins the groups to the level, and returns what stands for the sublink. */
extern Node *correlation_join(const Correlation *correlation, Query *query, bool needs_guard);

/* An IN that reads nothing of the outer row, and stands for an EXISTS. */
extern Node *correlation_as_in(const Correlation *correlation, bool null_is_false);

#endif
