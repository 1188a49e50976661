/*
 * Decides what a rewrite may evaluate on rows that the statement as written might never touch.
 *
 * Harmless means: raises no error whatever the rows hold, has no side effect, and gives the same
 * answer each time within a statement. Running out of memory, or past numeric's 131,072 digits,
 * does not count.
 */
#ifndef CBO_REWRITE_HARMLESS_H
#define CBO_REWRITE_HARMLESS_H

#include "rewrite/rewrite.h"

/* For an expression of the level, one of its FROM items, a list of either, or a Query below it. */
extern bool is_harmless(const QueryLevel *level, Node *node);

/*
 * is_harmless() trusts what has no columns, since the planner computes that anyway. This is for a
 * value that is copied out of a query which the planner may discard unseen.
 */
extern bool value_is_safe_to_fold(Node *value);

/* Might the planner put its query in the place of each reference? */
extern bool cte_may_be_inlined(const CommonTableExpr *cte);

/* Is the table foreign, or one of its partitions or children? */
extern bool reads_foreign_table(const RangeTblEntry *rte);

#endif
