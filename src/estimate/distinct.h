/* Counts the distinct values that are left in some columns after filters and joins. */
#ifndef CBO_ESTIMATE_DISTINCT_H
#define CBO_ESTIMATE_DISTINCT_H

#include "stats/sample.h"

/*
 * The distinct combinations of the columns among the result rows of which "rows" (which may repeat)
 * are a sample. 0 unless the sample shows nearly all of them: it cannot tell how many it misses.
 */
extern double count_distinct(const SampleColumn *const *columns, int ncolumns, const uint16 *rows,
                             int nrows);

/* A cautious count for the whole table, from the sample's first rows. 0 if those are too few. */
extern double least_distinct_in_table(const SampleColumn *const *columns, int ncolumns, int nrows,
                                      double table_rows);

#endif
