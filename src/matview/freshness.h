/* Decides whether a snapshot may read a view in place of its tables. Never waits for a lock. */
#ifndef CBO_MATVIEW_FRESHNESS_H
#define CBO_MATVIEW_FRESHNESS_H

#include "matview/offers.h"

typedef struct Freshness
{
	const char *obstacle; /* NULL if the view can be used */
	bool is_stale;        /* the obstacle is that rows differ */
	bool may_pass;        /* it may go away without a REFRESH */
	bool is_by_allowance; /* there is none, because the owner allows the view's age */
} Freshness;

/* The obstacles that take no time to find. */
extern Freshness freshness_at_a_glance(Offer *offer, TableSet tables);

/*
 * For the active snapshot. Gives up rather than take longer than the alternative, in nanoseconds.
 * Leaves locks on the view and its indexes.
 */
extern Freshness freshness_check(Offer *offer, TableSet tables, double alternative_time,
                                 bool with_allowance);

/* The alternative to a check, for a query of this cost without the view. */
extern double freshness_time_worth(Cost cost);

#endif
