/* Counts the distinct values that are left in some columns after filters and joins. */
#include "postgres.h"

#include "common/hashfn.h"

#include "estimate/distinct.h"

#define FEWEST_ROWS 30
#define MOST_ROWS 2000

/* By Good and Turing, values seen once are the share of rows whose value was not seen at all. */
#define MOST_UNSEEN_SHARE 0.1

static int
compare_hashes(const void *a, const void *b)
{
	uint32 first = *(const uint32 *) a;
	uint32 second = *(const uint32 *) b;

	return (first > second) - (first < second);
}

double
count_distinct(const SampleColumn *const *columns, int ncolumns, const uint16 *rows, int nrows)
{
	uint32 *hashes = palloc(sizeof(uint32) * Min(nrows, MOST_ROWS));
	Bitmapset *seen = NULL;
	int count = 0;

	for (int i = 0; i < nrows && count < MOST_ROWS; i++)
	{
		int row = rows != NULL ? rows[i] : i;

		if (row >= columns[0]->nrows || bms_is_member(row, seen))
			continue;
		seen = bms_add_member(seen, row);
		hashes[count] = 0;
		for (int column = 0; column < ncolumns; column++)
			hashes[count] = murmurhash32(hashes[count] + columns[column]->codes[row] + 1);
		count++;
	}
	if (count < FEWEST_ROWS)
		return 0;
	qsort(hashes, count, sizeof(uint32), compare_hashes);

	double distinct = 0;
	double singles = 0;

	for (int i = 0; i < count; i++)
	{
		bool is_first = i == 0 || hashes[i - 1] != hashes[i];

		distinct += is_first;
		singles += is_first && (i + 1 == count || hashes[i + 1] != hashes[i]);
	}
	return singles <= MOST_UNSEEN_SHARE * count ? distinct + singles : 0;
}
