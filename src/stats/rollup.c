/*
 * Renews roll-ups.
 *
 * A new partition is merged into the roll-up as it stands, and so is one that was gathered anew:
 * its sampled rows are exchanged, though sketches cannot forget its old values. Once that concerns
 * many rows, or a partition has left, the roll-up is made afresh from all the partitions.
 */
#include "postgres.h"

#include <math.h>

#include "access/relation.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "settings.h"
#include "sketch/mix.h"
#include "stats/access.h"
#include "stats/gather.h"
#include "stats/members.h"
#include "stats/rollup.h"
#include "stats/rollup_column.h"

/* Up to this share of the rows may have been exchanged: it bounds the error of distinct counts. */
#define MOST_REPLACED_SHARE 0.02

/* By which the rate is lowered while rounding takes the sample over its budget. */
#define RATE_STEP 0.999

typedef struct Renewal
{
	Relation parent;
	const TableStats *old; /* NULL if the roll-up is made afresh */
	const Members *old_members;
	Members members;
	bool *is_new; /* by member: not in the old roll-up as it is now */
	RollupRecipe recipe;
	TableSummary summary;
} Renewal;

static void
list_members(Renewal *renewal)
{
	List *relids = leaf_partitions(RelationGetRelid(renewal->parent));
	TableStats *total = &renewal->summary.stats;
	Members *members = &renewal->members;
	double pages = 0;
	ListCell *cell;

	members->members = palloc(list_length(relids) * sizeof(Member));
	members->rate = 1;
	renewal->recipe.leaves = palloc(list_length(relids) * sizeof(TableStats *));
	foreach (cell, relids)
	{
		const TableStats *leaf = stats_table(lfirst_oid(cell));

		if (leaf == NULL || leaf->sample_rows == 0 || members->count == MAX_MEMBERS)
			continue;
		renewal->recipe.leaves[members->count] = leaf;
		members->members[members->count++] = (Member){leaf->relid, leaf->gathered_at, leaf->rows};
		members->rate = fmin(members->rate, leaf->sample_rows / leaf->rows);
		total->rows += leaf->rows;
		total->raw_bytes += leaf->raw_bytes;
		total->total_bytes += leaf->total_bytes;
		pages += leaf->pages;
	}
	total->pages = (BlockNumber) fmin(pages, MaxBlockNumber);
	renewal->recipe.nleaves = members->count;
}

/* Does the old roll-up lack a column that all the members have? */
static bool
lacks_column(const Renewal *renewal)
{
	Bitmapset *attnums = stats_eligible_columns(renewal->parent);

	for (int attnum = -1; (attnum = bms_next_member(attnums, attnum)) >= 0;)
	{
		char *name = get_attname(RelationGetRelid(renewal->parent), (AttrNumber) attnum, false);
		bool is_lacking = stats_column(renewal->old, (AttrNumber) attnum) == NULL;

		for (int i = 0; is_lacking && i < renewal->recipe.nleaves; i++)
			is_lacking = stats_column(renewal->recipe.leaves[i],
			                          get_attnum(renewal->recipe.leaves[i]->relid, name)) != NULL;
		if (is_lacking)
			return true;
	}
	return false;
}

/* Decides whether to build on the old roll-up. Returns false if that is up to date. */
static bool
compare_with_old(Renewal *renewal)
{
	Members *members = &renewal->members;
	const TableStats *old = stats_table(RelationGetRelid(renewal->parent));
	const Members *known = old != NULL ? members_of(old) : NULL;
	int nknown = 0;
	int nnew = 0;

	renewal->is_new = palloc(members->count * sizeof(bool));
	members->replaced_rows = known != NULL ? known->replaced_rows : 0;
	for (int i = 0; i < members->count; i++)
	{
		const Member *member = &members->members[i];
		int position = known != NULL ? members_find(known, member->relid) : -1;
		const Member *before = position >= 0 ? &known->members[position] : NULL;

		renewal->is_new[i] = before == NULL || before->gathered_at != member->gathered_at ||
		                     before->rows != member->rows;
		nknown += before != NULL;
		nnew += renewal->is_new[i];
		if (before != NULL && renewal->is_new[i])
			members->replaced_rows += before->rows;
	}
	renewal->old = old;
	renewal->old_members = known;
	if (known != NULL && nknown == known->count && !lacks_column(renewal) &&
	    members->replaced_rows <= MOST_REPLACED_SHARE * renewal->summary.stats.rows)
	{
		members->rate = fmin(members->rate, known->rate);
		return nnew > 0;
	}
	renewal->old = NULL;
	members->replaced_rows = 0;
	memset(renewal->is_new, true, members->count * sizeof(bool));
	return old != NULL || members->count > 0;
}

