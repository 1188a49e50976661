/* Restates a query level's expressions over a view that holds the rows it needs. */
#ifndef CBO_MATVIEW_RESTATE_H
#define CBO_MATVIEW_RESTATE_H

#include "matview/match.h"

/* Sets the match's result or its failure. The conjuncts are the level's, and filter the view. */
extern void restate_level(Match *match, List *conjuncts);

/* An expression's value in all the rows that a row of the view stands for; NULL if it has none. */
extern Node *restate_if_constant_in_group(Match *match, Node *expression);

#endif
