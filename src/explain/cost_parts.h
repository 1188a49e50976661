/* Divides each node's cost among the CPU, I/O and the network. */
#ifndef CBO_EXPLAIN_COST_PARTS_H
#define CBO_EXPLAIN_COST_PARTS_H

#include "explain/tree.h"

extern void explain_cost_parts(TreeNode *tree);

#endif
