/*
 * Bounds the index probes that PostgreSQL prepares when very many tables share one key.
 *
 * It makes a path for each table from each other, which takes time cubic in their number. Any table
 * already joined can supply the key, and joins start from small tables, so the smallest few are
 * enough. PostgreSQL makes no probe from a table's lateral_referencers; the others pose as such
 * while its paths are made. That removes candidate paths and can change no result.
 */
#include "postgres.h"

#include "optimizer/pathnode.h"

#include "planner/probe_sources.h"

#define LARGE_CLASS_RELS 20
#define KEPT_SOURCES 8

static int
compare_rows(const ListCell *a, const ListCell *b)
{
	const RelOptInfo *first = lfirst(a);
	const RelOptInfo *second = lfirst(b);

	if (first->rows != second->rows)
		return first->rows < second->rows ? -1 : 1;
	return (int) first->relid - (int) second->relid;
}

static Relids
smallest_rels(PlannerInfo *root, Relids relids)
{
	List *rels = NIL;
	Relids smallest = NULL;
	ListCell *cell;

	for (int relid = -1; (relid = bms_next_member(relids, relid)) >= 0;)
		if (root->simple_rel_array[relid] != NULL)
			rels = lappend(rels, root->simple_rel_array[relid]);
	list_sort(rels, compare_rows);
	foreach (cell, list_truncate(rels, KEPT_SOURCES))
		smallest = bms_add_member(smallest, (int) ((RelOptInfo *) lfirst(cell))->relid);
	return smallest;
}

static Relids
redundant_sources(PlannerInfo *root, const RelOptInfo *rel)
{
	Relids redundant = NULL;
	Relids needed = bms_copy(rel->relids);
	ListCell *cell;

	for (int i = -1; (i = bms_next_member(rel->eclass_indexes, i)) >= 0;)
	{
		Relids members = list_nth_node(EquivalenceClass, root->eq_classes, i)->ec_relids;

		if (bms_num_members(members) > LARGE_CLASS_RELS)
		{
			redundant = bms_add_members(redundant, members);
			members = smallest_rels(root, members);
		}
		needed = bms_add_members(needed, members);
	}
	foreach (cell, rel->joininfo)
		needed = bms_add_members(needed, lfirst_node(RestrictInfo, cell)->clause_relids);
	return bms_del_members(redundant, needed);
}

void
limit_probe_sources(PlannerInfo *root, RelOptInfo *finished)
{
	if (root->hasLateralRTEs || root->simple_rel_array_size <= LARGE_CLASS_RELS)
		return;
	finished->lateral_referencers = NULL;

	/* Paths are made in this order, and no hook runs before a relation's own. */
	int next = bms_next_member(root->all_baserels, (int) finished->relid);

	if (next >= 0)
		root->simple_rel_array[next]->lateral_referencers =
		    redundant_sources(root, root->simple_rel_array[next]);
}
