/* For statements that hold, or quote, another statement. */
#ifndef CBO_TREES_STATEMENTS_H
#define CBO_TREES_STATEMENTS_H

#include "nodes/parsenodes.h"

/* An error context: a position refers to this text, not to the caller's statement. */
extern void point_into_text(void *text);

/* The EXECUTE that a statement is or contains, or NULL. */
extern const ExecuteStmt *find_execute(const Node *statement);

#endif
