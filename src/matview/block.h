/* A query level in the form in which it is compared with a view: one flat join. */
#ifndef CBO_MATVIEW_BLOCK_H
#define CBO_MATVIEW_BLOCK_H

#include "nodes/params.h"
#include "nodes/parsenodes.h"

typedef struct BlockItem
{
	Node *node;                 /* in the join tree */
	int relid;                  /* 0 for a join that cannot be taken apart */
	const RangeTblEntry *table; /* NULL unless a view could stand for it */
	int left_join;              /* the index of the join that may null it, or 0 */
	List *on;                   /* that join's conjuncts */
} BlockItem;

/*
 * The product of the inner items, left-joined to each other item in turn, and then filtered. No
 * column names a join or a grouping, except under grouping sets, and constants are folded.
 */
typedef struct QueryBlock
{
	Query *query; /* its join tree and its HAVING are superseded by the lists below */
	List *items;
	List *conjuncts;
	List *having;
	bool is_nested;     /* in another level */
	bool may_feed_sets; /* grouping sets of another level may read it */
} QueryBlock;

/* Changes the query. NULL if it has no such form. Runs no code that a user has written. */
extern QueryBlock *block_of(Query *query, ParamListInfo params);

static inline bool
block_is_grouped(const QueryBlock *block)
{
	return block->query->hasAggs || block->query->groupClause != NIL;
}

/* The range table indexes that an expression reads at its own level. */
extern Bitmapset *tables_read_by(Node *expression);

/* Expressions that differ in their columns alone, or in the order of operands, hash alike. */
extern uint32 shape_hash(Node *expression);

#endif
