/* The size of a foreign table. */
#ifndef CBO_ESTIMATE_FOREIGN_ROWS_H
#define CBO_ESTIMATE_FOREIGN_ROWS_H

#include "nodes/pathnodes.h"

#include "stats/stats.h"

/* Has a later ANALYZE found another size? Nothing else tells of changes on another server. */
extern bool foreign_stats_are_outdated(const TableStats *stats);

/* Sets the size from which the table's wrapper works out its rows and costs. */
extern void foreign_set_size(PlannerInfo *root, RelOptInfo *rel);

#endif
