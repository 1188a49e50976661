/* What pg_cbo knows of pg_hint_plan, all of it through that library's settings. */
#ifndef CBO_HINTS_PG_HINT_PLAN_H
#define CBO_HINTS_PG_HINT_PLAN_H

extern void pg_hint_plan_note_order(void);

extern bool pg_hint_plan_is_on(void);

/* Warns, once in a session, if the order of loading defeats its hint table. */
extern void pg_hint_plan_check_order(void);

#endif
