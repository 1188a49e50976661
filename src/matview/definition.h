/* What a materialized view computes, in the form in which queries are matched with it. */
#ifndef CBO_MATVIEW_DEFINITION_H
#define CBO_MATVIEW_DEFINITION_H

#include "nodes/parsenodes.h"
#include "utils/relcache.h"

#include "matview/calls.h"

/* A set of a view's tables, by their positions. */
typedef uint32 TableSet;

#define MOST_VIEW_TABLES 32
#define TABLE_BIT(position) ((TableSet) 1 << (position))

typedef struct ViewTable
{
	Oid relid;
	bool with_children;
	bool is_left_joined;
	List *on;
	Bitmapset *columns; /* the numbers of those that the view reads */
} ViewTable;

/* A column's varno is its table's position plus 1. A TargetEntry's resno is a column of the view.
 */
typedef struct Definition
{
	const char *flaw; /* why the view cannot be used; then nothing below but "views" is set */
	Oid locked;       /* the relation that could not be opened without waiting, if that is why */

	int ntables;
	ViewTable *tables;
	List *conjuncts;

	bool is_grouped;
	List *grouping;      /* expressions */
	List *having;        /* conjuncts */
	List *columns;       /* TargetEntries that are identical in all the rows of a group */
	List *loose_columns; /* those that are only equal, as 1.0 and 1.00 are */
	List *totals;        /* those that have aggregates */

	List *views; /* OIDs of the plain views that it reads through */
	Calls calls;
	uint64 hash;
} Definition;

/* The view's query as it is stored, not to be changed. */
extern Query *definition_stored_query(Relation view);

/* Never waits, runs no code that a user has written, and leaves locks on what the view reads. */
extern Definition *definition_of(Relation view);

/* The view's tables that one of its expressions reads. */
extern TableSet definition_tables_in(Node *expression);

/* The conditions between two tables, and on the second alone. NIL unless they join the two. */
extern List *definition_join(const Definition *definition, int source, int partner);

/* A copy in which each varno is replaced by relids[varno - 1]. No outer join marks its columns. */
extern Node *renumber_columns(Node *expression, const int *relids);

#endif
