/* Has shards send only the rows that a hash join's small side can match. */
#ifndef CBO_SHARDS_KEY_REDUCTION_H
#define CBO_SHARDS_KEY_REDUCTION_H

#include "nodes/plannodes.h"

/* Changes a finished plan in place. */
extern void send_keys_to_shards(PlannedStmt *statement);

#endif
