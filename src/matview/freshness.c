/*
 * A certificate says that certain rows of the view are its query's result on certain rows of its
 * tables. So a snapshot that sees just those rows in both may read either, whoever has written or
 * refreshed meanwhile, provided that the query still means what it did.
 *
 * Only the tables that the view stands for are checked. An extra table left no trace in the result.
 */
#include "postgres.h"

#include <math.h>

#include "access/xact.h"
#include "common/hashfn.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "estimate/units.h"
#include "matview/freshness.h"
#include "matview/locks.h"
#include "matview/terms.h"
#include "settings.h"

/* A view that was found stale is not checked again for this many times as long as that took. */
#define PAUSE_PER_FAILED_CHECK 100

static const Freshness changed_tables = {
    .obstacle = "its tables have changed since it was refreshed", .is_stale = true};

static Freshness
passing_obstacle(const char *obstacle)
{
	return (Freshness){.obstacle = obstacle, .may_pass = true};
}

static bool
has_written(void)
{
	return TransactionIdIsValid(GetTopTransactionIdIfAny());
}

/* A transaction must see its own writes, and so must the triggers and constraints that check them.
 */
static bool
age_is_allowed(const Offer *offer)
{
	return offer->staleness > 0 && !has_written() && !IsolationIsSerializable() &&
	       GetCurrentTimestamp() - offer->certificate->as_of <= offer->staleness;
}

static uint64
current_functions_hash(Offer *offer)
{
	uint64 changes = offers_function_changes();

	if (offer->memo.functions_hashed_at != changes)
		offer->memo.functions_hash = calls_hash_functions(&offer->definition->calls);
	offer->memo.functions_hashed_at = changes;
	return offer->memo.functions_hash;
}

static Freshness
check_meaning(Offer *offer)
{
	const char *flaw = terms_flaw(offer->view, offer->definition, offer->staleness);

	if (flaw != NULL)
		return (Freshness){.obstacle = flaw, .may_pass = OidIsValid(offer->definition->locked)};
	if (offer->certificate == NULL)
		return (Freshness){.obstacle =
		                       "pg_cbo has not seen it refreshed with its present definition"};
	if (offer->certificate->functions_hash != current_functions_hash(offer))
		return (Freshness){.obstacle = "a function has changed since it was refreshed"};
	if (offer->certificate->settings_hash != calls_hash_settings(&offer->definition->calls))
		return passing_obstacle("it was refreshed with another time zone or other formats");
	return (Freshness){0};
}

Freshness
freshness_at_a_glance(Offer *offer, TableSet tables)
{
	Freshness freshness = check_meaning(offer);
	TableSet stale = offer->memo.stale_tables;

	if (freshness.obstacle == NULL && stale != 0 && (stale & ~tables) == 0 &&
	    !IsolationUsesXactSnapshot() && !age_is_allowed(offer) &&
	    GetCurrentTimestamp() < offer->memo.stale_until)
		return (Freshness){.obstacle = offer->memo.stale_because, .is_stale = true};
	return freshness;
}

static Relation
open_view(Oid relid)
{
	Relation view = open_without_waiting(relid);
	ListCell *cell;

	foreach (cell, view != NULL ? RelationGetIndexList(view) : NIL)
	{
		if (ConditionalLockRelationOid(lfirst_oid(cell), AccessShareLock))
			continue;
		relation_close(view, NoLock);
		return NULL;
	}
	return view;
}

static bool
has_certified_leaves(const Offer *offer, int position)
{
	const ViewCertificate *certificate = offer->certificate;
	List *certified = NIL;

	for (int i = 0; i < certificate->nleaves; i++)
		if (certificate->leaves[i].position == position)
			certified = lappend_oid(certified, certificate->leaves[i].relid);
	return equal(certified, view_table_leaves(&offer->definition->tables[position], NoLock));
}

/* Adds the leaves to "opened". The query has locked their parents, but maybe not all of them. */
static Freshness
open_leaves(const Offer *offer, TableSet tables, WitnessedTable *opened, int *count)
{
	for (int i = 0; i < offer->definition->ntables; i++)
		if ((tables & TABLE_BIT(i)) && !has_certified_leaves(offer, i))
			return (Freshness){.obstacle =
			                       "a table has other partitions than when it was refreshed",
			                   .is_stale = true};
	for (int i = 0; i < offer->certificate->nleaves; i++)
	{
		const CertifiedLeaf *leaf = &offer->certificate->leaves[i];

		if (leaf->position < 0 || leaf->position >= offer->definition->ntables ||
		    !(tables & TABLE_BIT(leaf->position)))
			continue;

		Relation table = open_without_waiting(leaf->relid);

		if (table == NULL)
			return passing_obstacle("another transaction has locked one of its tables");
		opened[(*count)++] = (WitnessedTable){table, leaf->witness};
		if (!witness_is_possible(table) ||
		    leaf->layout != view_leaf_layout(&offer->definition->tables[leaf->position], table))
			return changed_tables;
	}
	return (Freshness){0};
}

