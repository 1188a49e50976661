/* Recognizes a join that fetches one row of each table, and so cannot run past its estimates. */
#ifndef CBO_TREES_KEY_LOOKUP_H
#define CBO_TREES_KEY_LOOKUP_H

#include "nodes/parsenodes.h"

extern bool is_lookup_by_keys(const Query *query);

#endif
