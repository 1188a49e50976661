/*
 * Caches the list of offered views, and each view's definition once a query names one of its
 * tables. Invalidation only sets flags, and what is replaced is freed with the transaction.
 */
#include "postgres.h"

#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "matview/locks.h"
#include "matview/offers.h"
#include "matview/terms.h"

typedef struct Entry
{
	StoredView row;
	uint64 table_bits;
	Offer *offer;
} Entry;

static MemoryContext list_memory = NULL;
static List *entries = NIL;
static bool list_is_valid = false;
static Oid list_signal = InvalidOid;
static int generations = 0;
static uint64 relation_changes = 0;
static uint64 function_changes = 1;

static uint64
bits_of(const List *tables)
{
	uint64 bits = 0;
	const ListCell *cell;

	foreach (cell, tables)
		bits |= (uint64) 1 << (lfirst_oid(cell) % 61);
	return bits;
}

static void
on_relation_change(Datum unused, Oid relid)
{
	ListCell *cell;

	relation_changes++;
	if (!OidIsValid(relid) || !OidIsValid(list_signal) || relid == list_signal)
		list_is_valid = false;
	foreach (cell, entries)
	{
		Offer *offer = ((Entry *) lfirst(cell))->offer;

		if (offer != NULL && (!OidIsValid(relid) || relid == offer->view ||
		                      list_member_oid(offer->definition->views, relid)))
			offer->is_valid = false;
	}
}

static void
on_function_change(Datum unused, int cache, uint32 hash)
{
	function_changes++;
}

void
offers_init(void)
{
	CacheRegisterRelcacheCallback(on_relation_change, 0);
	CacheRegisterSyscacheCallback(PROCOID, on_function_change, 0);
}

uint64
offers_function_changes(void)
{
	return function_changes;
}

static void
retire(Offer *offer)
{
	if (offer == NULL)
		return;
	offer->is_valid = false;
	MemoryContextSetParent(offer->memory, TopTransactionContext);
}

/* Takes over what is known of the view. Storing a certificate invalidates the view, and so that. */
static Offer *
inherit_offer(const StoredView *row)
{
	ListCell *cell;

	foreach (cell, entries)
	{
		Entry *old = lfirst(cell);
		Offer *offer = old->offer;

		if (old->row.view != row->view)
			continue;
		old->offer = NULL;
		return offer;
	}
	return NULL;
}

static void
load_list(void)
{
	uint64 changes = relation_changes;
	MemoryContext memory =
	    AllocSetContextCreate(CurrentMemoryContext, "pg_cbo offered views", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	List *loaded = NIL;
	ListCell *cell;

	list_signal = view_store_signal();
	foreach (cell, view_store_list())
	{
		Entry *entry = palloc(sizeof(Entry));

		*entry = (Entry){.row = *(StoredView *) lfirst(cell)};
		entry->table_bits = bits_of(entry->row.tables);
		loaded = lappend(loaded, entry);
	}
	MemoryContextSwitchTo(caller);

	foreach (cell, loaded)
		((Entry *) lfirst(cell))->offer = inherit_offer(&((Entry *) lfirst(cell))->row);
	foreach (cell, entries)
		retire(((Entry *) lfirst(cell))->offer);
	if (list_memory != NULL)
		MemoryContextSetParent(list_memory, TopTransactionContext);
	MemoryContextSetParent(memory, CacheMemoryContext);
	list_memory = memory;
	entries = loaded;
	list_is_valid = changes == relation_changes;
}

bool
offers_exist(void)
{
	if (!list_is_valid)
		load_list();
	return entries != NIL;
}

static void
describe_offer(Offer *offer)
{
	static const JoinFacts no_facts = {0};
	Definition *locked = palloc(sizeof(Definition));

	*locked = (Definition){.flaw = "another transaction has locked it", .locked = offer->view};
	offer->staleness = terms_read(offer->view);

	Relation view = offer->staleness != NOT_OFFERED ? open_without_waiting(offer->view) : NULL;

	offer->definition = view != NULL ? definition_of(view) : locked;
	offer->joins = &no_facts;
	if (view != NULL)
		relation_close(view, NoLock);
	if (offer->definition->flaw != NULL)
		return;

	const ViewCertificate *certificate = view_store_certificate(offer->view);

	if (certificate != NULL && certificate->definition_hash == offer->definition->hash)
	{
		offer->certificate = certificate;
		offer->joins = &certificate->joins;
	}
	offer->supply = screen_describe_view(offer->definition, offer->joins);
}

static Offer *
load_offer(Oid view)
{
	uint64 changes = relation_changes;
	MemoryContext memory =
	    AllocSetContextCreate(CurrentMemoryContext, "pg_cbo offered view", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	ResourceOwner locks = lock_scope_begin();
	Offer *offer = palloc(sizeof(Offer));

	*offer = (Offer){.view = view, .generation = ++generations, .memory = memory};
	describe_offer(offer);
	lock_scope_end(locks, false);
	MemoryContextSwitchTo(caller);
	MemoryContextSetParent(memory, CacheMemoryContext);
	offer->is_valid = changes == relation_changes &&
	                  (!OidIsValid(offer->definition->locked) || offer->staleness == NOT_OFFERED);
	return offer;
}

/* A second attempt is for changes that the first one was told of as it took its locks. */
static Offer *
current_offer(Entry *entry)
{
	for (int attempt = 0; attempt < 2 && (entry->offer == NULL || !entry->offer->is_valid);
	     attempt++)
	{
		Offer *offer = load_offer(entry->row.view);

		retire(entry->offer);
		entry->offer = offer;
	}
	return entry->offer;
}

static bool
share_a_member(const List *a, const List *b)
{
	const ListCell *cell;

	foreach (cell, a)
		if (list_member_oid(b, lfirst_oid(cell)))
			return true;
	return false;
}

List *
offers_over(const List *tables)
{
	uint64 bits = bits_of(tables);
	List *offers = NIL;
	ListCell *cell;

	if (!offers_exist())
		return NIL;
	foreach (cell, entries)
	{
		Entry *entry = lfirst(cell);

		if ((entry->table_bits & bits) != 0 && share_a_member(entry->row.tables, tables) &&
		    current_offer(entry)->staleness != NOT_OFFERED)
			offers = lappend(offers, entry->offer);
	}
	return offers;
}

List *
offers_tables(void)
{
	List *tables = NIL;
	ListCell *cell;

	if (!offers_exist())
		return NIL;
	foreach (cell, entries)
		tables = list_concat_unique_oid(tables, ((Entry *) lfirst(cell))->row.tables);
	return tables;
}

Offer *
offer_of(Oid view)
{
	ListCell *cell;

	if (!offers_exist())
		return NULL;
	foreach (cell, entries)
		if (((Entry *) lfirst(cell))->row.view == view)
			return current_offer(lfirst(cell));
	return NULL;
}
