/* The foreign keys that their owners vouch for, and when a plan may build on one. */
#ifndef CBO_REWRITE_RELY_H
#define CBO_REWRITE_RELY_H

#include "utils/rel.h"

#include "rewrite/rewrite.h"

extern void rely_init(void);

/* Does every row that the statement can see obey the key, in this execution and any later one? */
extern bool rely_allows(const QueryLevel *level, const ForeignKeyCacheInfo *key);

/* To be called for each change that builds on a key. */
extern void rely_note_use(QueryLevel *level);

#endif
