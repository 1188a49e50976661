/* Counts the distinct values that are left in some columns after filters and joins. */
#include "postgres.h"

#include "common/hashfn.h"
#include "port/pg_bitutils.h"

#include "estimate/distinct.h"

#define FEWEST_ROWS 30
#define MOST_ROWS 2000

/* By Good and Turing, values seen once are the share of rows whose value was not seen at all. */
#define MOST_UNSEEN_SHARE 0.1

typedef struct ValueCount
{
	uint32 hash;
	uint32 rows; /* 0 if the slot is free */
} ValueCount;

typedef struct Census
{
	int rows;
	int distinct;
	int singles;
} Census;

static Census
take_census(const SampleColumn *const *columns, int ncolumns, const uint16 *rows, int nrows)
{
	uint32 mask = pg_nextpower2_32(2 * Min(nrows, MOST_ROWS) + 1) - 1;
	ValueCount *values = palloc0(sizeof(ValueCount) * (mask + 1));
	uint8 *seen = palloc0(columns[0]->nrows / BITS_PER_BYTE + 1);
	int count = 0;
	int distinct = 0;
	int singles = 0;

	for (int i = 0; i < nrows && count < MOST_ROWS; i++)
	{
		int row = rows != NULL ? rows[i] : i;
		uint8 bit = 1 << (row % BITS_PER_BYTE);
		uint32 hash = 0;

		if (row >= columns[0]->nrows || (seen[row / BITS_PER_BYTE] & bit) != 0)
			continue;
		seen[row / BITS_PER_BYTE] |= bit;
		for (int column = 0; column < ncolumns; column++)
			hash = murmurhash32(hash + columns[column]->codes[row] + 1);

		uint32 slot = hash & mask;

		while (values[slot].rows > 0 && values[slot].hash != hash)
			slot = (slot + 1) & mask;
		values[slot].hash = hash;
		values[slot].rows++;
		distinct += values[slot].rows == 1;
		singles += (values[slot].rows == 1) - (values[slot].rows == 2);
		count++;
	}
	pfree(values);
	pfree(seen);
	return (Census){count, distinct, singles};
}

double
count_distinct(const SampleColumn *const *columns, int ncolumns, const uint16 *rows, int nrows)
{
	Census seen = take_census(columns, ncolumns, rows, nrows);

	return seen.rows >= FEWEST_ROWS && seen.singles <= MOST_UNSEEN_SHARE * seen.rows
	           ? seen.distinct + seen.singles
	           : 0;
}

/* The estimator of Haas and Stokes, as in ANALYZE, with one more repeat than the sample has. */
double
least_distinct_in_table(const SampleColumn *const *columns, int ncolumns, int nrows,
                        double table_rows)
{
	Census seen = take_census(columns, ncolumns, NULL, nrows);
	double singles = Max(seen.singles - 2, 0);

	if (seen.rows < FEWEST_ROWS)
		return 0;
	return (double) seen.rows * seen.distinct /
	       (seen.rows - singles + singles * seen.rows / Max(table_rows, seen.rows));
}
