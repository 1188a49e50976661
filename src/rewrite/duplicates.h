/* Finds the query levels whose result does not depend on how often a joined row occurs. */
#ifndef CBO_REWRITE_DUPLICATES_H
#define CBO_REWRITE_DUPLICATES_H

#include "rewrite/rewrite.h"

extern bool level_ignores_duplicates(const QueryLevel *level);

/* A duplicate would call a volatile function once more, here or at a level that reads this one. */
extern bool statement_is_volatile(const QueryLevel *level);

#endif
