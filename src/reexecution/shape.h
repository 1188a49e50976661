/* Tells plans of one statement apart by what they do, whatever they were expected to cost. */
#ifndef CBO_REEXECUTION_SHAPE_H
#define CBO_REEXECUTION_SHAPE_H

#include "nodes/plannodes.h"

extern uint64 plan_shape(const PlannedStmt *statement);

#endif
