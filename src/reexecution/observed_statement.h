/* What a plan must carry for its statement to be recognized, and planned again, while it runs. */
#ifndef CBO_REEXECUTION_OBSERVED_STATEMENT_H
#define CBO_REEXECUTION_OBSERVED_STATEMENT_H

#include "nodes/params.h"
#include "nodes/parsenodes.h"
#include "nodes/plannodes.h"

typedef struct StatementFacts
{
	uint64 fingerprint; /* of its tables, operators and constants */
	int ntables;
	int cursor_options;
	bool depends_on_session; /* its rows do, in ways that neither role nor parameters tell */
	bool is_generic;         /* it was planned without its parameters' values */
	uint64 lesson_serial;    /* of the lesson that the plan was made with, or 0 */
} StatementFacts;

typedef struct Statement
{
	StatementFacts facts;
	Query *query; /* as yet unplanned */
	List *parameters;
	List *relations;
} Statement;

/*
 * Marks the query's tables, and describes it. False if it joins nothing or only single rows, or is
 * for a cursor, or writes or locks rows.
 */
extern bool statement_describe(Query *query, int cursor_options, Statement *statement);

/* Keeps the statement with the plan and each copy of it. */
extern void statement_attach(PlannedStmt *plan, const Statement *statement);
extern bool statement_of_plan(const PlannedStmt *plan, Statement *statement);

/* Would a second run do nothing that the first has done, beyond reading? */
extern bool statement_is_repeatable(const Statement *statement, const PlannedStmt *plan);

/* Has this session plan the statement anew, wherever it has a cached plan of it. */
extern void statement_forget_plans(const Statement *statement);

#endif
