/*
 * The top-N filter: once a sort under a LIMIT has been given N rows, the rows that would come after
 * all of those are dropped where their sort keys first appear, before any further join.
 *
 * The plan is not changed, and each process filters for its own sort.
 */
#ifndef CBO_RUNTIME_TOP_N_H
#define CBO_RUNTIME_TOP_N_H

#include "nodes/execnodes.h"

/*
 * For each Sort of a starting statement, and each Incremental Sort that runs only once. Nothing is
 * done unless a LIMIT comes to bound it.
 */
extern void top_n_watch_sort(PlanState *sort, const PlanState *parent);

/* ---- For EXPLAIN ANALYZE ---- */

/* Includes the workers' rows once the executor has finished. 0 for any node but a sort. */
extern double top_n_rows_removed(const PlanState *node);

/* The PlanStates that the sort's filter reaches, from its input downwards. */
extern List *top_n_reached_nodes(const PlanState *sort);

#endif
