/*
 * Copies a query for planning it again, without the bulk that a planner never reads or changes.
 *
 * Every join statement pays for this copy, and most of a plain one is lists of all the columns of
 * each table and join. Their names are shared. A join's list of expressions is left out where no
 * Var can refer to it: the parser makes such a Var only for a column of USING, or a whole row.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"

#include "reexecution/observed_copy.h"

typedef struct Entries
{
	List *tables; /* and joins, in an order that is the same for a copy */
	bool has_whole_row;
} Entries;

static bool
collect_entries(Node *node, Entries *entries)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var))
		entries->has_whole_row |= ((Var *) node)->varattno == 0;
	else if (IsA(node, Query))
		query_tree_walker((Query *) node, collect_entries, entries,
		                  QTW_EXAMINE_RTES_BEFORE | QTW_IGNORE_JOINALIASES);
	else if (!IsA(node, RangeTblEntry))
		expression_tree_walker(node, collect_entries, entries);
	else if (((RangeTblEntry *) node)->rtekind == RTE_RELATION ||
	         ((RangeTblEntry *) node)->rtekind == RTE_JOIN)
		entries->tables = lappend(entries->tables, node);
	return false;
}

Query *
copy_for_replanning(Query *query)
{
	Entries originals = {0};
	Entries copies = {0};
	List *names = NIL;
	List *expressions = NIL;
	ListCell *cell;

	collect_entries((Node *) query, &originals);
	foreach (cell, originals.tables)
	{
		RangeTblEntry *rte = lfirst(cell);

		names = lappend(names, rte->eref->colnames);
		expressions = lappend(expressions, rte->joinaliasvars);
	}

	/* Apart from the loop above, since a query can hold one entry in two places. */
	foreach (cell, originals.tables)
	{
		RangeTblEntry *rte = lfirst(cell);

		rte->eref->colnames = NIL;
		if (rte->joinmergedcols == 0 && !originals.has_whole_row)
			rte->joinaliasvars = NIL;
	}

	Query *copy = copyObject(query);

	collect_entries((Node *) copy, &copies);
	foreach (cell, originals.tables)
	{
		RangeTblEntry *rte = lfirst(cell);
		int i = foreach_current_index(cell);

		rte->eref->colnames = list_nth(names, i);
		rte->joinaliasvars = list_nth(expressions, i);
		list_nth_node(RangeTblEntry, copies.tables, i)->eref->colnames = rte->eref->colnames;
	}
	return copy;
}
