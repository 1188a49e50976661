/*
 * Statements that have one sensible plan go to PostgreSQL directly. They are most of what a busy
 * server plans, and even pg_cbo's bookkeeping would show in their time.
 */
#ifndef CBO_PLANNER_SIMPLE_STATEMENTS_H
#define CBO_PLANNER_SIMPLE_STATEMENTS_H

#include "nodes/parsenodes.h"
#include "optimizer/planner.h"

/* Why the statement is one of them, or NULL. */
extern const char *simple_statement_reason(const Query *query);

/* "beneath" is the planner that pg_cbo's hooks wrap. Those installed since then are bypassed. */
extern void simple_statements_init(planner_hook_type beneath);

#endif
