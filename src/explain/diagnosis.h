/* Finds the estimate that misled a plan, and says what to do about it. */
#ifndef CBO_EXPLAIN_DIAGNOSIS_H
#define CBO_EXPLAIN_DIAGNOSIS_H

#include "explain/tree.h"

/* For a plan that has run. Marks the node, if there is one, and adds details to the section's. */
extern void explain_diagnosis(const struct ExplainState *es, PlanState *top, TreeNode *tree,
                              const List *hint_names, List **details);

#endif
