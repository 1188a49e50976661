/* What may be computed before the joins have dropped their rows. */
#ifndef CBO_REWRITE_AGGREGATE_SAFETY_H
#define CBO_REWRITE_AGGREGATE_SAFETY_H

#include "nodes/pathnodes.h"

/* Whether it raises no error, whatever its columns hold. NULL passes. */
extern bool expression_cannot_fail(Node *expression);

/* Whether evaluating it once can stand for evaluating it on several equal rows. */
extern bool expression_is_repeatable(Node *expression);

/* An aggregate that is replaced by others escapes the executor's check of privileges. */
extern bool anyone_may_execute(Oid function);

/* Whether it is NULL where all of its columns are. */
extern bool expression_is_null_on_null_rows(Node *expression);

#endif
