/* Row counts that a hint gives, in the place of estimates. */
#ifndef CBO_ESTIMATE_KNOWN_ROWS_H
#define CBO_ESTIMATE_KNOWN_ROWS_H

#include "estimate/join_rows.h"

#define KNOWN_ROWS_SOURCE "hint"

/* Before the problem's search. False if the set already has another count. */
extern bool known_rows_add(JoinProblem *problem, RelSet set, double rows);

extern bool known_rows_has(const JoinProblem *problem, RelSet set);

/* The set's rows. If it holds a known set, its estimate moves by as much as that one's did. */
extern double known_rows_estimate(const JoinProblem *problem, JoinEstimator *estimator, RelSet set,
                                  double (*estimate)(JoinEstimator *estimator, RelSet set));

/* The scan of a relation whose rows are known. The problem's own stays as estimated. */
extern const ScanEstimate *known_rows_scan(const JoinProblem *problem, int rel);

/* A copy of the estimate with these rows, which its partitions share pro rata. */
extern ScanEstimate *scan_with_known_rows(const ScanEstimate *scan, double rows);

#endif
