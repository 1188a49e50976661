/* The counters behind the view cbo.activity. */
#ifndef CBO_MONITOR_ACTIVITY_H
#define CBO_MONITOR_ACTIVITY_H

#include "nodes/parsenodes.h"

#include "statement/planning.h"

/* Bracket the planning of a statement. The tally starts zeroed. An error counts nothing. */
extern void monitor_begin_statement(StatementTally *tally, const Query *query);
extern void monitor_end_statement(const StatementTally *tally);

/* While planning. Every role can read the reason, so it must name nothing of the query. */
extern void monitor_count_fallback(const char *reason);

/* A statement had hints. The reason, or NULL, is why they left all of it to PostgreSQL. */
extern void monitor_count_hinted(const char *aside_reason);

/* A running statement was abandoned, to be planned and run again. */
extern void monitor_count_reexecution(void);

/* This database's place among the counted ones, or -1 if there is no room. */
extern int monitor_database_slot(void);

#endif
