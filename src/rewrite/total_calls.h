/* Knows which functions, operators and aggregates are total: they raise no error on any row. */
#ifndef CBO_REWRITE_TOTAL_CALLS_H
#define CBO_REWRITE_TOTAL_CALLS_H

#include "nodes/primnodes.h"

/* The arguments themselves may still fail. */
extern bool function_is_total(Oid function, Oid collation, List *args);
extern bool operator_is_total(Oid opno, Oid collation, List *args);
extern bool aggregate_is_total(const Aggref *aggregate);

extern bool oid_is_builtin(Oid oid);
extern bool is_positive_constant(Node *node);

/* Does the function have the privileges that it was created with? */
extern bool anyone_may_execute(Oid function);

/* For an aggregate that is total. All but count give NULL for no rows. */
extern bool aggregate_is_count(const Aggref *aggregate);

/* Is it a built-in aggregate that a repeated row does not change? */
extern bool aggregate_ignores_duplicates(const Aggref *aggregate);

#endif
