/* Finds the rows of a sample that hold a given join key. */
#include "postgres.h"

#include "port/pg_bitutils.h"

#include "estimate/key_index.h"

/* Attribute numbers are below 2^11; five of them name an index in the cache. */
#define ATTNUM_BITS 11

typedef struct IndexRequest
{
	int ncolumns;
	const SampleColumn *columns[KEY_INDEX_MAX_COLUMNS];
	const ColumnDistribution *hot_keys;
} IndexRequest;

/* A counting sort of some rows (all, if "rows" is NULL) by their group. */
static RowGroups
group_rows(const KeyIndex *index, const uint16 *rows, int nrows)
{
	RowGroups groups = {palloc0(sizeof(uint16) * (index->ngroups + 2)),
	                    palloc(sizeof(uint16) * nrows)};
	uint16 *ends = groups.starts + 1;
	int total = 0;

	for (int i = 0; i < nrows; i++)
		ends[index->group_of_row[rows != NULL ? rows[i] : i]]++;
	ends[NO_GROUP] = 0;
	for (int group = 0; group < index->ngroups; group++)
	{
		int size = ends[group];

		ends[group] = total;
		total += size;
	}
	for (int i = 0; i < nrows; i++)
	{
		int row = rows != NULL ? rows[i] : i;
		int group = index->group_of_row[row];

		if (group != NO_GROUP)
			groups.rows[ends[group]++] = row;
	}
	return groups;
}

static int
find_or_add_group(KeyIndex *index, uint32 hash)
{
	uint32 bucket = hash & index->bucket_mask;

	while (index->buckets[bucket] != NO_GROUP &&
	       index->group_hashes[index->buckets[bucket]] != hash)
		bucket = (bucket + 1) & index->bucket_mask;
	if (index->buckets[bucket] == NO_GROUP)
	{
		index->group_hashes[index->ngroups] = hash;
		index->buckets[bucket] = index->ngroups++;
	}
	return index->buckets[bucket];
}

static int
group_of_key(KeyIndex *index, const IndexRequest *request, int row)
{
	uint32 hash = 0;

	for (int i = 0; i < request->ncolumns; i++)
	{
		uint16 code = request->columns[i]->codes[row];

		if (code < SAMPLE_FIRST_CODE)
			return NO_GROUP;
		hash = key_hash_extend(hash, request->columns[i]->hashes[code]);
	}
	return find_or_add_group(index, hash);
}

static void *
build_index(void *arg)
{
	const IndexRequest *request = arg;
	KeyIndex *index = palloc0(sizeof(KeyIndex));
	Assert(request->ncolumns > 0);

	int nrows = request->columns[0]->nrows;
	double most_groups = 1;

	for (int i = 0; i < request->ncolumns; i++)
		most_groups *= request->columns[i]->ncodes;
	most_groups = Min(most_groups, nrows) + 1;
	index->ngroups = 1;
	index->bucket_mask = pg_nextpower2_32((uint32) (2 * most_groups)) - 1;
	index->buckets = palloc0(sizeof(uint16) * (index->bucket_mask + 1));
	index->group_hashes = palloc(sizeof(uint32) * (size_t) most_groups);
	index->group_of_row = palloc(sizeof(uint16) * nrows);
	for (int row = 0; row < nrows; row++)
		index->group_of_row[row] = group_of_key(index, request, row);
	index->members = group_rows(index, NULL, nrows);
	if (request->hot_keys != NULL && request->hot_keys->nhot > 0)
	{
		index->table_rows = palloc0(sizeof(float) * index->ngroups);
		for (int i = 0; i < request->hot_keys->nhot; i++)
			index->table_rows[key_index_find(index, request->hot_keys->hot_hashes[i])] =
			    (float) request->hot_keys->hot_counts[i];
		index->table_rows[NO_GROUP] = 0;
	}
	return index;
}

KeyLookup *
key_lookup_create(const ProblemRel *rel, const RelSample *sample, KeyMask keys)
{
	const TableStats *stored = sample->stored;
	KeyLookup *lookup = palloc(sizeof(KeyLookup));
	IndexRequest request = {0};
	uint64 name = 0;

	keymask_foreach (slot, keys)
	{
		request.columns[request.ncolumns++] = sample->columns[rel->keys[slot]->attnum];
		name = name << ATTNUM_BITS | rel->keys[slot]->attnum;
	}
	if (stored != NULL && request.ncolumns == 1 && stored->sample_rows < stored->rows)
		request.hot_keys = stats_distribution(stored, (AttrNumber) name);
	lookup->sample = sample;
	lookup->keys = keys;
	lookup->index =
	    stored != NULL ? stats_derived(stored, name, build_index, &request) : build_index(&request);
	lookup->passing = sample->npassing == request.columns[0]->nrows
	                      ? lookup->index->members
	                      : group_rows(lookup->index, sample->passing, sample->npassing);
	return lookup;
}
