/* Finds out how far an ordered scan must go before it meets a row that passes its filters. */
#ifndef CBO_PLANNER_ORDERED_SCAN_H
#define CBO_PLANNER_ORDERED_SCAN_H

#include "estimate/scan_rows.h"

/* The share of an index path's work that comes before its first row, beyond what chance explains.
 */
extern double late_match_share(PlannerInfo *root, const ScanEstimate *scan, const Path *path);

/* How far along the query's leading sort key the wanted share of a join's result reaches. */
typedef struct Reach
{
	double of_table;  /* the share of the table's passing rows up to that key; 0 if unknown */
	double of_result; /* the share of the result that has this very key */
} Reach;

/* "results" are the table's sample rows that are in the join's result. */
extern Reach reach_of_results(PlannerInfo *root, const ScanEstimate *scan, const uint16 *results,
                              int nresults, double wanted_share);

/* Moves the share of late matches into the startup cost of the paths that a LIMIT would favour. */
extern void charge_for_late_matches(PlannerInfo *root, const ScanEstimate *scan);

#endif
