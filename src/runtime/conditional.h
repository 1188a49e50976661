/*
 * The conditional join: the inner side of an ordinary join, with two ways to supply its rows.
 *
 * Under a nested loop it probes an index, until it has seen so many outer rows that a hash table
 * pays. Under a hash join that expects to spill, it keeps the join in memory if the rows are few.
 */
#ifndef CBO_RUNTIME_CONDITIONAL_H
#define CBO_RUNTIME_CONDITIONAL_H

#include "nodes/execnodes.h"
#include "nodes/extensible.h"

/*
 * custom_plans: the probe, and the scan of the whole table.
 * custom_exprs: the outer side's keys, and the join clauses that the probe applies.
 */
typedef enum ProbePrivate
{
	PROBE_MOST_PROBES, /* Integer */
	PROBE_KEY_COLUMNS, /* integers, from 1 */
	PROBE_INNER_HASHES,
	PROBE_OUTER_HASHES,
	PROBE_COLLATIONS
} ProbePrivate;

extern const CustomScanMethods conditional_probe_methods;
extern const CustomScanMethods conditional_build_methods;

extern void conditional_init(void);

/* The bytes that count as a small table. */
extern Size conditional_memory_limit(void);

/* For BeginCustomScan: the node hands on rows in whatever slot they come. */
extern void conditional_begin(CustomScanState *node);

/* Tells each conditional build below "top" which Hash node it feeds. */
extern void conditional_builds_link(PlanState *top);
extern bool conditional_builds_await_link;

typedef struct Branches
{
	const char *choices;
	const char *taken; /* by this process; NULL if it has not run */
} Branches;

extern Branches conditional_probe_branches(const CustomScanState *node);
extern Branches conditional_build_branches(const CustomScanState *node);

/* Both are NULL for any other node. */
extern Branches conditional_branches(const PlanState *node);

struct ExplainState;
extern void conditional_explain(CustomScanState *node, List *ancestors, struct ExplainState *es);

static inline bool
is_conditional_plan(const Plan *plan)
{
	return IsA(plan, CustomScan) &&
	       (((const CustomScan *) plan)->methods == &conditional_probe_methods ||
	        ((const CustomScan *) plan)->methods == &conditional_build_methods);
}

static inline bool
is_conditional_build(const PlanState *node)
{
	return IsA(node->plan, CustomScan) &&
	       ((const CustomScan *) node->plan)->methods == &conditional_build_methods;
}

#endif
