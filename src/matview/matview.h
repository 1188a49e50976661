/*
 * Answers queries from materialized views. See docs/materialized-views.md.
 *
 * choice.c plans a statement over the views that match.c accepts, and execution.c runs that plan if
 * freshness.c finds that the certificate which certify.c wrote at REFRESH still holds.
 */
#ifndef CBO_MATVIEW_MATVIEW_H
#define CBO_MATVIEW_MATVIEW_H

#include "optimizer/planner.h"

/* After whatever else looks at a plan as its execution starts. */
extern void matview_init(void);

/* As rewrite_and_plan, with the offered views among the choices. */
extern PlannedStmt *matview_plan(planner_hook_type planner, Query *parse, const char *query_string,
                                 int cursor_options, ParamListInfo params);

#endif
