/* Brings a plan that was left in mid-run to a state in which the executor can end it. */
#ifndef CBO_REEXECUTION_STOP_H
#define CBO_REEXECUTION_STOP_H

#include "nodes/execnodes.h"

extern bool plan_can_be_abandoned(PlanState *top);
extern void plan_abandon(PlanState *top);

#endif
