/*
 * See top_n_pages.h. The bound drops only rows whose first key comes after the Nth best, which the
 * test on the scan's output would drop too.
 */
#include "postgres.h"

#include "access/transam.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "runtime/top_n_pages.h"
#include "settings.h"
#include "trees/plan_nodes.h"

/* About 5,000 rows. A cheaper input is read before the setup is repaid. */
#define MIN_INPUT_COST 75.0

/* A user's operator class may take one of these functions for the opposite direction. */
static bool
orders_signed_integers(Oid ordering)
{
	if (ordering >= FirstNormalObjectId)
		return false;
	switch (get_opcode(ordering))
	{
		case F_INT2LT:
		case F_INT2GT:
		case F_INT4LT:
		case F_INT4GT:
		case F_INT8LT:
		case F_INT8GT:
		case F_DATE_LT:
		case F_DATE_GT:
		case F_TIMESTAMP_LT:
		case F_TIMESTAMP_GT:
		case F_TIMESTAMPTZ_LT:
		case F_TIMESTAMPTZ_GT:
			return true;
		default:
			return false;
	}
}

PageBound *
page_bound_create(const PlanState *sort)
{
	if (!IsA(sort, SortState) ||
	    (outerPlan(sort->plan)->total_cost < MIN_INPUT_COST && !cbo_force_rewrites) ||
	    !orders_signed_integers(((const Sort *) sort->plan)->sortOperators[0]))
		return NULL;

	List *places = top_n_trace_keys(sort);
	const KeyedNode *lowest = places != NIL ? llast(places) : NULL;

	/* The bound comes before the scan's conditions, among which are those that hide rows. */
	if (lowest == NULL || !IsA(lowest->node, SeqScanState) ||
	    !scan_reads_heap_pages((ScanState *) lowest->node) ||
	    plan_hides_rows(sort->state->es_plannedstmt))
		return NULL;

	const List *outputs = lowest->node->plan->targetlist;
	Expr *key = list_nth_node(TargetEntry, outputs, lowest->columns[0] - 1)->expr;

	if (!IsA(key, Var) || ((Var *) key)->varattno <= 0)
		return NULL;
	return filtered_scan_add_bound((ScanState *) lowest->node, key);
}

int64
page_bound_update(PageBound *bound, const Leaders *leaders)
{
	int64 removed = bound->removed;

	bound->removed = 0;
	bound->is_set = leaders->last != NULL && !leaders->last[0].isnull;
	if (!bound->is_set)
		return removed;

	int64 last = key_value(&bound->reader, leaders->last[0].value);

	bound->least = leaders->orders[0].ssup_reverse ? last : PG_INT64_MIN;
	bound->greatest = leaders->orders[0].ssup_reverse ? PG_INT64_MAX : last;
	return removed;
}
