/* What the planner is told, and kept from doing, while it plans a statement over views. */
#include "postgres.h"

#include "access/table.h"
#include "access/transam.h"
#include "catalog/objectaccess.h"
#include "optimizer/plancat.h"
#include "storage/bufmgr.h"

#include "matview/execution.h"
#include "matview/terms.h"
#include "matview/trial.h"

static object_access_hook_type next_object_access;
static get_relation_info_hook_type next_relation_info;
static const List *views_on_trial = NIL;

/* An index that appears after a view was inspected must not get its owner's functions run. */
static void
on_object_access(ObjectAccessType access, Oid catalog, Oid oid, int part, void *argument)
{
	const ListCell *cell;

	if (next_object_access != NULL)
		next_object_access(access, catalog, oid, part, argument);
	foreach (cell, views_on_trial)
	{
		const Offer *offer = ((const ViewUse *) lfirst(cell))->offer;

		if (access == OAT_FUNCTION_EXECUTE && oid >= FirstNormalObjectId && !offer->is_valid &&
		    !terms_owner_is_trusted(offer->view, offer->definition))
			ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			        errmsg("a materialized view changed while the query was being planned"),
			        errhint("Run the query again."));
	}
}

/* The hook is set only meanwhile, since every function call of every statement would pay for it. */
const List *
trial_set_views(const List *uses)
{
	static bool is_hooked = false;
	const List *outer = views_on_trial;

	views_on_trial = uses;
	if (uses != NIL && !is_hooked)
	{
		next_object_access = object_access_hook;
		object_access_hook = on_object_access;
		is_hooked = true;
	}
	else if (uses == NIL && object_access_hook == on_object_access)
	{
		object_access_hook = next_object_access;
		is_hooked = false;
	}
	return outer;
}

/* Until a view is analyzed, PostgreSQL guesses its rows and takes it to have ten pages or more. */
static void
supply_size(const Offer *offer, RelOptInfo *rel)
{
	Relation view = table_open(offer->view, NoLock);
	ListCell *cell;

	rel->pages = RelationGetNumberOfBlocks(view);
	rel->tuples = (double) offer->certificate->view.rows;
	table_close(view, NoLock);
	foreach (cell, rel->indexlist)
	{
		IndexOptInfo *index = lfirst(cell);

		index->tuples = index->indpred == NIL ? rel->tuples : Min(index->tuples, rel->tuples);
	}
}

static void
on_relation_info(PlannerInfo *root, Oid relid, bool is_parent, RelOptInfo *rel)
{
	const ListCell *cell;

	foreach (cell, views_on_trial)
		if (((const ViewUse *) lfirst(cell))->offer->view == relid)
			supply_size(((const ViewUse *) lfirst(cell))->offer, rel);
	if (next_relation_info != NULL)
		next_relation_info(root, relid, is_parent, rel);
}

void
trial_init(void)
{
	next_relation_info = get_relation_info_hook;
	get_relation_info_hook = on_relation_info;
}
