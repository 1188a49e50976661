/* Which relations are worth joining: those with a join condition, and the cross joins needed. */
#ifndef CBO_SEARCH_ADJACENCY_H
#define CBO_SEARCH_ADJACENCY_H

#include "search/memo.h"

/* Fills in the search's "adjacent", and that of its scans, as a connected graph. */
extern void adjacency_init(Search *search);

#endif
