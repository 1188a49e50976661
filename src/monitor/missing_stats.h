/* The tables and columns behind the view cbo.missing_stats. */
#ifndef CBO_MONITOR_MISSING_STATS_H
#define CBO_MONITOR_MISSING_STATS_H

#include "nodes/pathnodes.h"

/* While planning: counts what an estimate for this relation will look for in vain. */
extern void missing_stats_note(PlannerInfo *root, RelOptInfo *rel);

/* For activity.c, which gives out the slots of databases. */
extern void missing_stats_attach(void);
extern void missing_stats_forget(int database_slot);

#endif
