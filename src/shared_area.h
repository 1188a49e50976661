/* Shared memory that needs no shared_preload_libraries. */
#ifndef CBO_SHARED_AREA_H
#define CBO_SHARED_AREA_H

#include "storage/lwlock.h"

/*
 * The cluster's area of this name. Whoever asks first creates it, zeroed, and runs initialize(),
 * which may be NULL and must not fail. It lasts until the server restarts or recovers from a crash,
 * and stays mapped in this process, though at another address in each: keep the result, and store
 * no pointers in it. Not for the postmaster.
 *
 * Returns NULL if the server has no segment to spare, or if the area was made with another size by
 * another release of the library.
 */
extern void *shared_area(const char *name, Size size, void (*initialize)(void *area));

/* For initialize(): sets up a lock inside an area. Waits for it show as "pg_cbo". */
extern void shared_area_init_lock(LWLock *lock);

#endif
