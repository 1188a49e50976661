/* What EXPLAIN says of runtime filters. docs/runtime-filters.md describes the lines and keys. */
#ifndef CBO_EXPLAIN_FILTERS_H
#define CBO_EXPLAIN_FILTERS_H

#include "commands/explain.h"

#include "explain/tree.h"

/* For EXPLAIN (CBO): adds details to the joins that make filters, and to the nodes below them. */
extern void explain_add_filter_details(const struct ExplainState *es, const QueryDesc *query,
                                       TreeNode *tree);

/* For any other EXPLAIN ANALYZE: accounts for the rows that PostgreSQL's plan lacks, if any. */
extern void explain_print_filters(struct ExplainState *es, const QueryDesc *query);

#endif
