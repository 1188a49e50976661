/*
 * The inside of a SampleBuilder. Each row kept is packed into a string of bytes: for every column a
 * tag, then the value if there is one, after its width if that varies.
 */
#ifndef CBO_STATS_PACKED_ROWS_H
#define CBO_STATS_PACKED_ROWS_H

#include "sketch/reservoir.h"
#include "stats/sample.h"

/* The tags of values not kept are their codes. */
#define TAG_PRESENT SAMPLE_FIRST_CODE

typedef struct SampledAttribute
{
	AttrNumber attnum;
	int16 length;
	bool by_value;
	Oid type;
	Oid collation;
	double packed_bytes; /* over all the rows ever packed */
} SampledAttribute;

struct SampleBuilder
{
	int natts; /* of the table */
	int ncolumns;
	SampledAttribute *columns;
	Reservoir reservoir;
	int max_rows;
	void **rows;
	MemoryContext row_context;
	char *scratch;
	Size widest_row; /* when packed, which is the size of the scratch space */
	Size memory_limit;
	Size row_bytes;
	Size row_bytes_limit;
	double packed_bytes;
	double widest_column_bytes;
	int next_column;
	struct Workspace *workspace;
};

#endif
