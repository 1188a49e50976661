/* Lists the tables of a database. */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/pg_class.h"
#include "utils/lsyscache.h"

#include "stats/access.h"
#include "stats/store.h"
#include "stats/tables.h"

bool
stats_is_internal(Oid relid)
{
	return relid < FirstNormalObjectId ||
	       get_rel_namespace(relid) == get_rel_namespace(stats_store_oid());
}

static List *
maintainable_of_kinds(char kind, char other_kind)
{
	Relation catalog = table_open(RelationRelationId, AccessShareLock);
	TableScanDesc scan = table_beginscan_catalog(catalog, 0, NULL);
	List *relids = NIL;
	HeapTuple tuple;

	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Form_pg_class class = (Form_pg_class) GETSTRUCT(tuple);

		if ((class->relkind == kind || class->relkind == other_kind) &&
		    !stats_is_internal(class->oid) && stats_may_maintain(class->oid))
			relids = lappend_oid(relids, class->oid);
	}
	table_endscan(scan);
	table_close(catalog, AccessShareLock);
	list_sort(relids, list_oid_cmp);
	return relids;
}

List *
stats_maintainable_tables(void)
{
	return maintainable_of_kinds(RELKIND_RELATION, RELKIND_MATVIEW);
}

List *
stats_maintainable_partitioned_tables(void)
{
	return maintainable_of_kinds(RELKIND_PARTITIONED_TABLE, RELKIND_PARTITIONED_TABLE);
}

List *
stats_maintainable_shards(void)
{
	List *relids = maintainable_of_kinds(RELKIND_FOREIGN_TABLE, RELKIND_FOREIGN_TABLE);
	ListCell *cell;

	foreach (cell, relids)
		if (!get_rel_relispartition(lfirst_oid(cell)))
			relids = foreach_delete_current(relids, cell);
	return relids;
}
