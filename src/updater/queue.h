/* What the updater has to do in a database, and in which order. */
#ifndef CBO_UPDATER_QUEUE_H
#define CBO_UPDATER_QUEUE_H

#include "nodes/pg_list.h"

typedef struct Job
{
	Oid relid;
	const char *reason; /* NULL if there is nothing to do */
	double staleness;
} Job;

/* The tables that the updater might gather, of those that the current role may maintain. */
extern List *queue_candidates(void);

/* Leaves garbage in the current memory context. */
extern Job queue_job_of(Oid relid);

/* Puts the most stale first. */
extern void queue_sort(Job *jobs, int count);

/* Has vacuum made more of the table certifiable, for exact answers, than is certified? */
extern bool queue_wants_certificate(Oid relid);

#endif
