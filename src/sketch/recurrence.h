/*
 * Estimates how many distinct values a sample has missed, from how its own values recur.
 *
 * The sample consists of clusters, such as blocks, each chosen independently with the same chance.
 * Repeats within a cluster say nothing of the other clusters, so what counts is in how many
 * clusters a value was seen. That is kept for a fraction of the values, picked by hash, in fixed
 * memory that the caller provides.
 */
#ifndef CBO_SKETCH_RECURRENCE_H
#define CBO_SKETCH_RECURRENCE_H

#include <stddef.h>
#include <stdint.h>

/* The cluster of a value that was chosen by itself. */
#define RECURRENCE_NO_CLUSTER 0

typedef struct RecurrentValue
{
	uint64_t hash;
	uint32_t last_cluster;
	uint16_t clusters; /* 0 in a free slot; this and the next stop at their maximum */
	uint16_t rows;
} RecurrentValue;

typedef struct Recurrence
{
	uint64_t max_hash; /* values above this are not followed */
	uint32_t nslots;
	uint32_t nvalues;
	RecurrentValue slots[];
} Recurrence;

/* The number of slots is a power of two, and at least 4. */
extern size_t sketch_recurrence_size(uint32_t nslots);
extern Recurrence *sketch_recurrence_init(void *memory, uint32_t nslots);

/* Counts a well-mixed hash. A cluster's values must come together. */
extern void sketch_recurrence_add(Recurrence *recurrence, uint64_t hash, uint32_t cluster);

/* The two must have seen different clusters. */
extern void sketch_recurrence_merge(Recurrence *into, const Recurrence *from);

/* How many values were missed for each distinct value seen, if clusters had this chance. */
extern double sketch_recurrence_unseen(const Recurrence *recurrence, double chance);

/* How many rows a value has in a cluster where it occurs, going by the rarest values. */
extern double sketch_recurrence_clump(const Recurrence *recurrence);

#endif
