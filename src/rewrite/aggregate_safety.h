/* What may be computed before the joins have dropped their rows. */
#ifndef CBO_REWRITE_AGGREGATE_SAFETY_H
#define CBO_REWRITE_AGGREGATE_SAFETY_H

#include "nodes/pathnodes.h"
#include "nodes/plannodes.h"

/* Whether it raises no error, whatever its columns hold. NULL passes. */
extern bool expression_cannot_fail(Node *expression);

/* Whether evaluating it once can stand for evaluating it on several equal rows. */
extern bool expression_is_repeatable(Node *expression);

/* Whether anyone may execute the aggregate, and the counts and sums that would take its place. */
extern bool aggregate_may_be_replaced(Oid function);

/* The executor checks no privilege on a replaced aggregate, so a change must renew the plan. */
extern PlanInvalItem *dependency_on_privileges(const Aggref *call);

/* Whether it is NULL where all of its columns are. */
extern bool expression_is_null_on_null_rows(Node *expression);

#endif
