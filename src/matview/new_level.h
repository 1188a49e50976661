/* Builds the query level that reads a view in the place of the tables that it covers. */
#ifndef CBO_MATVIEW_NEW_LEVEL_H
#define CBO_MATVIEW_NEW_LEVEL_H

#include "matview/match.h"

/* Sets the match's result or its failure. The conjuncts are the level's, and filter the view. */
extern void new_level_build(Match *match, List *conjuncts);

#endif
