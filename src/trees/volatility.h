/* Finds volatile calls in a statement that the planner has not yet prepared. */
#ifndef CBO_TREES_VOLATILITY_H
#define CBO_TREES_VOLATILITY_H

#include "nodes/primnodes.h"

/* The default expressions that the planner will add to the call. */
extern List *omitted_arguments(const FuncExpr *call);

/* As contain_volatile_functions(), which sees neither those nor what an aggregate is made of. */
extern bool tree_is_volatile(Node *tree);

#endif
