/* Orders of the relations in which good trees are likely to be made of intervals. */
#ifndef CBO_SEARCH_ORDERING_H
#define CBO_SEARCH_ORDERING_H

#include "search/memo.h"

typedef struct Ordering Ordering;

/* Prepares to make orders from the rows of the pairs that the memo knows. NULL if halted. */
extern Ordering *ordering_create(Search *search);

/*
 * Fills in the order that starts at "root", or as near to it as constraints allow, and returns the
 * rows that its joins are expected to produce in all.
 */
extern double ordering_from_root(Ordering *ordering, int root, int *order);

#endif
