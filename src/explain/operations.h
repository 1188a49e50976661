/* Names the relational operation of a plan node, and its algorithm. */
#ifndef CBO_EXPLAIN_OPERATIONS_H
#define CBO_EXPLAIN_OPERATIONS_H

#include "explain/tree.h"

/* Leaves the operation NULL for a node that only hands on its input's rows. */
extern void name_operation(TreeNode *node, const Plan *plan);

/* NULL for a node that scans nothing. */
extern const char *scan_algorithm(const Plan *plan);

#endif
