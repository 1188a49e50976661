/* A node on top of a plan that has run, so that EXPLAIN and auto_explain say what befell it. */
#ifndef CBO_REEXECUTION_REPORT_H
#define CBO_REEXECUTION_REPORT_H

#include "executor/execdesc.h"

typedef struct ReexecutionReport
{
	const char *cause;
	const char *outcome;
	double counted_rows; /* of the input that raised the alarm; 0 if none did */
	double expected_rows;
	QueryDesc *abandoned; /* the first run, which ends with the query; or NULL */
} ReexecutionReport;

extern void report_attach(QueryDesc *query, ReexecutionReport *report);

/* NULL for any other node. */
extern ReexecutionReport *report_of(const PlanState *node);

#endif
