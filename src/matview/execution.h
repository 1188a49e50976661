/* Carries a plan that reads views inside the plan that does not, and picks one at execution. */
#ifndef CBO_MATVIEW_EXECUTION_H
#define CBO_MATVIEW_EXECUTION_H

#include "nodes/plannodes.h"

#include "matview/offers.h"

typedef struct ViewUse
{
	const Offer *offer;
	TableSet tables;
} ViewUse;

extern void execution_init(void);

/* "uses" are the ViewUses that the second plan depends on. Changes both plans. */
extern void execution_attach(PlannedStmt *fallback, PlannedStmt *over_views, const List *uses);

/* The plan over views that this one carries, or NULL. */
extern PlannedStmt *matview_carried_plan(const PlannedStmt *plan);

#endif
