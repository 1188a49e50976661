/* Works out, for EXPLAIN alone, why a join was planned as it was. */
#ifndef CBO_PLANNER_REASONS_H
#define CBO_PLANNER_REASONS_H

#include "estimate/join_rows.h"
#include "search/search.h"
#include "statement/record.h"

/* Call these once the join's paths are built: they may estimate further sets. */
extern void record_join_arithmetic(const JoinProblem *problem, JoinEstimator *estimator,
                                   const JoinTree *tree);
extern void find_runner_up(const JoinProblem *problem, const SearchRequest *request,
                           const SearchResult *best, bool is_grouped_early, SearchNote *note);

/* Such as "(orders hash (customers probe regions))". */
extern char *tree_in_words(const JoinProblem *problem, const JoinTree *tree);

#endif
