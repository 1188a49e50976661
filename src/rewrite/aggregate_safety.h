/* What may be computed, and what may be grouped by, before the joins have dropped their rows. */
#ifndef CBO_REWRITE_AGGREGATE_SAFETY_H
#define CBO_REWRITE_AGGREGATE_SAFETY_H

#include "nodes/pathnodes.h"

/* Whether it raises no error, whatever its columns hold. NULL passes. */
extern bool expression_cannot_fail(Node *expression);

/* Whether evaluating it once can stand for evaluating it on several equal rows. */
extern bool expression_is_repeatable(Node *expression);

/* Whether the column can be hashed, and its equal values are identical. */
extern bool column_is_safe_key(const Var *column);

/* Whether in every row of "rel" the value of one safe key determines that of the other. */
extern bool columns_are_equal_in(PlannerInfo *root, const RelOptInfo *rel, const Var *a,
                                 const Var *b);

/* The column that an expression relabels, or NULL. */
extern Var *column_under_relabeling(Expr *expression);

#endif
