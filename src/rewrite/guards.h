/* Keeps a condition in its place where it may be what saves another expression from an error. */
#ifndef CBO_REWRITE_GUARDS_H
#define CBO_REWRITE_GUARDS_H

#include "rewrite/from_clause.h"
#include "rewrite/rewrite.h"

/*
 * The conditions of one scan or join run cheapest first, and before anything that is computed above
 * it. Might this conjunct of "from" keep something from raising an error that, once the conjunct is
 * a join, could run before it?
 */
extern bool conjunct_may_be_guard(const QueryLevel *level, Node *conjunct, const FromClause *from,
                                  bool runs_last);

/*
 * The planner takes a condition apart at its ANDs, and tests parts of an OR early. Returns the
 * expression in a form that runs as a whole, from left to right.
 */
extern Node *keep_in_order(Node *expression);

#endif
