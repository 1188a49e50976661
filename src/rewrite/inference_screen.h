/* Quick tests of where an inferred filter could pay. None allocates. */
#ifndef CBO_REWRITE_INFERENCE_SCREEN_H
#define CBO_REWRITE_INFERENCE_SCREEN_H

#include "rewrite/rewrite.h"

/* Has a join key a range or a list, or is one mostly null, where the tables are large enough? */
extern bool inference_has_prospects(const QueryLevel *level);

extern bool inference_wants_filter(const Query *query, const Var *column);
extern bool inference_wants_null_test(const Query *query, const Var *column);

/* The level's index in its parent, if the parent's filters act on its joined rows; otherwise 0. */
extern int inference_view_relid(const QueryLevel *level);

/* The column of such a level that a column of its parent stands for. Either may be NULL. */
extern Var *inference_view_column(const QueryLevel *level, int relid, const Var *column);

#endif
