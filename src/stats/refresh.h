/* The cheapest way to bring a table's statistics up to date. Lock the table as for a gather. */
#ifndef CBO_STATS_REFRESH_H
#define CBO_STATS_REFRESH_H

#include "stats/freshness.h"

typedef enum RefreshMethod
{
	REFRESH_NOTHING,
	REFRESH_MERGE, /* the rows of the requested loads into what is stored */
	REFRESH_GATHER
} RefreshMethod;

typedef struct Refresh
{
	RefreshMethod method;
	TableFreshness freshness;
	Bitmapset *columns;
	double table_rows;     /* an estimate */
	double requested_rows; /* that the requesting statements handled */
	int sample_rows;
} Refresh;

extern double refresh_estimate_rows(Relation table);
extern Refresh refresh_plan(Relation table, bool create_missing);
extern void refresh_run(Relation table, const Refresh *refresh);

#endif
