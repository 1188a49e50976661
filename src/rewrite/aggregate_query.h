/* A query level's aggregates, taken apart into tallies that can be computed in stages. */
#ifndef CBO_REWRITE_AGGREGATE_QUERY_H
#define CBO_REWRITE_AGGREGATE_QUERY_H

#include "estimate/problem.h"

typedef enum TallyKind
{
	TALLY_COUNT,
	TALLY_SUM,
	TALLY_EXTREME,  /* min, max and the like: repeats don't matter, and it can be taken of itself */
	TALLY_DISTINCT, /* repeats don't matter, but it needs all the values at once */
	TALLY_PARTIAL   /* any other, by its combine function */
} TallyKind;

typedef struct Tally
{
	TallyKind kind;
	Aggref *call;   /* the query's */
	Expr *argument; /* of a sum or an extreme */
	Expr *filter;   /* or NULL */
	List *columns;  /* that it reads */
	RelSet rels;
	bool can_be_early;
} Tally;

/* How the tallies of one aggregate, which are consecutive, give its result. */
typedef enum Formula
{
	FORMULA_ITSELF,
	FORMULA_COUNT,
	FORMULA_SUM,
	FORMULA_AVERAGE,      /* sum, count */
	FORMULA_FLOAT_SUM,    /* sum of the ordinary values, scaled sum of the huge ones */
	FORMULA_FLOAT_AVERAGE /* those two, count */
} Formula;

typedef struct AggregateCall
{
	Aggref *call;
	Formula formula;
	int first_tally;
} AggregateCall;

typedef struct AggregateQuery
{
	const JoinProblem *problem;
	List *calls; /* AggregateCalls, in order of aggno */
	int ntallies;
	Tally *tallies;
	List *final_columns; /* that are read outside the aggregates */
	List *join_conditions;
	RelSet nullable;             /* by an outer join */
	RelSet filtering;            /* on the right of a semi-join or an anti-join */
	bool uses_combine_functions; /* then every tally is TALLY_PARTIAL */
	bool has_exact_weights;      /* see aggregate_tally.c */
} AggregateQuery;

/* Whether the level aggregates or removes duplicates, and "problem" is its whole join. Quick. */
extern bool query_may_group_early(const JoinProblem *problem);

/* NULL if grouping early might change the result. */
extern AggregateQuery *aggregate_query_analyze(const JoinProblem *problem);

/* Makes the aggregates in these expressions the only ones that "root" knows of. */
extern void number_aggregates(PlannerInfo *root, List *expressions);

/* Puts these expressions, one for each call, in the place of the level's aggregates. */
extern void aggregate_query_replace_calls(const AggregateQuery *query, List *replacements);

static inline bool
query_is_grouped(const Query *parse)
{
	return parse->hasAggs || parse->groupClause != NIL;
}

/* The SortGroupClauses by which the join's rows are first grouped. */
static inline List *
query_grouping_keys(const Query *parse)
{
	return query_is_grouped(parse) ? parse->groupClause : parse->distinctClause;
}

static inline bool
tally_counts_repeats(const Tally *tally)
{
	return tally->kind == TALLY_COUNT || tally->kind == TALLY_SUM;
}

static inline bool
tally_is_taken_by(const Tally *tally, RelSet grouped)
{
	return tally->can_be_early && relset_is_subset(tally->rels, grouped);
}

#endif
