/* Recognizes joins in which every row of one table, unless its key is null, has one partner. */
#ifndef CBO_REWRITE_KEY_JOINS_H
#define CBO_REWRITE_KEY_JOINS_H

#include "nodes/primnodes.h"
#include "utils/rel.h"

#include "rewrite/regions.h"

typedef struct KeyJoin
{
	int source; /* range table indexes */
	int partner;
	List *equalities;                 /* a Conjunct for each column of the key */
	ForeignKeyCacheInfo *foreign_key; /* NULL if the partner is the source's row itself */
} KeyJoin;

/*
 * Each looks for a key whose first column the conjunct equates, and whose other columns its region
 * does. "side" is the source's. Whether a foreign key may be trusted is for rely_allows to say.
 */
extern KeyJoin *key_join_to_itself(const Regions *regions, const Conjunct *first, int side);
extern List *key_joins_by_foreign_key(const Regions *regions, const Conjunct *first, int side);

/* Are these conditions the join's equalities, and no others? */
extern bool key_join_consists_of(const KeyJoin *join, const List *clauses);

/* "IS NOT NULL" for each column of the source's key. */
extern List *key_join_null_tests(const KeyJoin *join);

/* A quick test: does a table occur twice, or have a foreign key to one that occurs? */
extern bool key_join_is_possible(const List *rtable);

#endif
