/* Everything that EXPLAIN (CBO) says about one plan. */
#ifndef CBO_EXPLAIN_SECTION_H
#define CBO_EXPLAIN_SECTION_H

#include "explain/tree.h"

typedef struct Section
{
	const Decisions *decisions;
	const char *note; /* may be NULL */
	TreeNode *tree;
	List *details; /* that follow the tree; see trees/detail.h */
} Section;

/* Call it before ExecutorEnd, once EXPLAIN has printed the plan and so finished its counts. */
extern Section explain_build_section(struct ExplainState *es, const QueryDesc *query,
                                     const Decisions *decisions, const char *note);

#endif
