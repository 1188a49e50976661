/* Draws the tree in Graphviz's DOT language. */
#ifndef CBO_EXPLAIN_DOT_H
#define CBO_EXPLAIN_DOT_H

#include "lib/stringinfo.h"

#include "explain/tree.h"

extern void explain_print_dot(StringInfo out, const struct ExplainState *es, const TreeNode *tree,
                              const List *details);

#endif
