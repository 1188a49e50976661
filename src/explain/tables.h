/* The tables that a plan reads: their partitions, and the age of their statistics. */
#ifndef CBO_EXPLAIN_TABLES_H
#define CBO_EXPLAIN_TABLES_H

#include "explain/tree.h"

/* The range table indexes of the tables that the nodes scan. A partition counts as its table. */
extern Relids scanned_tables(const struct ExplainState *es, const List *nodes);

/* The OIDs of the tables, or partitions, that the nodes scan for this entry of the range table. */
extern List *scanned_leaves(const struct ExplainState *es, const List *nodes, int index);

/* Adds details to the section's. */
extern void explain_tables(const struct ExplainState *es, TreeNode *tree, List **details);

#endif
