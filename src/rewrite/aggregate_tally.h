/* The expressions that compute tallies over rows that each stand for several. */
#ifndef CBO_REWRITE_AGGREGATE_TALLY_H
#define CBO_REWRITE_AGGREGATE_TALLY_H

#include "rewrite/aggregate_query.h"

/* A product of more 64-bit factors could overflow the float8 that guards it. */
#define MAX_SATURATING_FACTORS 16

/* How far a tally has been computed in the output of a subtree. */
typedef struct TallyState
{
	Expr *value;   /* NULL until a grouping has taken the tally */
	List *factors; /* the weights of what has been joined to that grouping since */
} TallyState;

/* What the rows of a subtree carry besides columns of tables. */
typedef struct Carried
{
	List *weights;      /* a row stands for the product of these many rows of the plain join */
	TallyState *states; /* one for each tally */
	List *columns;      /* that those read */
	bool may_be_saturated;
} Carried;

/* Make a tally that has the argument and the filter of its call count values, or sum floats. */
extern void tally_count_values(Tally *tally);
extern void tally_sum_floats(Tally *tally, bool huge_ones);

/* Whether each of an aggregate's arguments is a float8 cast from a narrower type. */
extern bool floats_are_widened(List *arguments);

extern Carried carried_by_scan(const AggregateQuery *query);
extern Carried carried_by_join(const AggregateQuery *query, const Carried *a, const Carried *b);
extern Carried carried_when_nullable(const Carried *input);

/* The result's columns are what the grouping must compute from "input", the relation "rel". */
extern Carried carried_by_grouping(const AggregateQuery *query, const Carried *input,
                                   const RelOptInfo *rel, RelSet set, bool with_weight);

/* What takes the place of each of the query's aggregates, above a join that carries "input". */
extern List *final_aggregates(const AggregateQuery *query, const Carried *input);

/* The call that returns the aggregate's serialized state, in place of its result. */
extern Expr *partial_state_of(const Aggref *call);

/* A count as a numeric sum, which cannot overflow, and the bigint difference of two such sums. */
extern Expr *unbounded_count(const Aggref *count);
extern Expr *difference_of_counts(Expr *whole, Expr *part);

/* The condition "count(*) > 0". */
extern Expr *group_is_not_empty(void);

#endif
