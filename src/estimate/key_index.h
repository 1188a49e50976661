/* Finds the rows of a sample that hold a given join key. */
#ifndef CBO_ESTIMATE_KEY_INDEX_H
#define CBO_ESTIMATE_KEY_INDEX_H

#include "common/hashfn.h"

#include "estimate/problem.h"

#define KEY_INDEX_MAX_COLUMNS 5

/* The group of a key that is null, or that the sample lacks. It has no rows. */
#define NO_GROUP 0

/* The rows of each group: rows[starts[group]] up to rows[starts[group + 1]], ascending. */
typedef struct RowGroups
{
	uint16 *starts;
	uint16 *rows;
} RowGroups;

/* The whole sample by key. That of a stored sample is cached with it. */
typedef struct KeyIndex
{
	int ngroups; /* NO_GROUP included */
	uint32 bucket_mask;
	uint16 *buckets;
	uint32 *group_hashes;
	uint16 *group_of_row;
	RowGroups members;
	float *table_rows; /* by group: a hot key's counted rows, otherwise 0; NULL if there are none */
} KeyIndex;

/* The same, with the filters of one relation of the query applied. */
typedef struct KeyLookup
{
	const RelSample *sample;
	KeyMask keys;
	const KeyIndex *index;
	RowGroups passing;
} KeyLookup;

extern KeyLookup *key_lookup_create(const ProblemRel *rel, const RelSample *sample, KeyMask keys);

static inline uint32
key_hash_extend(uint32 hash, uint32 column_hash)
{
	return hash * 0x9E3779B1U + column_hash;
}

static inline int
key_index_find(const KeyIndex *index, uint32 hash)
{
	uint32 bucket = hash & index->bucket_mask;
	int group;

	while ((group = index->buckets[bucket]) != NO_GROUP && index->group_hashes[group] != hash)
		bucket = (bucket + 1) & index->bucket_mask;
	return group;
}

static inline int
group_size(const RowGroups *groups, int group)
{
	return groups->starts[group + 1] - groups->starts[group];
}

#endif
