/* What EXPLAIN (CBO) calls tables and nodes. */
#ifndef CBO_EXPLAIN_NAMES_H
#define CBO_EXPLAIN_NAMES_H

#include "explain/tree.h"

/* The name in PostgreSQL's plan, which is unique; or the query's, if the plan does not show it. */
extern char *alias_of(const struct ExplainState *es, int index);
extern List *aliases_of(const struct ExplainState *es, Relids relids);

/* The table that a partition, or a child by inheritance, is read for; otherwise the index itself.
 */
extern int parent_table(const struct ExplainState *es, int index);

/* Quoted where they need it, with commas between. */
extern char *text_aliases(const struct ExplainState *es, Relids relids);

/* The table or the WITH query behind an alias; NULL for a subquery, a function and the like. */
extern const char *real_name_of(const struct ExplainState *es, int index);

/* NULL unless VERBOSE asks for it. */
extern const char *schema_of(const struct ExplainState *es, int index);

/* Such as "Inner Join o, c [hash]". */
extern char *node_title(const struct ExplainState *es, const TreeNode *node);

extern char *join_strings(const List *strings, const char *separator);

#endif
