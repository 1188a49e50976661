/*
 * A weighted sample of a join's result. Each particle is one result row, named by a sample row of
 * each relation in it, and stands for a share of all result rows.
 */
#ifndef CBO_ESTIMATE_PARTICLES_H
#define CBO_ESTIMATE_PARTICLES_H

#include "estimate/key_index.h"

/* The row of a relation that an outer join found no match in. */
#define NO_ROW PG_UINT16_MAX

typedef struct Particles
{
	int count;
	const float *weights; /* shares that sum to 1; NULL if they are equal */
	double grain;         /* the share that one random draw stands for; 0 if none was made */
	RelSet traced;        /* the relations whose rows are known */

	/* Each particle extends one of "previous" by a row of "rel", or by none if rel is -1. */
	struct Particles *previous;
	const uint16 *parents;
	int rel;
	const uint16 *rows;
	List *inherited_rows;
} Particles;

/* The successors that one particle may have, of one kind. */
typedef struct Brood
{
	float weight; /* of them all */
	uint16 parent;
	uint16 nrows; /* to choose from; 0 if the successor gets no row */
	const uint16 *rows;
} Brood;

/* The passing rows of a relation's sample. NULL if it has no rows. */
extern Particles *particles_of_sample(const RelSample *sample, int rel);

/* Draws about "target" successors. NULL if the broods weigh nothing. */
extern Particles *particles_draw(Particles *previous, int rel, const Brood *broods, int nbroods,
                                 int target);

/* Each particle's row of a traced relation. */
extern const uint16 *particles_rows(Particles *particles, int rel);

/* Of some traced relations, the one that the particles reached first. */
extern int particles_earliest(const Particles *particles, RelSet rels);

#endif
