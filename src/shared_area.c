/*
 * Named areas of shared memory. A library loaded after start-up can take only a little of the main
 * segment, so that holds just a directory of pinned dynamic segments.
 */
#include "postgres.h"

#include "storage/dsm.h"
#include "storage/shmem.h"

#include "shared_area.h"

#define MAX_AREAS 16
#define MAX_NAME_BYTES 32

typedef struct AreaEntry
{
	char name[MAX_NAME_BYTES];
	Size size;
	dsm_handle handle;
} AreaEntry;

/* Guarded by AddinShmemInitLock. */
typedef struct AreaDirectory
{
	int lock_tranche;
	int nareas;
	AreaEntry areas[MAX_AREAS];
} AreaDirectory;

static AreaDirectory *directory;

static void
attach_directory(void)
{
	bool found;

	directory = ShmemInitStruct("pg_cbo areas", sizeof(AreaDirectory), &found);
	if (!found)
		*directory = (AreaDirectory){.lock_tranche = LWLockNewTrancheId()};
	LWLockRegisterTranche(directory->lock_tranche, "pg_cbo");
}

static dsm_segment *
attach_area(const AreaEntry *entry, Size size)
{
	if (entry->size != size)
		return NULL;

	dsm_segment *segment = dsm_find_mapping(entry->handle);

	return segment != NULL ? segment : dsm_attach(entry->handle);
}

static dsm_segment *
create_area(const char *name, Size size, void (*initialize)(void *area))
{
	if (directory->nareas == MAX_AREAS)
		return NULL;

	dsm_segment *segment = dsm_create(size, DSM_CREATE_NULL_IF_MAXSEGMENTS);

	if (segment == NULL)
		return NULL;
	memset(dsm_segment_address(segment), 0, size);
	if (initialize != NULL)
		initialize(dsm_segment_address(segment));
	dsm_pin_segment(segment);

	AreaEntry *entry = &directory->areas[directory->nareas++];

	*entry = (AreaEntry){.size = size, .handle = dsm_segment_handle(segment)};
	strlcpy(entry->name, name, sizeof(entry->name));
	return segment;
}

void *
shared_area(const char *name, Size size, void (*initialize)(void *area))
{
	int found = 0;

	Assert(strlen(name) < MAX_NAME_BYTES);
	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	if (directory == NULL)
		attach_directory();
	while (found < directory->nareas && strcmp(directory->areas[found].name, name) != 0)
		found++;

	dsm_segment *segment = found < directory->nareas ? attach_area(&directory->areas[found], size)
	                                                 : create_area(name, size, initialize);

	if (segment != NULL)
		dsm_pin_mapping(segment);
	LWLockRelease(AddinShmemInitLock);
	return segment != NULL ? dsm_segment_address(segment) : NULL;
}

void
shared_area_init_lock(LWLock *lock)
{
	LWLockInitialize(lock, directory->lock_tranche);
}
