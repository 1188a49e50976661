/*
 * The search for a join tree in which the output of any subtree may be grouped, by the columns that
 * are still needed above it.
 */
#ifndef CBO_SEARCH_GROUPED_H
#define CBO_SEARCH_GROUPED_H

#include "search/search.h"

/* Sets of columns and of their classes are RelSets too. */
#define MAX_GROUP_COLUMNS RELSET_CAPACITY

typedef struct GroupColumn
{
	int rel;
	int equals;       /* its class: the lowest number of a column that joins make it equal to */
	RelSet needed_by; /* a grouping that covers all of these relations can drop the column */
	bool is_needed_at_top;
	bool can_group;
	bool is_join_key;
	bool is_nullable; /* by an outer join, which keeps the other side's values */
	double ndv;       /* after its relation's filters */
	double null_share;
	double width;
} GroupColumn;

/* Nanoseconds. */
typedef struct AggregateCosts
{
	double row;          /* advancing all the aggregates by one row */
	double weighted_row; /* more, if the row stands for several */
	double final_row;    /* more, in the query's own aggregation */
	double state_width;  /* bytes */
} AggregateCosts;

typedef struct GroupedRequest
{
	const SearchRequest *joins; /* the graph, its rows, the cost model and the limit on steps */
	const JoinTree *plain;      /* the best tree without grouping */
	double bound;               /* a result must cost less, with the query's own aggregation */
	double effort;              /* the share of the best cost so far that the search may take */
	int ncolumns;
	const GroupColumn *columns;
	AggregateCosts costs;
	RelSet must_cover; /* unless empty, there is just one grouping, and it covers these */
	bool is_forced;    /* group wherever that is allowed */
} GroupedRequest;

typedef struct GroupedTree
{
	JoinTree tree;                   /* first: the inputs of a join are GroupedTrees as well */
	const struct GroupedTree *input; /* of a grouping; NULL for a scan or a join */
	int ngroupings;
} GroupedTree;

typedef struct GroupedResult
{
	const GroupedTree *tree; /* NULL if no grouping pays */
	double cost;
	int64_t steps;
} GroupedResult;

/* The hash table of an aggregation. Widths are bytes. */
typedef struct GroupTable
{
	double groups;
	int nkeys;
	double key_width;
	double state_width;
} GroupTable;

extern GroupedResult search_groupings(const GroupedRequest *request);

/* Nanoseconds for one row. */
extern double cost_of_finding_group(const CostModel *model, GroupTable table);

static inline const GroupedTree *
grouped_tree_of(const JoinTree *tree)
{
	return (const GroupedTree *) tree;
}

#endif
