/*
 * A finished record: what was decided for one plan. Relations are named by their indexes in the
 * plan's flat range table, so it serves any copy of that plan.
 */
#ifndef CBO_STATEMENT_DECISIONS_H
#define CBO_STATEMENT_DECISIONS_H

#include "nodes/plannodes.h"

#include "statement/record.h"

typedef struct EstimateNote
{
	Relids relids;
	double rows;
	const char *source;
	const char *arithmetic; /* may be NULL */
} EstimateNote;

typedef struct AsideNote
{
	Relids relids;
	const char *reason;
} AsideNote;

typedef struct RewriteNote
{
	const char *name;
	const char *detail; /* may be NULL */
} RewriteNote;

typedef struct RelationNote
{
	int subquery; /* the subquery in FROM that it is part of, or 0 */
	double rows;  /* after its filters; 0 if unknown */
} RelationNote;

typedef struct Decisions
{
	const char *aside_reason; /* why the whole statement was left to PostgreSQL, or NULL */
	List *searches;           /* SearchNote */
	List *estimates;          /* EstimateNote, oldest first */
	List *asides;             /* AsideNote */
	List *rewrites;           /* RewriteNote */
	List *unused_views;       /* RewriteNote, with the reason as its detail */
	List *hints;              /* HintNote */
	List *hint_names;         /* with ANALYZE, what a hint can name: String nodes */
	List *warnings;           /* strings, each once */
	RelationNote *relations;  /* by range table index */
} Decisions;

typedef struct Recording Recording;

/* Starts to record, with the notes kept in "memory". Recordings nest. */
extern Recording *record_start(MemoryContext memory, bool wants_reasons);

/* Safe during an error. */
extern void record_stop(Recording *recording);

/* Call it with the plan as the planner returned it, before the planner's memory is freed. */
extern Decisions *record_decisions(const Recording *recording, const PlannedStmt *plan);

#endif
