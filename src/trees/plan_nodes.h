/* Walks and wraps the nodes of a finished plan. */
#ifndef CBO_TREES_PLAN_NODES_H
#define CBO_TREES_PLAN_NODES_H

#include "nodes/execnodes.h"

/* The node's inputs other than its left and right trees. */
extern List *plan_listed_inputs(const Plan *plan);

/* What tells two nodes of one type apart: a scan's index, an aggregation's strategy; else 0. */
extern Oid plan_variant(const Plan *plan);

/* All the inputs of a started node, without its subplans. */
extern List *plan_input_states(PlanState *node);

/* Has "wrapper" called for the node's rows. Returns the function that it must call in turn. */
extern ExecProcNodeMtd plan_wrap_node(PlanState *node, ExecProcNodeMtd wrapper);

/*
 * Might row security or a security barrier hide some of the rows that it scans? EXPLAIN ANALYZE
 * counts rows at each step, so a test of a hidden row against the role's own keys tells its value.
 */
extern bool plan_hides_rows(const PlannedStmt *plan);

#endif
