/*
 * What it costs to bring rows from another server.
 *
 * A path's own cost has the wrapper's price for starting a query and for each row, whatever its
 * width. This adds the bytes. Only the search sees it: what is pushed down is decided among the
 * wrapper's own costs, which are comparable with each other.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "settings.h"
#include "shards/network_cost.h"
#include "shards/remote.h"

/* The protocol's bytes for a row, and for each of its values. */
#define ROW_HEADER 7
#define VALUE_HEADER 4

/* Nanoseconds to print a value on one server and to parse it on the other. */
#define VALUE_CONVERSION 100.0

double
network_cost(const Path *path)
{
	double cost = 0;
	ListCell *cell;

	if (IsA(path, AppendPath))
	{
		check_stack_depth();
		foreach (cell, ((const AppendPath *) path)->subpaths)
			cost += network_cost(lfirst(cell));
	}
	if (!IsA(path, ForeignPath) || !server_is_postgres(path->parent->serverid))
		return cost;

	int nvalues = Max(list_length(path->pathtarget->exprs), 1);
	double bytes = ROW_HEADER + nvalues * VALUE_HEADER + path->pathtarget->width;

	/* A megabyte a second is a byte in 1,000 nanoseconds. */
	return path->rows * (nvalues * VALUE_CONVERSION + bytes * 1000 / cbo_network_bandwidth);
}
