/*
 * Rewrites of the Query tree, made before PostgreSQL's planner sees it.
 *
 * A rewrite defines one Rewrite, declares it below and takes its place in the table in rewrite.c.
 * It must leave every relation's range table entry somewhere in the tree, even if nothing reads it
 * any more: the plan's locks, permission checks and invalidation all come from those entries.
 */
#ifndef CBO_REWRITE_REWRITE_H
#define CBO_REWRITE_REWRITE_H

#include "optimizer/planner.h"

#include "trees/query_levels.h"

typedef struct Rewrite
{
	const char *name; /* as EXPLAIN (CBO) shows it */
	const bool *is_enabled;
	bool never_loses;   /* applied without comparing costs */
	int extra_variants; /* other forms of the same rewrite, each costed in its turn */

	/* Runs for each level of every statement, so it must be quick and allocate nothing. */
	bool (*might_apply)(const QueryLevel *level);

	/* Changes level->query in place. Runs where might_apply holds, inner levels first. */
	void (*apply)(QueryLevel *level);
} Rewrite;

extern const Rewrite complement_rewrite;
extern const Rewrite cte_column_rewrite;
extern const Rewrite cte_filter_rewrite;
extern const Rewrite decorrelation_rewrite;
extern const Rewrite join_elimination_rewrite;
extern const Rewrite join_inference_rewrite;
extern const Rewrite limit_pushdown_rewrite;
extern const Rewrite not_in_rewrite;
extern const Rewrite semi_join_rewrite;

/*
 * To be called by "apply" for each change that it has found legal, before it changes anything.
 * False means that this attempt does without the change. True names it in EXPLAIN (CBO), with the
 * detail, which may be NULL.
 */
extern bool rewrite_accept(QueryLevel *level, const char *detail);

/*
 * After "rewrite_accept": the change replaces work that is costed for each row and may be done for
 * hardly any, so it must win by far.
 */
extern void rewrite_doubt_gain(QueryLevel *level);

/*
 * Lets any saving suffice. For a filter ahead of grouping or storing rows: PostgreSQL prices a test
 * like a probe of a hash table, which takes many times as long.
 */
extern void rewrite_trust_gain(QueryLevel *level);

/* Makes the plan depend on a relation that the statement does not name. */
extern void rewrite_depend_on_relation(QueryLevel *level, Oid relid);

/* Makes the plan depend on an entry of a system cache. */
extern void rewrite_depend_on_item(QueryLevel *level, PlanInvalItem *item);

/* Plans the statement through "planner", as written or rewritten. */
extern PlannedStmt *rewrite_and_plan(planner_hook_type planner, Query *parse,
                                     const char *query_string, int cursor_options,
                                     ParamListInfo params);

#endif
