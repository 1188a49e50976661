/* What PostgreSQL's ways of reading one relation cost, in the search's nanoseconds. */
#ifndef CBO_PLANNER_ACCESS_COST_H
#define CBO_PLANNER_ACCESS_COST_H

#include "estimate/problem.h"

/* The handle of a Probe. */
typedef struct ProbeSource
{
	Path *path;
	KeyMask keys;       /* that the index is searched by */
	double selectivity; /* of the other conditions that it is searched by */
} ProbeSource;

/* Of a path that takes no parameters from a join. */
extern double scan_path_cost(PlannerInfo *root, const ScanEstimate *scan, Path *path);
extern double sequential_scan_cost(PlannerInfo *root, const ScanEstimate *scan);
extern double cheapest_scan_cost(PlannerInfo *root, const ScanEstimate *scan);

/* Sums a cost over the leaves of an append relation. */
typedef double (*ScanCostFunction)(PlannerInfo *root, const ScanEstimate *scan);
extern double cost_of_leaves(PlannerInfo *root, const ScanEstimate *scan, ScanCostFunction cost_of);

/* What reading a page out of order adds, the first time. */
extern double random_page_nanoseconds(void);

/* Brings the graph's rows, costs and probes up to date with the relations' estimates. */
extern void describe_access(JoinProblem *problem);

/* What a sequential scan spends before it looks into any row. */
extern double page_reading_cost(const ScanEstimate *scan);

#endif
