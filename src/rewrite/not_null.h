/* Proves that an expression is never NULL. */
#ifndef CBO_REWRITE_NOT_NULL_H
#define CBO_REWRITE_NOT_NULL_H

#include "nodes/parsenodes.h"

/*
 * On the rows that pass the query's WHERE. The proof may rest on the NOT NULL constraints of tables
 * in the query, and dropping one of those invalidates every plan that names the table.
 */
extern bool is_never_null(const Query *query, Node *expression);

#endif
