/*
 * A ring of bytes, overwritten oldest first, and a set-associative directory of what it holds. One
 * lock guards both, and is held only to copy an entry.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "certificate/shared_cache.h"
#include "shared_area.h"
#include "sketch/mix.h"

/* The zones of some 100 tables of a gigabyte or more, or of tens of thousands of small ones. */
#define RING_BYTES ((Size) 12 * 1024 * 1024)
#define NSETS 8192
#define SET_ENTRIES 8

/* One entry must not wipe out many others. */
#define MAX_ENTRY_BYTES (RING_BYTES / 8)

/* A growing table's entry stays in its place until it has grown by one part in this many. */
#define ROOM_TO_GROW 8

typedef struct CacheEntry
{
	Oid database;
	Oid relid;
	uint64 meaning;
	uint64 start; /* counts all bytes ever allotted, so it also tells the entry's age */
	uint32 size;
	uint32 capacity;
} CacheEntry;

typedef struct SharedCache
{
	LWLock lock;
	uint64 allotted;
	CacheEntry sets[NSETS][SET_ENTRIES];
	char ring[RING_BYTES];
} SharedCache;

static void
initialize_cache(void *area)
{
	shared_area_init_lock(&((SharedCache *) area)->lock);
}

/* NULL if the server has no shared memory to spare. */
static SharedCache *
attach_cache(void)
{
	static SharedCache *cache;

	if (cache == NULL)
		cache = shared_area("certificates", sizeof(SharedCache), initialize_cache);
	return cache;
}

static CacheEntry *
set_of(SharedCache *cache, CacheKey key)
{
	return cache->sets[sketch_mix(((uint64) MyDatabaseId << 32 | key.relid) ^ key.meaning) % NSETS];
}

static CacheEntry *
find_entry(SharedCache *cache, CacheKey key)
{
	CacheEntry *set = set_of(cache, key);

	for (CacheEntry *entry = set; entry < set + SET_ENTRIES; entry++)
	{
		if (entry->relid == key.relid && entry->meaning == key.meaning &&
		    entry->database == MyDatabaseId && cache->allotted - entry->start <= RING_BYTES)
			return entry;
	}
	return NULL;
}

static CacheEntry *
oldest_entry(CacheEntry *set)
{
	CacheEntry *oldest = set;

	for (CacheEntry *entry = set; entry < set + SET_ENTRIES; entry++)
	{
		if (entry->start + entry->capacity < oldest->start + oldest->capacity)
			oldest = entry;
	}
	return oldest;
}

static void
allot(SharedCache *cache, CacheEntry *entry, CacheKey key, Size capacity)
{
	Size left_in_lap = RING_BYTES - cache->allotted % RING_BYTES;

	if (capacity > left_in_lap)
		cache->allotted += left_in_lap;
	*entry = (CacheEntry){MyDatabaseId, key.relid, key.meaning, cache->allotted, 0, capacity};
	cache->allotted += capacity;
}

char *
shared_cache_get(CacheKey key, Size *size)
{
	SharedCache *cache = attach_cache();
	char *copy = NULL;

	if (cache == NULL)
		return NULL;
	LWLockAcquire(&cache->lock, LW_SHARED);

	const CacheEntry *entry = find_entry(cache, key);

	if (entry != NULL)
	{
		*size = entry->size;
		copy = memcpy(palloc(*size), cache->ring + entry->start % RING_BYTES, *size);
	}
	LWLockRelease(&cache->lock);
	return copy;
}

bool
shared_cache_has(CacheKey key)
{
	SharedCache *cache = attach_cache();

	if (cache == NULL)
		return false;
	LWLockAcquire(&cache->lock, LW_SHARED);

	bool found = find_entry(cache, key) != NULL;

	LWLockRelease(&cache->lock);
	return found;
}

void
shared_cache_put(CacheKey key, const char *bytes, Size size)
{
	SharedCache *cache = attach_cache();

	if (cache == NULL || size > MAX_ENTRY_BYTES)
		return;
	LWLockAcquire(&cache->lock, LW_EXCLUSIVE);

	CacheEntry *entry = find_entry(cache, key);

	if (entry == NULL || entry->capacity < size)
	{
		if (entry == NULL)
			entry = oldest_entry(set_of(cache, key));
		allot(cache, entry, key, size + size / ROOM_TO_GROW);
	}
	entry->size = size;
	memcpy(cache->ring + entry->start % RING_BYTES, bytes, size);
	LWLockRelease(&cache->lock);
}
