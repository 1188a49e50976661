/* What it costs to bring rows from another server, in the search's nanoseconds. */
#ifndef CBO_SHARDS_NETWORK_COST_H
#define CBO_SHARDS_NETWORK_COST_H

#include "nodes/pathnodes.h"

/* Of one run of a path, or of the paths that it appends. 0 for what is read on this server. */
extern double network_cost(const Path *path);

#endif
