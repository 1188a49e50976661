/* A join problem as the search sees it. Costs are nanoseconds of expected running time. */
#ifndef CBO_SEARCH_GRAPH_H
#define CBO_SEARCH_GRAPH_H

#include "search/relset.h"

typedef enum JoinKind
{
	JOIN_KIND_INNER,
	JOIN_KIND_LEFT,
	JOIN_KIND_FULL,
	JOIN_KIND_SEMI,
	JOIN_KIND_ANTI
} JoinKind;

/* A way to read a relation once for each row of other relations, usually through an index. */
typedef struct Probe
{
	RelSet outer;         /* the relations that supply the key */
	double start_cost;    /* of each probe, whatever it finds */
	double reread_cost;   /* of each probe, once the pages touched outgrow the buffers */
	double row_cost;      /* of each row that it fetches */
	double fetched_rows;  /* by an average probe, before the relation's filters */
	double distinct_keys; /* the most different keys that "outer" can supply */
	double pages;         /* that any number of probes can touch */
	bool is_unique;       /* fetches one row at most */
	void *handle;         /* the caller's */
} Probe;

/* The partitions of a relation that can be joined one by one. */
typedef struct Buckets
{
	RelSet peers; /* itself and those joined to it on the partition key; empty if there are none */
	double count;
	double effective_count;  /* its rows over those of the largest partition */
	double sorted_scan_cost; /* of reading each in the order of the key; may be infinite */
	bool is_remote;          /* other servers hold them, and can join them there */
} Buckets;

/* What the keys of a hash join can spare a relation's scan at run time. */
typedef struct ScanFiltering
{
	RelSet filtered_by; /* the relations whose keys remove its rows cheaply... */
	double
	    avoidable_share; /* ...and the share of the scan's cost that a removed row never causes */
	RelSet walked_by;    /* those of them whose key lies behind a column of varying width */
	RelSet pruned_by;    /* those whose keys choose among its partitions */
	double partitions;
	bool has_ranges;
} ScanFiltering;

typedef struct GraphRel
{
	double rows;
	double width;
	double scan_cost;
	double shared_scan_cost; /* when workers share the scan... */
	double
	    shared_speedup; /* ...and the joins above it go this many times faster; 0 if they cannot */
	double pass_rate;   /* the share of the table's rows that pass its filters */
	RelSet neighbors;   /* share a join condition with this relation; symmetric */
	RelSet hash_neighbors; /* those of them with a hashable equality on just the two */
	RelSet lateral;        /* relations that this one reads LATERAL, directly or not */
	RelSet direct_lateral;
	int nprobes;
	const Probe *probes;
	Buckets buckets;
	ScanFiltering filtering;
} GraphRel;

/* A join condition that is not a hashable equality between two relations. */
typedef struct Condition
{
	RelSet rels;
	bool is_equality; /* hash or merge joins can use it, with "left" and "right" on either side */
	RelSet left;
	RelSet right;
	double selectivity;
	double cost; /* of testing one pair of rows */
} Condition;

/* An outer, semi or anti join, with the meaning of PostgreSQL's SpecialJoinInfo. */
typedef struct JoinConstraint
{
	JoinKind kind;
	RelSet min_left;
	RelSet min_right;
	RelSet syntactic_right;
	bool left_strict;
	bool can_deduplicate; /* a semi-join may become an inner join to its distinct right side */
} JoinConstraint;

/* An expression that only a join can compute, and that reads other relations LATERAL. */
typedef struct LateralExpression
{
	RelSet computed_by;
	RelSet reads;
} LateralExpression;

typedef struct JoinGraph
{
	int nrels;
	GraphRel *rels;
	int nconditions;
	Condition *conditions;
	int nconstraints;
	JoinConstraint *constraints;
	int nexpressions;
	LateralExpression *expressions;
	bool has_buckets;
	const struct Directives *directives; /* NULL unless hints demand something */
	bool has_runtime_filters;
} JoinGraph;

#endif
