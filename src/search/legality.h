/* Which joins the outer, semi, anti and lateral joins of a query allow. */
#ifndef CBO_SEARCH_LEGALITY_H
#define CBO_SEARCH_LEGALITY_H

#include "search/memo.h"

/* Fills in the search's "preserved" and "blocks", and the open constraints of its scans. */
extern void legality_init(Search *search);

/* Whether two disjoint inputs may be joined, and if so how. */
extern bool legality_check(const Search *search, const MemoEntry *a, const MemoEntry *b,
                           JoinPair *pair);

/* Those of the open constraints that a set leaves open. */
extern RelSet legality_still_open(const JoinGraph *graph, RelSet open, RelSet set);

/* Whether an input is exactly one of the search's blocks. */
extern bool legality_is_block(const Search *search, const MemoEntry *entry);

/*
 * Whether a legal join also keeps the query's own nesting. A legal join may lead to a dead end;
 * a sequence of joins that pass this test can always be continued.
 */
extern bool legality_keeps_nesting(const Search *search, const MemoEntry *a, const MemoEntry *b);

#endif