/* Each member always rounds the same way, so a lower rate never asks it for more rows. */
static int
quota_of(const Member *member, double rate)
{
	double dither = (double) (sketch_mix(member->relid) % 1000) / 1000;

	return (int) (member->rows * rate + dither);
}

static int *
share_out_sample(Renewal *renewal)
{
	Members *members = &renewal->members;
	int *quotas = palloc(members->count * sizeof(int));

	members->rate = fmin(members->rate, cbo_sample_rows / renewal->summary.stats.rows);
	for (;; members->rate *= RATE_STEP)
	{
		CHECK_FOR_INTERRUPTS();
		members->sample_rows = 0;
		for (int i = 0; i < members->count; i++)
		{
			quotas[i] = quota_of(&members->members[i], members->rate);
			members->sample_rows += quotas[i];
		}
		if (members->sample_rows <= cbo_sample_rows)
			return quotas;
	}
}

static uint16 *
shuffled_places(int count)
{
	uint16 *places = palloc(count * sizeof(uint16));
	uint64 state = (uint64) count;

	for (int i = 0; i < count; i++)
	{
		int other = (int) sketch_random_below(&state, i + 1);

		places[i] = other < i ? places[other] : 0;
		places[other] = (uint16) i;
	}
	return places;
}

static void
draw_from_old(Renewal *renewal, int *quotas, RollupSource *source)
{
	const Members *old = renewal->old_members;
	int *successors = palloc(old->count * sizeof(int));

	for (int i = 0; i < old->count; i++)
		successors[i] = members_find(&renewal->members, old->members[i].relid);
	source->table = renewal->old;
	source->rows = palloc(old->sample_rows * sizeof(uint16));
	source->outdated = palloc(old->sample_rows * sizeof(uint16));
	for (int row = 0; row < old->sample_rows; row++)
	{
		int member = successors[old->origins[row]];

		if (renewal->is_new[member])
			source->outdated[source->noutdated++] = (uint16) row;
		else if (quotas[member]-- > 0)
		{
			renewal->members.origins[source->places[source->nrows]] = (uint16) member;
			source->rows[source->nrows++] = (uint16) row;
		}
	}
}

/* Any prefix of a sample is uniform, and so is a member's first few rows in a roll-up's. */
static void
draw_sample(Renewal *renewal)
{
	Members *members = &renewal->members;
	RollupRecipe *recipe = &renewal->recipe;
	int *quotas = share_out_sample(renewal);
	uint16 *places = shuffled_places(members->sample_rows);
	uint16 *prefix = palloc(members->sample_rows * sizeof(uint16));

	members->origins = palloc0(members->sample_rows * sizeof(uint16));
	recipe->sources = palloc0((members->count + 1) * sizeof(RollupSource));
	recipe->sample_rows = members->sample_rows;
	for (int row = 0; row < members->sample_rows; row++)
		prefix[row] = (uint16) row;
	for (int i = 0; i < members->count; i++)
	{
		if (!renewal->is_new[i])
			continue;
		recipe->sources[recipe->nsources++] = (RollupSource){
		    .table = recipe->leaves[i], .nrows = quotas[i], .rows = prefix, .places = places};
		for (int row = 0; row < quotas[i]; row++)
			members->origins[*places++] = (uint16) i;
	}
	if (renewal->old == NULL)
		return;
	recipe->sources[recipe->nsources].places = places;
	draw_from_old(renewal, quotas, &recipe->sources[recipe->nsources++]);
}

/* Each column's old pieces are read, then deleted. */
static void
write_rollup(Renewal *renewal)
{
	Relation parent = renewal->parent;
	Members *members = &renewal->members;
	Bitmapset *attnums = stats_eligible_columns(parent);
	MemoryContext scratch =
	    AllocSetContextCreate(CurrentMemoryContext, "pg_cbo column", ALLOCSET_DEFAULT_SIZES);

	members->natts = renewal->summary.natts;
	members->ndv_sums = palloc0(members->natts * sizeof(double));
	for (int i = 0; i < members->natts; i++)
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);
		ColumnPieces column;
		bool is_merged =
		    bms_is_member(i + 1, attnums) &&
		    rollup_merge_column(&renewal->recipe, TupleDescAttr(RelationGetDescr(parent), i),
		                        &column, &members->ndv_sums[i]);

		stats_store_delete(RelationGetRelid(parent), PIECE_ANY, i + 1);
		if (is_merged)
			pieces_write_column(parent, &renewal->summary, (AttrNumber) (i + 1), &column);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
	stats_store_delete(RelationGetRelid(parent), PIECE_ANY, WHOLE_TABLE);
	members_write(parent, renewal->summary.stats.gathered_at, members);
	renewal->summary.stats.sample_rows = members->sample_rows;
	pieces_finish(parent, &renewal->summary);
}

