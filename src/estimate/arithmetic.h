/* Puts in words the arithmetic behind an estimate, for EXPLAIN. */
#ifndef CBO_ESTIMATE_ARITHMETIC_H
#define CBO_ESTIMATE_ARITHMETIC_H

#include "estimate/join_rows.h"

/* NULL if there is none: the relation has no filter. */
extern char *scan_arithmetic(const ScanEstimate *scan);

/* "left" is the preserved side, unless the join is inner. "rows" is the final estimate. */
extern char *join_arithmetic(const JoinProblem *problem, JoinEstimator *estimator, JoinKind kind,
                             RelSet left, RelSet right, double rows);

#endif
