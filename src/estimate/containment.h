/* What a step of a join yields by formula: the side with fewer key values has only the other's. */
#ifndef CBO_ESTIMATE_CONTAINMENT_H
#define CBO_ESTIMATE_CONTAINMENT_H

#include "estimate/steps.h"

/* For each row of the relations already joined. */
typedef struct Forecast
{
	double fanout;                /* matching rows */
	double match_rate;            /* the chance of at least one */
	double condition_selectivity; /* the part of the fanout that is not owed to equalities */
	double result_selectivity;    /* of filters on an outer join's result */
	bool keeps_unmatched;         /* one of them discards every matched row */
} Forecast;

/* The keys of "rel" that equal a key of one of "others". */
extern KeyMask keys_joining(const ProblemRel *rel, RelSet others);

/* The keys of "holder" that equal these keys of "rel". */
extern KeyMask keys_in_classes_of(const ProblemRel *holder, const ProblemRel *rel, KeyMask keys);

extern bool covers_unique_index(const ProblemRel *rel, KeyMask keys);

/* The key of the class with the fewest distinct values among the holders. */
extern const JoinKey *smallest_key(const KeyClass *equals, RelSet holders);

/* The share of all pairs of rows that agree on these keys. */
extern double key_selectivity(const JoinProblem *problem, RelSet joined, int rel, KeyMask keys);

/* The distinct combinations of these keys, before the relation's filters; 0 if unknown. */
extern double joint_ndv(const ProblemRel *rel, KeyMask keys);

/* The distinct values that are left of "ndv" when a share of "rows" is kept at random. */
extern double ndv_after_filter(double ndv, double rows, double share);

extern Forecast forecast_step(const JoinProblem *problem, RelSet joined, const JoinStep *step,
                              double added_rows);

/* The step's result for each row before it. */
extern double forecast_growth(const Forecast *forecast, JoinKind kind);

#endif
