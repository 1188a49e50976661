/* Plans count, min and max of whole tables as answers from statistics. */
#ifndef CBO_REWRITE_STATS_ANSWER_H
#define CBO_REWRITE_STATS_ANSWER_H

#include "nodes/pathnodes.h"

extern void stats_answer_init(void);

/* Where the query allows it, puts the answer in place of the grouped relation's paths. */
extern void plan_stats_answer(PlannerInfo *root, RelOptInfo *input, RelOptInfo *grouped);

#endif
