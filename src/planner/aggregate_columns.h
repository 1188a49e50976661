/* Describes to the search the columns that a grouping may have to keep. */
#ifndef CBO_PLANNER_AGGREGATE_COLUMNS_H
#define CBO_PLANNER_AGGREGATE_COLUMNS_H

#include "rewrite/aggregate_query.h"
#include "search/grouped.h"

/* Fills in the request's columns, by the latest estimates. False if there are too many. */
extern bool describe_group_columns(const AggregateQuery *query, GroupedRequest *request);

#endif