/*
 * Below a given xmax, transactions only ever finish. So two snapshots with the same xmax and as
 * many running transactions see the same rows of the same files. 0 if that is not all there is to
 * it.
 */
static uint64
hash_circumstances(const WitnessedTable *tables, int count)
{
	const SnapshotData *snapshot = GetActiveSnapshot();
	uint32 horizon[] = {snapshot->xmin, snapshot->xmax, snapshot->xcnt, (uint32) snapshot->subxcnt,
	                    snapshot->suboverflowed};
	uint64 hash = hash_bytes_extended((const uint8 *) horizon, sizeof(horizon), 0);

	if (has_written() || IsolationIsSerializable())
		return 0;
	for (int i = 0; i < count; i++)
		hash = hash_bytes_uint32_extended(tables[i].table->rd_rel->relfilenode, hash);
	return hash;
}

static Freshness
compare_rows(Offer *offer, const WitnessedTable *opened, int count, double alternative_time)
{
	uint64 circumstances = hash_circumstances(opened, count);

	if (circumstances != 0 && circumstances == offer->memo.fresh_for)
		return (Freshness){0};

	WitnessVerdict verdict = witness_check(opened, 1, GetActiveSnapshot(), alternative_time);

	if (verdict == WITNESS_OTHER_ROWS)
		return (Freshness){.obstacle = "its rows are not those of the last refresh that pg_cbo saw",
		                   .is_stale = true};
	if (verdict == WITNESS_SAME_ROWS && count > 1)
		verdict = witness_check(opened + 1, count - 1, GetActiveSnapshot(), alternative_time);
	if (verdict == WITNESS_TOO_COSTLY)
		return passing_obstacle("checking it would take longer than the query; vacuum its tables");
	if (verdict == WITNESS_OTHER_ROWS)
		return changed_tables;
	offer->memo.fresh_for = circumstances;
	return (Freshness){0};
}

static Freshness
check_rows(Offer *offer, Relation view, TableSet tables, double alternative_time)
{
	WitnessedTable *opened = palloc((offer->certificate->nleaves + 1) * sizeof(WitnessedTable));
	ResourceOwner locks = lock_scope_begin();
	int count = 1;

	opened[0] = (WitnessedTable){view, offer->certificate->view};

	Freshness freshness = open_leaves(offer, tables, opened, &count);

	if (freshness.obstacle == NULL)
		freshness = compare_rows(offer, opened, count, alternative_time);
	for (int i = 1; i < count; i++)
		relation_close(opened[i].table, NoLock);
	lock_scope_end(locks, false);
	pfree(opened);
	return freshness;
}

/* An old snapshot, or this transaction's own writes, say nothing of later queries. */
static void
remember_staleness(Offer *offer, TableSet tables, TimestampTz start, Freshness *freshness)
{
	TimestampTz now = GetCurrentTimestamp();

	freshness->may_pass = has_written() || IsolationUsesXactSnapshot();
	if (freshness->may_pass)
		return;
	offer->memo.stale_tables = tables;
	offer->memo.stale_because = freshness->obstacle;
	offer->memo.stale_until = now + ((now - start) * PAUSE_PER_FAILED_CHECK);
}

Freshness
freshness_check(Offer *offer, TableSet tables, double alternative_time, bool with_allowance)
{
	TimestampTz start = GetCurrentTimestamp();
	Freshness freshness = check_meaning(offer);

	if (freshness.obstacle != NULL)
		return freshness;

	Relation view = open_view(offer->view);
	bool is_allowed = with_allowance && age_is_allowed(offer);

	if (view == NULL)
		return passing_obstacle("another transaction has locked it");
	if (!RelationIsPopulated(view))
		freshness.obstacle = "it is not populated";
	else
		freshness = check_rows(offer, view, is_allowed ? 0 : tables, alternative_time);
	relation_close(view, NoLock);
	if (!offer->is_valid)
		return passing_obstacle("it has just changed");
	if (freshness.is_stale)
		remember_staleness(offer, tables, start, &freshness);
	freshness.is_by_allowance = is_allowed && freshness.obstacle == NULL;
	return freshness;
}

/* A check that takes nearly as long as the query reads changed pages, which later ones need not. */
double
freshness_time_worth(Cost cost)
{
	return cbo_force_rewrites ? INFINITY : cost * NANOSECONDS_PER_COST_UNIT;
}
