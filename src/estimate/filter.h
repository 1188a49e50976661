/* Runs a table's filters, all together, on a sample of its rows. */
#ifndef CBO_ESTIMATE_FILTER_H
#define CBO_ESTIMATE_FILTER_H

#include "nodes/pathnodes.h"

#include "estimate/rel_sample.h"

typedef struct Filter
{
	List *predicates; /* cheapest first */
	List *unsampled;  /* the RestrictInfos that cannot run on a sample */
	Bitmapset *attnums;
} Filter;

extern Filter *filter_create(PlannerInfo *root, const RelOptInfo *rel, List *restrictions);

/*
 * Examines as many of the first "available" rows as the budget (in nanoseconds) allows, and sets
 * the sample's nrows and passing rows. A predicate that fails, or lacks a column, joins the
 * unsampled ones.
 */
extern void filter_run(Filter *filter, RelSample *sample, int available, double budget);

#endif
