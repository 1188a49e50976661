/* Names each join in Hive's terms, and sets its hash table against the threshold of map joins. */
#ifndef CBO_EXPLAIN_JOIN_STRATEGY_H
#define CBO_EXPLAIN_JOIN_STRATEGY_H

#include "explain/tree.h"

extern void explain_join_strategies(TreeNode *tree);

/* Such as "1.5MB". */
extern char *explain_bytes(double bytes);

#endif
