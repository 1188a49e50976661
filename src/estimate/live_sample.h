/* Reads a few of a table's rows while planning, where stored statistics do not suffice. */
#ifndef CBO_ESTIMATE_LIVE_SAMPLE_H
#define CBO_ESTIMATE_LIVE_SAMPLE_H

#include "nodes/pathnodes.h"

#include "estimate/rel_sample.h"

/* Nanoseconds to read one row into a sample, for budgets. */
#define LIVE_ROW_COST 300.0

/*
 * About max_rows rows, spread over the blocks from first_block on. Sets *rows to the estimated
 * number of rows in those blocks. NULL if the table cannot be read in this way.
 */
extern RelSample *live_sample_blocks(PlannerInfo *root, RelOptInfo *rel, const Bitmapset *attnums,
                                     BlockNumber first_block, int max_rows, double *rows);

/* Every row that the path's conditions select, or NULL if there are more than max_rows. */
extern RelSample *live_sample_index(PlannerInfo *root, IndexPath *path, const Bitmapset *attnums,
                                    int max_rows);

#endif
