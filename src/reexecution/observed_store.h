/* Remembers, for all sessions, what runs of a statement have observed. */
#ifndef CBO_REEXECUTION_OBSERVED_STORE_H
#define CBO_REEXECUTION_OBSERVED_STORE_H

#include "estimate/observed_rows.h"
#include "reexecution/observed_statement.h"

/* After so many corrections a statement's plan is final, until the statistics change. */
#define MOST_LESSON_ROUNDS 4

/* For one statement, with the same constants and parameters, run by one role. */
typedef struct Lesson
{
	uint64 serial; /* changes with the observations; 0 if they are not stored */
	int rounds;
	double patience; /* nanoseconds that a plan which is late for its LIMIT is still given */
	int nabandoned;
	uint64 abandoned[MOST_LESSON_ROUNDS]; /* shapes of plans that it never goes back to */
	Observations observations;

	/* What the quickest plan that ran to its end was made with. */
	Observations proven;
	double proven_seconds; /* 0 if there is none */
} Lesson;

/*
 * Notes how long a plan that was made with "used" took. If a correction has made the statement far
 * slower, it is undone for good. Returns whether the lesson has changed.
 */
extern bool lesson_note_run(Lesson *lesson, const Observations *used, double seconds);

/* NULL if there is none, or the statistics of the statement's tables have changed since. */
extern Lesson *lesson_find(const Statement *statement, ParamListInfo params);

/* Sets lesson->serial if it is 0. When there is no room, the lesson that has gone unused longest
 * makes way. */
extern void lesson_store(const Statement *statement, ParamListInfo params, Lesson *lesson);

#endif
