/* Tells the user of tables that are planned without statistics. */
#ifndef CBO_MONITOR_WARNINGS_H
#define CBO_MONITOR_WARNINGS_H

#include "nodes/pathnodes.h"

/* Says, once, that a table is planned without statistics. */
extern void warn_of_missing_statistics(PlannerInfo *root, RelOptInfo *rel);

#endif
