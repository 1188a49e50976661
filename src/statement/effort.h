/* How much planning a query is worth. All figures are nanoseconds. */
#ifndef CBO_STATEMENT_EFFORT_H
#define CBO_STATEMENT_EFFORT_H

#include "settings.h"

/* Planning may take this share of the time that the query is expected to. */
#define EFFORT_SHARE 0.04

/* Less than this buys no sample worth having: a query of under about 0.4 ms gets none. */
#define LEAST_SAMPLING_BUDGET 15e3

/* A single table's estimate gains nothing from more. */
#define MOST_TABLE_BUDGET 3e6

/* 0 if the query is too cheap for samples. */
static inline double
sampling_budget(double expected_time)
{
	double budget = expected_time * EFFORT_SHARE * cbo_sampling_effort;

	if (cbo_estimator != ESTIMATOR_SKETCH || budget < LEAST_SAMPLING_BUDGET)
		return 0;
	return Min(budget, cbo_planning_budget * 1e6 / 4);
}

#endif
