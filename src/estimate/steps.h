/*
 * The one order in which the estimator puts a set of relations together. It depends on the set
 * alone, so an estimate does not depend on how the search came to ask for it.
 */
#ifndef CBO_ESTIMATE_STEPS_H
#define CBO_ESTIMATE_STEPS_H

#include "estimate/problem.h"

/* Joins one relation, or the whole right side of an outer, semi or anti join, to those before. */
typedef struct JoinStep
{
	RelSet added;
	int rel; /* -1 if several are added */
	JoinKind kind;
} JoinStep;

typedef struct StepOrder StepOrder;

/* Relations with a lower priority come first, as far as the joins allow; followers never first. */
extern StepOrder *step_order_create(const JoinGraph *graph, const double *priorities,
                                    RelSet followers);

/* Returns the number of steps; the first adds a single relation to nothing. */
extern int steps_for_set(const StepOrder *order, RelSet set, JoinStep *steps);

#endif