static void
delete_rollup(Oid relid)
{
	stats_store_delete(relid, PIECE_ANY, ANY_ATTRIBUTE);
	stats_store_publish(relid);
}

void
stats_rollup_renew(Relation parent)
{
	MemoryContext context =
	    AllocSetContextCreate(CurrentMemoryContext, "pg_cbo roll-up", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	OwnerScope scope = stats_become_owner(parent);
	Renewal renewal = {.parent = parent, .summary = pieces_begin(parent)};

	stats_hold();
	PG_TRY();
	{
		list_members(&renewal);

		bool is_due = compare_with_old(&renewal);

		if (is_due && renewal.members.count == 0)
			delete_rollup(RelationGetRelid(parent));
		else if (is_due)
		{
			draw_sample(&renewal);
			write_rollup(&renewal);
		}
	}
	PG_FINALLY();
	{
		stats_release();
	}
	PG_END_TRY();
	stats_leave_owner(scope);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}

static bool
has_outgrown_member(const Members *members, const List *relids)
{
	const ListCell *cell;

	foreach (cell, relids)
	{
		int position = members_find(members, lfirst_oid(cell));
		const TableStats *leaf = position >= 0 ? stats_table(lfirst_oid(cell)) : NULL;

		if (leaf != NULL && leaf->rows > members->members[position].rows * (1 + cbo_stale_fraction))
			return true;
	}
	return false;
}

bool
stats_rollup_lags(Oid parent, const List *relids)
{
	volatile bool lags = true;

	stats_hold();
	PG_TRY();
	{
		const TableStats *rollup = stats_table(parent);
		const Members *members = rollup != NULL ? members_of(rollup) : NULL;

		lags = members == NULL || has_outgrown_member(members, relids);
	}
	PG_FINALLY();
	{
		stats_release();
	}
	PG_END_TRY();
	return lags;
}

List *
stats_rollups_above(const List *relids)
{
	List *parents = NIL;
	const ListCell *cell;

	foreach (cell, relids)
	{
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_PARTITIONED_TABLE)
			parents = lappend_oid(parents, lfirst_oid(cell));
		if (get_rel_relispartition(lfirst_oid(cell)))
			parents = list_concat(parents, get_partition_ancestors(lfirst_oid(cell)));
	}
	list_sort(parents, list_oid_cmp);
	list_deduplicate_oid(parents);
	return parents;
}

/*
 * The caller may hold a partition's lock, which DDL takes after the parent's, and so must not wait.
 * It need not be allowed to maintain the parent: it learns nothing, and chooses nothing.
 */
void
stats_rollups_renew(const List *relids)
{
	List *parents = stats_rollups_above(relids);
	bool keep_locks = list_length(parents) <= max_locks_per_xact;
	ListCell *cell;

	foreach (cell, parents)
	{
		if (!ConditionalLockRelationOid(lfirst_oid(cell), ShareUpdateExclusiveLock))
			continue;

		Relation parent = try_relation_open(lfirst_oid(cell), NoLock);

		if (parent != NULL && !RELATION_IS_OTHER_TEMP(parent) &&
		    !stats_store_is_busy(lfirst_oid(cell)))
			stats_rollup_renew(parent);
		if (parent != NULL)
			relation_close(parent, NoLock);
		if (parent == NULL || !keep_locks)
			UnlockRelationOid(lfirst_oid(cell), ShareUpdateExclusiveLock);
	}
}

void
stats_rollups_forget(Oid relid)
{
	ListCell *cell;

	foreach (cell, stats_rollups_above(find_all_inheritors(relid, NoLock, NULL)))
	{
		Relation parent = try_relation_open(lfirst_oid(cell), ShareUpdateExclusiveLock);

		if (parent == NULL)
			continue;
		stats_store_wait(lfirst_oid(cell));
		delete_rollup(lfirst_oid(cell));
		relation_close(parent, NoLock);
	}
}
