/* Compares sampled rows in the order that a query asks for. */
#ifndef CBO_ESTIMATE_SORT_ORDER_H
#define CBO_ESTIMATE_SORT_ORDER_H

#include "nodes/pathnodes.h"
#include "utils/sortsupport.h"

#include "stats/sample.h"

typedef struct SortKey
{
	Var *var;
	SortSupportData support;
} SortKey;

/* NULL unless the key is a readable column of one of the relations, with a leakproof comparison. */
extern SortKey *sort_key_create(PlannerInfo *root, const PathKey *pathkey, Relids relids);

/* Values too wide for the sample sort with the nulls. */
static inline int
sort_key_compare_codes(SortKey *key, const SampleColumn *column, uint16 a, uint16 b)
{
	if (a == b)
		return 0;
	return ApplySortComparator(column->values[a], a < SAMPLE_FIRST_CODE, column->values[b],
	                           b < SAMPLE_FIRST_CODE, &key->support);
}

static inline int
sort_key_compare(SortKey *key, const SampleColumn *column, int row_a, int row_b)
{
	return sort_key_compare_codes(key, column, column->codes[row_a], column->codes[row_b]);
}

#endif
