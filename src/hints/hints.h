/*
 * Hints, as the rest of the planner meets them.
 *
 * statement.c reads a statement's hints before it is planned, and reports on them afterwards.
 * names.c finds the tables that they name, and joins.c turns them into demands on the search.
 */
#ifndef CBO_HINTS_HINTS_H
#define CBO_HINTS_HINTS_H

#include "nodes/plannodes.h"

#include "estimate/problem.h"
#include "search/search.h"

/* Those of the statement that is being planned; NULL if it has none. */
extern struct StatementHints *statement_hints;

/* After the planner's hooks, and before EXPLAIN's. */
extern void hints_init(void);

/* After EXPLAIN's, which hides an EXECUTE from the hooks that it calls. */
extern void hints_utility_init(void);

/* Why hints leave the whole statement to PostgreSQL, or NULL. */
extern const char *hints_aside_reason(void);

/* Do hints name any table? Then nothing should answer the statement without reading its tables. */
extern bool hints_name_tables(void);

/* Is the statement being planned again, only to compare? */
extern bool hints_are_on_trial(void);

/* For a statement that is planned in several forms: call the first after each. */
extern void hints_close_attempt(const PlannedStmt *plan);
extern bool hints_fare_as_well(const PlannedStmt *plan, const PlannedStmt *rival);

/* Gives the problem its row counts and its demands. */
extern void hints_apply(JoinProblem *problem);

/* search_join_order(). The first search of a problem drops the demands that no tree can meet. */
extern SearchResult hints_search(JoinProblem *problem, const SearchRequest *request);

/* For a query level of one relation. NULL unless a hint sets its rows. */
extern ScanEstimate *hints_estimate_single_table(PlannerInfo *root, RelOptInfo *rel);

/* The hints that name any of these relations were not obeyed. */
extern void hints_note_obstacle(PlannerInfo *root, Relids relids, const char *reason);

/* PostgreSQL could not build the join that was demanded of this input. */
extern void hints_note_refusal(PlannerInfo *root, Relids relids, bool is_build_side);

#endif
