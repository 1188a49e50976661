/*
 * A FROM clause, divided into regions. The relations of one region are joined by inner joins alone,
 * so its conditions may be tested in any order. A left or right join keeps its preserved side in
 * the region around it, and starts a new region for its other side. A full join starts two.
 */
#ifndef CBO_REWRITE_REGIONS_H
#define CBO_REWRITE_REGIONS_H

#include "nodes/parsenodes.h"

/* The rewrites compare conditions pairwise, and leave alone a level that has more. */
#define REGIONS_MOST_CONJUNCTS 500

typedef struct Region
{
	struct Region *parent;
	JoinExpr *join; /* that starts it; NULL for the outermost */
	JoinType type;  /* of that join, with JOIN_LEFT for a right join */
	Node *tree;
	Bitmapset *rels;     /* its own */
	Bitmapset *all_rels; /* with those of the regions inside it */
	Bitmapset *partners; /* the other side of its join */
	List *conjuncts;     /* its own, and those in its join's ON unless that is a full join */
} Region;

/* One of the ANDed parts of a WHERE or ON. */
typedef struct Conjunct
{
	Node *clause;
	Node **slot;      /* where the tree holds it */
	Region *region;   /* NULL in the ON of a full join */
	Bitmapset *scope; /* the relations below its place in the tree */
	Var *sides[2];    /* set if it is an operator between columns of two relations */
} Conjunct;

typedef struct Regions
{
	List *rtable;
	List *all; /* outer ones first */
	List *conjuncts;
	Region **region_of; /* by range table index; NULL for what is not in the tree */
	Node ***slot_of;    /* where the tree holds each RangeTblRef */
} Regions;

extern Regions *regions_of_query(const Query *query);

/* Which of the conjunct's sides belongs to the relation: 0, 1, or -1 for neither. */
extern int regions_side_of(const Conjunct *conjunct, int relid);

/* Adds conditions, which must read nothing else, to the scan of a relation. */
extern void regions_filter_scan(const Regions *regions, int relid, List *clauses);

extern bool query_has_join(const Query *query);

/* A lateral reference ties a relation to its place in FROM. */
extern bool query_has_lateral_item(const Query *query);

#endif
