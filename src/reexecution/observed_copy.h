/* Copies a query for planning it again, without the bulk that a planner never reads or changes. */
#ifndef CBO_REEXECUTION_OBSERVED_COPY_H
#define CBO_REEXECUTION_OBSERVED_COPY_H

#include "nodes/parsenodes.h"

/* The copy shares its column names with the original. */
extern Query *copy_for_replanning(Query *query);

#endif
