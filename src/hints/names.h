/* Finds the tables that hints name: first in the query, and later among the planner's relations. */
#ifndef CBO_HINTS_NAMES_H
#define CBO_HINTS_NAMES_H

#include "nodes/pathnodes.h"

#include "hints/scanner.h"

/* Something in a FROM clause. A view, subquery, WITH query or join stands for all that is in it. */
typedef struct NamedRelation
{
	const char *name;
	int depth; /* of its query level */
	int tag;
	Bitmapset *members; /* tags, with its own */
} NamedRelation;

typedef struct QueryNames QueryNames;

/* Tags the statement's range table entries, and lists their names. */
extern QueryNames *names_collect(Query *query);

/* A place in the statement's text, or -1 if no part of it has one. */
extern int names_location(const QueryNames *names);

/* The tags at and below the query level that a comment belongs to; NULL for the whole statement. */
extern const Bitmapset *names_scope(const QueryNames *names, const HintComment *comment);

/* The outermost relation of this name in the scope. Returns how many are equally far out. */
extern int names_find(const QueryNames *names, const Bitmapset *scope, const char *name,
                      const NamedRelation **found);

/* The names that a hint before the statement could use: String nodes. Leaves the query untagged. */
extern List *names_for_hints(const Query *query);

/* 0 for an entry that the planner made up. */
extern int names_tag_of(const RangeTblEntry *rte);

/*
 * Is the relation at this query level? If so, "relids" receives its base relations, of which the
 * planner may have left none.
 */
extern bool names_locate(PlannerInfo *root, const NamedRelation *relation, Relids *relids);

#endif
