/* A sample of one relation of the query, and which of its rows pass the relation's filters. */
#ifndef CBO_ESTIMATE_REL_SAMPLE_H
#define CBO_ESTIMATE_REL_SAMPLE_H

#include "nodes/pg_list.h"

#include "stats/stats.h"

typedef struct RelSample
{
	const TableStats *stored;           /* NULL if it was read or assembled for this query */
	List *stored_tables;                /* every TableStats whose sample went into it */
	const SampleColumn **columns;       /* by attribute number; NULL where not loaded */
	int nrows;                          /* the prefix of the columns that was examined */
	double rate;                        /* the chance of a row to be among them */
	bool is_prefiltered;                /* rows that fail the filters may be missing */
	const struct RelSample *unfiltered; /* of a prefiltered sample: one of all rows, or NULL */
	int npassing;
	const uint16 *passing; /* ascending; NULL if all rows pass */
} RelSample;

static inline int
sample_passing_row(const RelSample *sample, int index)
{
	return sample->passing != NULL ? sample->passing[index] : index;
}

/* The rows that one hit stands for, or 0 if there are no others to stand for. */
static inline double
sample_grain(const RelSample *sample)
{
	return sample->rate >= 1 ? 0 : 1 / sample->rate;
}

#endif
