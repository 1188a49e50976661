/* Vacuum moves the LSNs that vouch for a table's rows. One check finds the same rows again. */
#include "postgres.h"

#include <math.h>

#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "matview/freshness.h"
#include "matview/locks.h"
#include "matview/vacuum.h"
#include "stats/access.h"

static List *
tables_and_ancestors(const List *vacuumed)
{
	List *tables = NIL;
	const ListCell *cell;

	foreach (cell, vacuumed)
	{
		Oid relid = RangeVarGetRelid(lfirst_node(VacuumRelation, cell)->relation, NoLock, true);

		if (OidIsValid(relid) && stats_may_maintain(relid))
			tables =
			    list_concat(lappend_oid(tables, relid),
			                get_rel_relispartition(relid) ? get_partition_ancestors(relid) : NIL);
	}
	return tables;
}

void
vacuum_recheck_views(const List *vacuumed)
{
	List *tables = vacuumed != NIL ? tables_and_ancestors(vacuumed) : offers_tables();
	ListCell *cell;

	PushActiveSnapshot(GetTransactionSnapshot());
	foreach (cell, offers_over(tables))
	{
		Offer *offer = lfirst(cell);
		TableSet wanted = 0;

		for (int i = 0; offer->certificate != NULL && i < offer->definition->ntables; i++)
			if (list_member_oid(tables, offer->definition->tables[i].relid) &&
			    stats_may_maintain(offer->definition->tables[i].relid))
				wanted |= TABLE_BIT(i);
		if (wanted == 0)
			continue;

		ResourceOwner locks = lock_scope_begin();

		offer->memo.fresh_for = 0;
		freshness_check(offer, wanted, INFINITY, false);
		lock_scope_end(locks, false);
	}
	PopActiveSnapshot();
}
