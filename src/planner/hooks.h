/* Where pg_cbo enters PostgreSQL's planner. */
#ifndef CBO_PLANNER_HOOKS_H
#define CBO_PLANNER_HOOKS_H

extern void planner_hooks_install(void);

#endif
