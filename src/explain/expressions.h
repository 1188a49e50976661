/* Adds to the tree what each node filters, joins, groups and projects. */
#ifndef CBO_EXPLAIN_EXPRESSIONS_H
#define CBO_EXPLAIN_EXPRESSIONS_H

#include "explain/tree.h"

extern void explain_expressions(struct ExplainState *es, PlanState *top, TreeNode *tree);

#endif
