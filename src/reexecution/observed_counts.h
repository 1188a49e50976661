/* Turns the counts of a plan in mid-run into the sizes of the relations that it joins. */
#ifndef CBO_REEXECUTION_OBSERVED_COUNTS_H
#define CBO_REEXECUTION_OBSERVED_COUNTS_H

#include "estimate/observed_rows.h"
#include "reexecution/watch.h"

typedef struct Survey
{
	bool has_news;
	double progress;    /* of the input that raised the alarm, from 0 to 1 */
	TableMarks culprit; /* its tables */
} Survey;

/* Adds to "observations". */
extern Survey survey_plan(PlanState *top, const Alarm *alarm, Observations *observations);

#endif
