/* The room that a column takes in a row that the executor stores. */
#include "postgres.h"

#include <math.h>

#include "access/heaptoast.h"
#include "access/htup_details.h"
#include "catalog/pg_statistic.h"
#include "utils/syscache.h"

#include "estimate/column_size.h"
#include "estimate/table.h"

ColumnSize
stored_column_size(Oid relid, AttrNumber attnum)
{
	HeapTuple row = SearchSysCache3(STATRELATTINH, ObjectIdGetDatum(relid), Int16GetDatum(attnum),
	                                BoolGetDatum(false));
	ColumnSize size = {0};

	/* PostgreSQL's width is the stored one, and so counts a toasted value as its pointer. */
	if (row != NULL)
	{
		size.width = ((Form_pg_statistic) GETSTRUCT(row))->stawidth;
		size.null_share = ((Form_pg_statistic) GETSTRUCT(row))->stanullfrac;
		ReleaseSysCache(row);
		return size;
	}
	stats_hold();
	PG_TRY();
	{
		const TableStats *table = stats_table(relid);
		const ColumnStats *column = table != NULL ? stats_column(table, attnum) : NULL;

		if (column != NULL)
			size = (ColumnSize){Min(column->avg_width, TOAST_TUPLE_THRESHOLD),
			                    column->nulls / Max(column->rows, 1)};
	}
	PG_FINALLY();
	{
		stats_release();
	}
	PG_END_TRY();
	return size;
}

void
discount_nulls_in_width(PlannerInfo *root, RelOptInfo *rel)
{
	ListCell *cell;

	if (!table_is_plain(root, rel))
		return;
	foreach (cell, rel->reltarget->exprs)
	{
		const Var *var = lfirst(cell);

		if (!IsA(var, Var) || var->varno != (int) rel->relid || var->varattno <= 0)
			continue;

		ColumnSize size =
		    stored_column_size(planner_rt_fetch(rel->relid, root)->relid, var->varattno);
		int32 *width = &rel->attr_widths[var->varattno - rel->min_attr];
		int32 narrower = (int32) ceil(size.width * (1 - size.null_share));

		if (narrower > 0 && narrower < *width)
		{
			rel->reltarget->width -= *width - narrower;
			*width = narrower;
		}
	}
}
