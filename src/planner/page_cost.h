/* Prices a page read out of order by where the query's tables are likely to be. */
#ifndef CBO_PLANNER_PAGE_COST_H
#define CBO_PLANNER_PAGE_COST_H

#include "statement/planning.h"

/* Counts a table of the query, and sets random_page_cost for the paths that follow. */
extern void page_cost_add_table(Planning *planning, Oid relid, const RelOptInfo *rel);

/* Lets workers share the page reads of a table's parallel scan, as far as those need no disk. */
extern void page_cost_share_among_workers(const Planning *planning, const RelOptInfo *rel);

/* The share of page reads that shared buffers cannot serve, however often a page is read. */
extern double page_miss_rate(const Planning *planning);

#endif
