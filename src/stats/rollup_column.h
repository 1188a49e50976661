/* Merges one column of a roll-up. */
#ifndef CBO_STATS_ROLLUP_COLUMN_H
#define CBO_STATS_ROLLUP_COLUMN_H

#include "stats/pieces.h"

/* A partition, or the roll-up that is being replaced, and what its sample contributes. */
typedef struct RollupSource
{
	const TableStats *table;
	int nrows;
	uint16 *rows;   /* [nrows] of its sample... */
	uint16 *places; /* ...and where each goes in the new one */

	/* Of a roll-up: its sampled rows from partitions that were gathered anew. */
	int noutdated;
	uint16 *outdated;
} RollupSource;

typedef struct RollupRecipe
{
	int nsources;
	RollupSource *sources;
	int nleaves;
	const TableStats **leaves; /* all the members */
	int sample_rows;
} RollupRecipe;

/* False unless every source and leaf has statistics for the column of this name. */
extern bool rollup_merge_column(const RollupRecipe *recipe, const FormData_pg_attribute *attribute,
                                ColumnPieces *merged, double *ndv_sum);

#endif
