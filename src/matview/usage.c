/* A fixed table in shared memory, in which the least recently used view gives way. */
#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "miscadmin.h"

#include "matview/usage.h"
#include "shared_area.h"

#define USAGE_BUCKETS 256
#define VIEWS_PER_BUCKET 16

typedef struct UsageTable
{
	LWLock lock;
	ViewUsage views[USAGE_BUCKETS][VIEWS_PER_BUCKET];
} UsageTable;

static void
initialize_table(void *area)
{
	shared_area_init_lock(&((UsageTable *) area)->lock);
}

static UsageTable *
usage_table(void)
{
	static UsageTable *table = NULL;

	if (table == NULL)
		table = shared_area("view usage", sizeof(UsageTable), initialize_table);
	return table;
}

static bool
is_of(const ViewUsage *usage, Oid view)
{
	return usage->view == view && usage->database == MyDatabaseId;
}

/* The view's own slot, or else the one that it would take. */
static ViewUsage *
slot_for(UsageTable *table, Oid view)
{
	ViewUsage *bucket =
	    table->views[murmurhash32(view ^ murmurhash32(MyDatabaseId)) % USAGE_BUCKETS];
	ViewUsage *spare = bucket;

	for (ViewUsage *slot = bucket; slot < bucket + VIEWS_PER_BUCKET; slot++)
	{
		if (is_of(slot, view) || !OidIsValid(slot->view))
			return slot;
		if (slot->last_used < spare->last_used)
			spare = slot;
	}
	return spare;
}

void
usage_count(Oid view, bool was_used)
{
	UsageTable *table = usage_table();

	if (table == NULL)
		return;
	LWLockAcquire(&table->lock, LW_EXCLUSIVE);

	ViewUsage *usage = slot_for(table, view);

	if (!is_of(usage, view))
		*usage = (ViewUsage){.database = MyDatabaseId, .view = view};
	usage->uses += was_used;
	usage->misses += !was_used;
	if (was_used)
		usage->last_used = GetCurrentStatementStartTimestamp();
	LWLockRelease(&table->lock);
}

ViewUsage
usage_of(Oid view)
{
	UsageTable *table = usage_table();
	ViewUsage usage = {0};

	if (table == NULL)
		return usage;
	LWLockAcquire(&table->lock, LW_SHARED);
	if (is_of(slot_for(table, view), view))
		usage = *slot_for(table, view);
	LWLockRelease(&table->lock);
	return usage;
}
