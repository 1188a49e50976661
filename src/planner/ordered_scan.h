/* Finds out how far an ordered scan must go before it meets a row that passes its filters. */
#ifndef CBO_PLANNER_ORDERED_SCAN_H
#define CBO_PLANNER_ORDERED_SCAN_H

#include "estimate/scan_rows.h"

/* The share of an index path's work that comes before its first row, beyond what chance explains.
 */
extern double late_match_share(PlannerInfo *root, const ScanEstimate *scan, const Path *path);

/* Moves that share into the startup cost of the paths that a LIMIT would favour. */
extern void charge_for_late_matches(PlannerInfo *root, const ScanEstimate *scan);

#endif
