/* A condition of the query, prepared to run on sampled values. */
#ifndef CBO_ESTIMATE_PREDICATE_H
#define CBO_ESTIMATE_PREDICATE_H

#include "nodes/execnodes.h"
#include "nodes/pathnodes.h"

typedef struct Predicate
{
	PlannerInfo *root;
	RestrictInfo *source;
	List *vars;  /* the distinct columns that it reads */
	double cost; /* nanoseconds a call */
	bool can_fail;

	/* Set by predicate_start. */
	Datum *values; /* the arguments, in the order of "vars" */
	bool *nulls;
	ExprState *state;
	ExprContext *context;
	int calls;
} Predicate;

/* NULL if the condition is not safe to run while planning, or reads what the role may not. */
extern Predicate *predicate_create(PlannerInfo *root, RestrictInfo *source);

/* These two may raise an error if can_fail is set: call them under run_trapping_errors. */
extern void predicate_start(Predicate *predicate);
extern bool predicate_holds(Predicate *predicate);

/* Returns false, with everything rolled back, if work() raised an error other than a cancel. */
extern bool run_trapping_errors(void (*work)(void *), void *arg);

#endif
