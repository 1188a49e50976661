/* Tells the user of tables that are planned without statistics. */
#include "postgres.h"

#include "optimizer/pathnode.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "estimate/table.h"
#include "estimate/table_rows.h"
#include "monitor/warnings.h"
#include "settings.h"
#include "statement/planning.h"
#include "statement/record.h"

static void
warn_of_table(Oid relid, const char *problem)
{
	Planning *planning = current_planning();

	if (list_member_oid(planning->warned_tables, relid))
		return;
	planning->warned_tables = lappend_oid(planning->warned_tables, relid);

	char *name = quote_qualified_identifier(get_namespace_name_or_temp(get_rel_namespace(relid)),
	                                        get_rel_name(relid));
	char *call = psprintf("SELECT cbo.analyze(%s)", quote_literal_cstr(name));

	record_warning(psprintf("table %s %s; run %s", name, problem, call));
	if (cbo_show_warnings)
		ereport(WARNING, errmsg("table \"%s\" %s", get_rel_name(relid), problem),
		        errhint("Run %s.", call));
}

void
warn_of_missing_statistics(PlannerInfo *root, RelOptInfo *rel)
{
	ListCell *cell;

	if ((!cbo_show_warnings && !record_is_active()) || cbo_estimator == ESTIMATOR_POSTGRES ||
	    IS_DUMMY_REL(rel))
		return;
	foreach (cell, table_leaves(root, rel))
	{
		RelOptInfo *leaf = lfirst(cell);
		double rows;

		if (!table_is_plain(root, leaf) || table_current_stats(root, leaf, &rows) != NULL)
			continue;
		warn_of_table(planner_rt_fetch(leaf->relid, root)->relid,
		              table_stats(root, leaf) == NULL
		                  ? "has no pg_cbo statistics"
		                  : "has changed too much since its pg_cbo statistics were gathered");
	}
}
