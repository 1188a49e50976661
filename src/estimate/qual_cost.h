/* What testing a condition costs. */
#ifndef CBO_ESTIMATE_QUAL_COST_H
#define CBO_ESTIMATE_QUAL_COST_H

#include "nodes/pathnodes.h"

/* Nanoseconds for each row, of a list of RestrictInfos. */
extern double qual_row_cost(PlannerInfo *root, List *restrictions);

#endif
