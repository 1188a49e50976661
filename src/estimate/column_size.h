/* The room that a column takes in a row that the executor stores. */
#ifndef CBO_ESTIMATE_COLUMN_SIZE_H
#define CBO_ESTIMATE_COLUMN_SIZE_H

#include "nodes/pathnodes.h"

typedef struct ColumnSize
{
	double width; /* of a value that is not null; 0 if unknown */
	double null_share;
} ColumnSize;

extern ColumnSize stored_column_size(Oid relid, AttrNumber attnum);

/* PostgreSQL counts a null as wide as a value. Corrects that for a table, before it is joined. */
extern void discount_nulls_in_width(PlannerInfo *root, RelOptInfo *rel);

#endif
