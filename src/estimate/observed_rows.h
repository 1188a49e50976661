/* Corrects a join problem's estimates by the rows that a run of the same statement produced. */
#ifndef CBO_ESTIMATE_OBSERVED_ROWS_H
#define CBO_ESTIMATE_OBSERVED_ROWS_H

#include "estimate/join_rows.h"

#define OBSERVED_SOURCE "observed"
#define MAX_OBSERVATIONS 32

/*
 * Some of a statement's tables, whatever their query level. Beyond 64 tables share bits, which can
 * only spoil an estimate.
 */
typedef uint64 TableMarks;

typedef struct ObservedSet
{
	TableMarks tables;
	TableMarks reshaped; /* those whose rows a subquery has grouped, limited or the like */
} ObservedSet;

/* The join of the set had at least so many rows. */
typedef struct Observation
{
	ObservedSet set;
	double rows;
} Observation;

typedef struct Observations
{
	bool limit_came_late; /* a plan that was to stop early went on and on */
	int count;
	Observation items[MAX_OBSERVATIONS];
} Observations;

/*
 * A table must be recognized in every plan of its statement, through rewrites, pulled-up subqueries
 * and partitions. All of them copy its range table entry, so the mark goes there, in a field that
 * only a trigger's transition table uses.
 */
static inline void
table_set_mark(RangeTblEntry *rte, int number)
{
	if (rte->rtekind != RTE_NAMEDTUPLESTORE)
		rte->enrtuples = 1 + number % 64;
}

static inline TableMarks
table_mark(const RangeTblEntry *rte)
{
	if (rte->rtekind == RTE_NAMEDTUPLESTORE || rte->enrtuples < 1 || rte->enrtuples > 64)
		return 0;
	return UINT64CONST(1) << ((int) rte->enrtuples - 1);
}

/* Those of the statement that is being planned, or NULL. */
extern const Observations *current_observations;

/* Keeps the larger count of a set. Returns whether that changed anything. */
extern bool observations_add(Observations *observations, ObservedSet set, double rows);

/* Sets problem->corrections by comparing with "estimate"; to NULL if there is nothing to correct.
 */
extern void corrections_prepare(JoinProblem *problem, JoinEstimator *estimator,
                                double (*estimate)(JoinEstimator *estimator, RelSet set));

extern double corrected_rows(const JoinProblem *problem, RelSet set, double estimate);

/* Has a count of this very set replaced its estimate? */
extern bool is_observed(const JoinProblem *problem, RelSet set);

/* A copy, where it differs: the join estimator goes on from the relation's own estimate. */
extern const ScanEstimate *corrected_scan(const JoinProblem *problem, int rel);

#endif
