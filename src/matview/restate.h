/* Restates a query level's expressions over a view that holds the rows it needs. */
#ifndef CBO_MATVIEW_RESTATE_H
#define CBO_MATVIEW_RESTATE_H

#include "matview/match.h"

/* Sets the match's failure if the view lacks something. */
extern List *restate_list(Match *match, List *expressions, bool is_after_grouping);

/* The view's column that holds the expression, if one of these outputs does. */
extern Var *restate_as_output(const Match *match, List *outputs, Node *expression);

/* An expression's value in all the rows that a row of the view stands for; NULL if it has none. */
extern Node *restate_if_constant_in_group(Match *match, Node *expression);

#endif
