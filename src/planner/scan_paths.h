/* Makes a relation's rows, and the paths that read it, follow pg_cbo's estimate. */
#ifndef CBO_PLANNER_SCAN_PATHS_H
#define CBO_PLANNER_SCAN_PATHS_H

#include "estimate/scan_rows.h"

/* No join path may have been built on the relation yet. */
extern void apply_scan_estimate(PlannerInfo *root, const ScanEstimate *scan);

/* Before the search, which must see a sequential scan if that is the cheapest. */
extern void reprice_scan_paths(PlannerInfo *root, const ScanEstimate *scan);

#endif
