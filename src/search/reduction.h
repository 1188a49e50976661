/* What a hash join's runtime filter, and its pruning of partitions, spare the probe side. */
#ifndef CBO_SEARCH_REDUCTION_H
#define CBO_SEARCH_REDUCTION_H

#include "search/cost.h"

typedef struct Reduction
{
	double probe_rows;   /* that still reach the join */
	double spared_share; /* of the probe side's cost */
	double cost;         /* of making the filter and testing rows */
} Reduction;

/* For a join that keeps at most this many of its probe rows, and drops the others. */
extern Reduction reduction_by_keys(const JoinGraph *graph, const JoinTree *probe_side,
                                   const JoinTree *build_side, double kept_rows);

#endif
