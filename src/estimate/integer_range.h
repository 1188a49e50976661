/* Recognises the commonest filter, a comparison of an integer, date or time with a constant. */
#ifndef CBO_ESTIMATE_INTEGER_RANGE_H
#define CBO_ESTIMATE_INTEGER_RANGE_H

#include "nodes/primnodes.h"

#include "stats/sample.h"

typedef struct IntegerRange
{
	int64 low; /* both inclusive */
	int64 high;
} IntegerRange;

/* Says whether the clause keeps just a range of its column's values, and which. */
extern bool integer_range_of(const Expr *clause, IntegerRange *range);

/* Keeps, in place, those of the rows whose value is in the range. Returns their number. */
extern int integer_range_apply(IntegerRange range, const SampleColumn *column, Oid type,
                               uint16 *rows, int nrows);

#endif
