/* Derives a query's aggregates from the totals of a grouped view. */
#ifndef CBO_MATVIEW_ROLLUP_H
#define CBO_MATVIEW_ROLLUP_H

#include "matview/match.h"

/* An expression of the same type, scale and collation, over the view; NULL if there is none. */
extern Node *rollup_aggregate(Match *match, const Aggref *call);

#endif
