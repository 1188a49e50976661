/* Decides which plans get runtime filters, pruning and the memory of map joins. */
#include "postgres.h"

#include "nodes/makefuncs.h"

#include "runtime/scope.h"
#include "settings.h"

#define MARK_NAME "pg_cbo exempt"

/* The mark is a last entry of the range table, which nothing scans. Workers are sent its name. */
void
runtime_exempt_plan(PlannedStmt *plan)
{
	RangeTblEntry *mark = makeNode(RangeTblEntry);

	mark->rtekind = RTE_RESULT;
	mark->eref = makeAlias(MARK_NAME, NIL);
	plan->rtable = lappend(plan->rtable, mark);
}

bool
runtime_governs_plan(const PlannedStmt *plan)
{
	if (list_length(plan->rtable) < 2 || !cbo_enable)
		return false;

	const RangeTblEntry *last = llast(plan->rtable);

	return last->rtekind != RTE_RESULT || strcmp(last->eref->aliasname, MARK_NAME) != 0;
}
