/* Takes a query level's FROM and WHERE apart, and builds subqueries from the parts. */
#ifndef CBO_REWRITE_FROM_CLAUSE_H
#define CBO_REWRITE_FROM_CLAUSE_H

#include "nodes/parsenodes.h"

/* FROM and WHERE as one inner join. The lists are new, and their members are the query's own. */
typedef struct FromClause
{
	List *items; /* RangeTblRefs, and JoinExprs that cannot be taken apart */
	List *conjuncts;
	Bitmapset *dissolved_joins;
} FromClause;

extern FromClause from_clause_of(const Query *query);
extern void from_clause_install(Query *query, const FromClause *from);

/* The operands of nested ANDs. */
extern List *from_clause_split(Node *condition);

/* The range table indexes under a node of the join tree or a list of them, joins included. */
extern Bitmapset *from_clause_relids(Node *item);

/* The relations that a lateral item refers to. */
extern Bitmapset *from_clause_lateral_reads(const RangeTblEntry *rte);

/* Can an outer join put NULL in place of the relation's columns? */
extern bool from_clause_is_nullable(const Query *query, int relid);

/*
 * A copy of some of the query's items and conjuncts, as a SELECT one level below it. Its range
 * table keeps the query's numbering. What it says of the other items becomes an outer reference.
 */
extern Query *from_clause_subquery(const Query *query, List *items, List *conjuncts, List *outputs);

/* Empties range table entries that have moved elsewhere, and keeps the numbering. */
extern void from_clause_vacate(Query *query, const Bitmapset *relids);

/* Adds a subquery to the range table, and returns its index. */
extern int from_clause_add_subquery(Query *query, Query *subquery, const char *name);

/* "SELECT * FROM (query) name", to take the query's place. Changes the query. */
extern Query *from_clause_wrap(Query *query, const char *name);

/* Left-joins a relation to all of FROM, and returns the index of the join. */
extern int from_clause_left_join(Query *query, int relid, List *conjuncts);

/* The names of the relations, for EXPLAIN. */
extern const char *from_clause_names(const Query *query, const Bitmapset *relids);

#endif
