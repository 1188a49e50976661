/* Hive's estimate of a join: the side with fewer distinct keys has all of them in the other. */
#include "postgres.h"

#include <math.h>

#include "optimizer/optimizer.h"

#include "estimate/hive.h"
#include "settings.h"

static int
compare_descending(const void *a, const void *b)
{
	double x = *(const double *) a;
	double y = *(const double *) b;

	return (x < y) - (x > y);
}

/* The distinct values of a key of several columns, from those of each. Reorders ndv. */
static double
combine_keys(double *ndv, int nkeys)
{
	double combined = 1;
	double exponent = 1;

	qsort(ndv, nkeys, sizeof(double), compare_descending);
	if (cbo_correlated_multi_key_joins == MULTI_KEY_LARGEST)
		return ndv[0];
	for (int i = 0; i < nkeys; i++)
	{
		combined *= pow(ndv[i], exponent);
		if (cbo_correlated_multi_key_joins == MULTI_KEY_BACKOFF)
			exponent /= 2;
	}
	return combined;
}

/*
 * Combines the larger distinct count of each equality, over those that have statistics on both
 * sides. Negative if none has.
 */
static double
key_ndv(int nkeys, const HiveJoinInput *left, const HiveJoinInput *right)
{
	double *larger = palloc(nkeys * sizeof(double));
	int nknown = 0;

	for (int i = 0; i < nkeys; i++)
	{
		if (left->ndv[i] >= 0 && right->ndv[i] >= 0)
			larger[nknown++] = fmax(1, fmax(left->ndv[i], right->ndv[i]));
	}

	double ndv = nknown > 0 ? combine_keys(larger, nknown) : -1;

	pfree(larger);
	return ndv;
}

/* A key is no longer unique once joins have multiplied its table's rows. */
static bool
has_unique_key(const HiveJoinInput *input)
{
	return input->is_primary_key && input->table_rows > 0 && input->rows <= input->table_rows;
}

/* Each referencing row survives if the row that it refers to passed the key side's filters. */
static double
foreign_key_rows(int nkeys, const HiveJoinInput *primary, const HiveJoinInput *foreign)
{
	double selectivity = primary->rows / primary->table_rows;

	if (primary->is_single_table)
		selectivity *= key_ndv(nkeys, primary, primary) / key_ndv(nkeys, foreign, foreign);
	return foreign->rows * fmin(1, selectivity);
}

/* The rows of the join, before the limits that its kind puts on them. */
static double
matching_rows(JoinKind kind, int nkeys, const HiveJoinInput *left, const HiveJoinInput *right)
{
	double pairs = left->rows * right->rows;

	if (nkeys == 0)
		return pairs;

	double ndv = key_ndv(nkeys, left, right);

	if (ndv < 0)
		return cbo_join_factor * fmax(left->rows, right->rows);
	if (kind == JOIN_KIND_FULL)
		return pairs;

	/* Of two unique keys, the smaller input's is the primary one. */
	if (kind == JOIN_KIND_INNER && has_unique_key(left) &&
	    !(has_unique_key(right) && right->rows < left->rows))
		return foreign_key_rows(nkeys, left, right);
	if (has_unique_key(right))
		return foreign_key_rows(nkeys, right, left);

	bool is_existence_test = kind == JOIN_KIND_SEMI || kind == JOIN_KIND_ANTI;

	return pairs / fmax(1, fmin(ndv, is_existence_test ? left->rows : pairs));
}

double
hive_join_rows(JoinKind kind, int nkeys, const HiveJoinInput *left, const HiveJoinInput *right)
{
	double rows = matching_rows(kind, nkeys, left, right);

	switch (kind)
	{
		case JOIN_KIND_INNER:
			break;
		case JOIN_KIND_LEFT:
			rows = fmax(rows, left->rows);
			break;
		case JOIN_KIND_FULL:
			rows = fmax(rows, fmax(left->rows, right->rows));
			break;
		case JOIN_KIND_SEMI:
			rows = fmin(rows, left->rows);
			break;
		case JOIN_KIND_ANTI:
			rows = left->rows - fmin(rows, left->rows);
			break;
	}
	return clamp_row_est(rows);
}
