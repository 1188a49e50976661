/* Brings a table's statistics up to date. */
#include "postgres.h"

#include "utils/rel.h"

#include "stats/freshness.h"
#include "stats/gather.h"

bool
freshness_refresh(Relation table, bool create_missing)
{
	TableFreshness freshness = freshness_of_table(RelationGetRelid(table));
	Bitmapset *attnums = stats_eligible_columns(table);
	bool is_missing = freshness.table.state == FRESHNESS_MISSING;

	if (!RelationIsPopulated(table) ||
	    (!freshness.requested && freshness.table.state != FRESHNESS_STALE &&
	     !(create_missing && (is_missing || freshness.missing_columns != NULL))))
		return false;
	if (!create_missing && !is_missing)
		attnums = bms_del_members(attnums, freshness.missing_columns);
	stats_gather(table, attnums);
	return true;
}
