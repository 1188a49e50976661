/* The partitions that a roll-up was made from. */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "libpq/pqformat.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "stats/cache.h"
#include "stats/members.h"
#include "stats/pieces.h"

/* Among the keys of stats_derived(), which are otherwise made of attribute numbers or hashed. */
#define MEMBERS_KEY PG_UINT64_MAX

typedef struct CachedMembers
{
	Members members;
	uint64 checked_at; /* stats_invalidations() at the time */
	bool are_attached;
} CachedMembers;

int
members_find(const Members *members, Oid relid)
{
	int low = 0;
	int high = members->count;

	while (low < high)
	{
		int middle = (low + high) / 2;

		if (members->members[middle].relid < relid)
			low = middle + 1;
		else
			high = middle;
	}
	return low < members->count && members->members[low].relid == relid ? low : -1;
}

/* The OIDs are a piece of their own, in network order, for the event trigger to search. */
void
members_write(Relation parent, TimestampTz gathered_at, const Members *members)
{
	StringInfoData body;

	initStringInfo(&body);
	for (int i = 0; i < members->count; i++)
		pq_sendint32(&body, members->members[i].relid);
	piece_write(parent, gathered_at, PIECE_MEMBER_OIDS, WHOLE_TABLE, &body);

	pq_sendint32(&body, members->count);
	pq_sendint32(&body, members->natts);
	pq_sendint32(&body, members->sample_rows);
	pq_sendfloat8(&body, members->rate);
	pq_sendfloat8(&body, members->replaced_rows);
	for (int i = 0; i < members->count; i++)
	{
		pq_sendint32(&body, members->members[i].relid);
		pq_sendint64(&body, members->members[i].gathered_at);
		pq_sendfloat8(&body, members->members[i].rows);
	}
	for (int i = 0; i < members->natts; i++)
		pq_sendfloat8(&body, members->ndv_sums[i]);
	pq_sendbytes(&body, (const char *) members->origins,
	             members->sample_rows * (int) sizeof(uint16));
	piece_write(parent, gathered_at, PIECE_MEMBERS, WHOLE_TABLE, &body);
	pfree(body.data);
}

static void
decode_members(Piece *piece, Members *members)
{
	StringInfoData in = {.data = piece->data, .len = (int) piece->size};

	members->count = (int) pq_getmsgint(&in, sizeof(int32));
	members->natts = (int) pq_getmsgint(&in, sizeof(int32));
	members->sample_rows = (int) pq_getmsgint(&in, sizeof(int32));
	members->rate = pq_getmsgfloat8(&in);
	members->replaced_rows = pq_getmsgfloat8(&in);
	members->members = palloc(members->count * sizeof(Member));
	members->ndv_sums = palloc(members->natts * sizeof(double));
	members->origins = palloc(members->sample_rows * sizeof(uint16));
	for (int i = 0; i < members->count; i++)
	{
		members->members[i].relid = pq_getmsgint(&in, sizeof(int32));
		members->members[i].gathered_at = pq_getmsgint64(&in);
		members->members[i].rows = pq_getmsgfloat8(&in);
	}
	for (int i = 0; i < members->natts; i++)
		members->ndv_sums[i] = pq_getmsgfloat8(&in);
	pq_copymsgbytes(&in, (char *) members->origins, members->sample_rows * (int) sizeof(uint16));
}

static void *
load_members(void *arg)
{
	const TableStats *rollup = arg;
	List *pieces = stats_store_read(rollup->relid, PIECE_MEMBERS, WHOLE_TABLE);
	Piece *piece = pieces != NIL ? linitial(pieces) : NULL;
	CachedMembers *cached = NULL;

	if (piece != NULL && piece->label.gathered_at == rollup->gathered_at)
	{
		cached = palloc0(sizeof(CachedMembers));
		decode_members(piece, &cached->members);
	}
	list_free_deep(pieces);
	return cached;
}

static CachedMembers *
cached_members(const TableStats *rollup)
{
	return stats_derived(rollup, MEMBERS_KEY, load_members, (void *) rollup);
}

const Members *
members_of(const TableStats *rollup)
{
	CachedMembers *cached = cached_members(rollup);

	return cached != NULL ? &cached->members : NULL;
}

List *
leaf_partitions(Oid parent)
{
	List *leaves = find_all_inheritors(parent, NoLock, NULL);
	ListCell *cell;

	foreach (cell, leaves)
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_PARTITIONED_TABLE)
			leaves = foreach_delete_current(leaves, cell);
	list_sort(leaves, list_oid_cmp);
	return leaves;
}

/* A DETACH further down invalidates only its own parent, so any invalidation calls for a look. */
bool
members_are_attached(const TableStats *rollup)
{
	CachedMembers *cached = cached_members(rollup);
	uint64 now = stats_invalidations();

	if (cached == NULL || cached->checked_at == now)
		return cached != NULL && cached->are_attached;

	List *partitions = find_all_inheritors(rollup->relid, NoLock, NULL);
	int found = 0;
	ListCell *cell;

	foreach (cell, partitions)
		found += members_find(&cached->members, lfirst_oid(cell)) >= 0;
	list_free(partitions);
	cached->are_attached = found == cached->members.count;
	cached->checked_at = now;
	return cached->are_attached;
}
