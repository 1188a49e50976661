/*
 * The columns that an early grouping keeps, and whether it may group by them.
 *
 * A column is a Var, or a placeholder that one of the join's inputs computes.
 */
#ifndef CBO_REWRITE_AGGREGATE_KEYS_H
#define CBO_REWRITE_AGGREGATE_KEYS_H

#include "rewrite/aggregate_query.h"

static inline bool
is_column(const void *node)
{
	return IsA(node, Var) || IsA(node, PlaceHolderVar);
}

/* The list's own version of the column, which other outer joins may have nulled, or NULL. */
extern Expr *find_column(List *expressions, const Expr *column);

/* Whether the expression is the column, or only relabels it. */
extern bool expression_is_column(const Expr *expression, const Expr *column);

/* The relations whose joins read the column. 0 stands for all that follows the joins. */
extern Relids column_readers(PlannerInfo *root, const Expr *column);

/* Whether its type has no equal values that differ, as 1.0 and 1.00 do. */
extern bool expression_has_exact_equality(const Expr *expression);

/* Whether the column can be hashed, and the query cannot tell its equal values apart. */
extern bool column_is_safe_key(const AggregateQuery *query, const Expr *column);

/* Whether rows of "rel" that are equal in one of these safe keys are equal in the other. */
extern bool columns_are_equal_in(PlannerInfo *root, const RelOptInfo *rel, const Expr *a,
                                 const Expr *b);

#endif
