/* Takes one step of a join on samples: looks each particle's key up in the added relation. */
#ifndef CBO_ESTIMATE_SAMPLE_JOIN_H
#define CBO_ESTIMATE_SAMPLE_JOIN_H

#include "estimate/containment.h"
#include "estimate/particles.h"

/* Nanoseconds to carry one particle through one step, for budgets. */
#define PARTICLE_COST 25.0

#define MAX_PARTICLES 8192

typedef struct SampleJoiner SampleJoiner;

extern SampleJoiner *sample_joiner_create(const JoinProblem *problem, int nparticles);

/*
 * Corrects the forecast for joining a relation to "joined", which has "rows" rows, by what the
 * samples show; returns the share that still rests on the formula. Gives the result's particles if
 * asked.
 */
extern double sample_join(SampleJoiner *joiner, Particles *particles, RelSet joined, double rows,
                          const JoinStep *step, Forecast *forecast, Particles **result);

/* The rows, before its filters, that a relation holds for the average particle's keys. */
extern double sample_fetches(SampleJoiner *joiner, Particles *particles, double rows, int rel,
                             KeyMask keys, double expected);

#endif
