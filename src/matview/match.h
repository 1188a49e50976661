/* Proves that a view can stand for some of a query level's tables, and restates the level. */
#ifndef CBO_MATVIEW_MATCH_H
#define CBO_MATVIEW_MATCH_H

#include "matview/block.h"
#include "matview/view_certificate.h"

typedef struct Match
{
	const QueryBlock *block;
	const Definition *definition;
	const JoinFacts *joins;
	int view_relid;

	/* The view's tables in the level's range table. Extra ones are numbered beyond its end. */
	int relids[MOST_VIEW_TABLES];
	TableSet used; /* not extra */
	Bitmapset *covered;

	List *classes; /* lists of the columns that are equal in the level's rows */
	List *filters; /* what must still be asked of the view's rows and of the other tables' */

	/* The definition's TargetEntries, in canonical form. */
	List *columns;
	List *loose_columns;
	List *totals;

	bool keeps_groups;    /* each row of the view is one group of the level */
	List *replaced_calls; /* Aggrefs */
	const char *failure;
	Query *result;
} Match;

/* Sets the result, or else the failure. */
extern Match *match_view(const QueryBlock *block, const Definition *definition,
                         const JoinFacts *joins);

/* Completes the result, whose range table so far lacks the view. */
extern void match_attach_view(Match *match, Relation view);

/* Within the module. */

/* Equal for expressions that differ only in equal columns, or in the order of operands. */
extern Node *match_canonical(const Match *match, Node *expression);

/* Both lists must be canonical. */
extern bool match_implies_all(List *conjuncts, List *consequences);

/* Some of the definition's expressions, over the level's range table. */
extern List *match_adopt(const Match *match, List *expressions);

/* Returns NULL, having noted the first failure. */
extern void *match_fail(Match *match, const char *failure);

#endif
