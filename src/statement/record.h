/*
 * The record of what planning decided, for EXPLAIN (CBO).
 *
 * Nothing is kept unless an EXPLAIN asked for it, and then only for the statement that it explains,
 * not for those that a function plans on the way.
 */
#ifndef CBO_STATEMENT_RECORD_H
#define CBO_STATEMENT_RECORD_H

#include "nodes/pathnodes.h"

typedef struct SearchNote
{
	Relids relids;
	int nrels;
	const char *strategy; /* "exact", "linearized" or "greedy" */
	int64 steps;
	int64 budget_steps;
	const char *runner_up;  /* the next cheapest tree, or NULL */
	double runner_up_ratio; /* of its cost to the chosen one's; 0 if unknown */
} SearchNote;

typedef struct HintNote
{
	const char *text;
	bool is_attached;
	bool is_foreign;           /* it belongs to pg_hint_plan */
	const char *unused_reason; /* NULL if it was used, or left to pg_hint_plan */
	bool is_needless;          /* the plan is the same without it */
	double cost_ratio;         /* to the plan without it, if that is clearly cheaper; or 0 */
} HintNote;

/* Bracket every call of the planner, nested ones too. The second is safe during an error. */
extern void record_planner_enter(void);
extern void record_planner_leave(void);

extern bool record_is_active(void);

/* Is there a recording, whatever statement is being planned? */
extern bool record_is_started(void);

/* Will the reasons behind the figures be shown? They take time to work out. */
extern bool record_wants_reasons(void);

/* These do nothing unless the record is active. They copy what they keep. */
extern void record_search(PlannerInfo *root, const SearchNote *note);
extern void record_estimate(PlannerInfo *root, const RelOptInfo *rel, const char *source);
extern void record_hint(const HintNote *hint);
extern void record_arithmetic(PlannerInfo *root, const RelOptInfo *rel, const char *arithmetic);
extern void record_warning(const char *message);
extern void record_unused_view(const char *name, const char *reason);
extern void record_rewrite(const char *name, const char *detail); /* detail may be NULL */

/* Why PostgreSQL planned the join of "relids", or the whole statement if root is NULL. */
extern void record_stood_aside(PlannerInfo *root, Relids relids, const char *reason);

/*
 * For a statement that is planned more than once: take a mark before and after each attempt, and
 * discard the attempts that lost. Marks stay valid. What is not discarded is read when the planner
 * returns, so the winner's PlannerInfos must live until then, and its plan must not be a copy.
 */
typedef int RecordMark;

extern RecordMark record_mark(void);
extern void record_discard(RecordMark from, RecordMark to);

#endif
