/* How the worker keeps out of the way: as an autovacuum worker does. */
#ifndef CBO_UPDATER_MANNERS_H
#define CBO_UPDATER_MANNERS_H

#include "utils/relcache.h"

/* Connects to the database, with the settings that the work needs. */
extern void manners_connect(Oid database);

/* The table whose lock is given up as soon as someone waits for it; NULL for none. */
extern void manners_watch(Relation table);

/* Call often, with no buffer locked. Sleeps off the cost of the work, and may give way. */
extern void manners_pause(void);

/* Is this the error by which the worker gives way? */
extern bool manners_gave_way(const ErrorData *error);

#endif
