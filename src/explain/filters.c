/* What EXPLAIN says of runtime filters. */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"

#include "compat.h"
#include "explain/filters.h"
#include "explain/names.h"
#include "runtime/filter.h"
#include "trees/detail.h"
#include "runtime/top_n.h"

typedef struct TableSearch
{
	const ExplainState *es;
	List *names;
} TableSearch;

static char *
table_name(const ExplainState *es, const PlanState *scan)
{
	int index = parent_table(es, (int) ((const Scan *) scan->plan)->scanrelid);

	return text_aliases(es, bms_make_singleton(index));
}

/* Such as "sales (day, shop)", for each table that the join filters, or that it prunes. */
static List *
target_names(const ExplainState *es, const FilterReport *report, bool are_pruned)
{
	List *names = NIL;
	ListCell *cell;

	foreach (cell, report->targets)
	{
		const FilterTargetReport *target = lfirst(cell);
		List *columns = NIL;
		ListCell *column;

		if (!(are_pruned ? target->prunes : target->filters_rows))
			continue;
		foreach (column, target->columns)
			columns =
			    lappend(columns, pstrdup(lfirst(column) != NULL ? quote_identifier(lfirst(column))
			                                                    : "an expression"));
		names = append_new_string(
		    names, psprintf("%s (%s)", table_name(es, target->scan), join_strings(columns, ", ")));
	}
	return names;
}

static bool
collect_filtering_sorts(PlanState *node, void *context)
{
	if (top_n_rows_removed(node) > 0)
		*(List **) context = list_append_unique_ptr(*(List **) context, node);
	return planstate_tree_walker(node, collect_filtering_sorts, context);
}

static List *
filtering_sorts(const QueryDesc *query)
{
	List *sorts = NIL;

	collect_filtering_sorts(query->planstate, (void *) &sorts);
	return sorts;
}

/* ---- EXPLAIN (CBO) ---- */

static void
add_join_details(const ExplainState *es, TreeNode *join, const FilterReport *report)
{
	List *filtered = target_names(es, report, false);
	ListCell *cell;

	foreach (cell, filtered)
		detail_add_item(&join->details, "Runtime Filter", lfirst(cell), DETAIL_ALWAYS);
	if (filtered != NIL)
	{
		detail_add_number(&join->details, "Filter Tests", report->rows_tested, DETAIL_ANALYZE);
		detail_add_number(&join->details, "Filter Rejections", report->rows_removed,
		                  DETAIL_ANALYZE);
	}
	if (report->partitions == 0)
		return;
	foreach (cell, target_names(es, report, true))
		detail_add_item(&join->details, "Partition Pruning", lfirst(cell), DETAIL_ALWAYS);
	detail_add_number(&join->details, "Partitions", report->partitions, DETAIL_ALWAYS);
	detail_add_number(&join->details, "Partitions Pruned", report->partitions_pruned,
	                  DETAIL_ANALYZE);
}

static void
add_details(const ExplainState *es, TreeNode *node, const List *reports)
{
	double removed = runtime_filter_scan_removed(node->state);
	ListCell *cell;

	check_stack_depth();
	foreach (cell, reports)
		if (((const FilterReport *) lfirst(cell))->join == node->state)
			add_join_details(es, node, lfirst(cell));
	if (node->actual_loops > 0 && removed >= 0)
	{
		node->removed_rows = removed / node->actual_loops;
		detail_add_number(&node->details, "Rows Removed by Runtime Filter", node->removed_rows,
		                  DETAIL_ANALYZE);
	}
	else if (node->actual_loops > 0 && runtime_filter_has_reduced(node->state))
	{
		node->is_reduced = true;
		detail_add_string(&node->details, "Reduced By", "runtime filters", DETAIL_ANALYZE);
	}
	foreach (cell, list_concat_copy(node->inputs, node->subplans))
		add_details(es, lfirst(cell), reports);
}

/* The tree has no node for a sort, so its count goes to the highest node that it reached. */
static void
add_top_n_details(TreeNode *tree, const PlanState *sort)
{
	List *reached = top_n_reached_nodes(sort);
	bool is_highest = true;
	ListCell *cell;

	foreach (cell, tree_nodes(tree))
	{
		TreeNode *node = lfirst(cell);

		if (!list_member_ptr(reached, node->state))
			continue;
		if (is_highest)
			detail_add_number(&node->details, "Top-N Rejections", top_n_rows_removed(sort),
			                  DETAIL_ANALYZE);
		if (!node->is_reduced)
			detail_add_string(&node->details, "Reduced By", "a top-N filter", DETAIL_ANALYZE);
		node->is_reduced = true;
		is_highest = false;
	}
}

void
explain_add_filter_details(const ExplainState *es, const QueryDesc *query, TreeNode *tree)
{
	List *reports = runtime_filter_reports(query->estate);
	ListCell *cell;

	if (reports != NIL)
		add_details(es, tree, reports);
	foreach (cell, filtering_sorts(query))
		add_top_n_details(tree, lfirst(cell));
}

/* ---- Plain EXPLAIN ANALYZE ---- */

static bool
is_named_scan(const Plan *plan)
{
	return IsA(plan, SeqScan) || IsA(plan, IndexScan) || IsA(plan, IndexOnlyScan) ||
	       IsA(plan, BitmapHeapScan) || IsA(plan, SampleScan) || IsA(plan, SubqueryScan) ||
	       IsA(plan, CteScan) || IsA(plan, FunctionScan) || IsA(plan, ValuesScan) ||
	       (IsA(plan, ForeignScan) && ((const Scan *) plan)->scanrelid != 0);
}

static bool
collect_tables(PlanState *node, void *context)
{
	TableSearch *search = context;

	if (!is_named_scan(node->plan))
		return planstate_tree_walker(node, collect_tables, search);
	search->names = append_new_string(search->names, table_name(search->es, node));
	return false;
}

static void
start_entry(ExplainState *es, const char *kind)
{
	ExplainOpenGroup(kind, NULL, true, es);
	if (es->format != EXPLAIN_FORMAT_TEXT)
		return;
	appendStringInfoSpaces(es->str, 2 * es->indent++);
	appendStringInfo(es->str, "%s:\n", kind);
}

static void
end_entry(ExplainState *es, const char *kind)
{
	es->indent -= es->format == EXPLAIN_FORMAT_TEXT;
	ExplainCloseGroup(kind, NULL, true, es);
}

static void
print_report(ExplainState *es, const FilterReport *report)
{
	TableSearch build_side = {es, NIL};
	List *filtered = target_names(es, report, false);

	collect_tables(innerPlanState(report->join), &build_side);
	start_entry(es, "Runtime Filter");
	ExplainPropertyList("Keys From", build_side.names, es);
	if (filtered != NIL)
	{
		ExplainPropertyList("Applied To", filtered, es);
		ExplainPropertyFloat("Rows Tested", NULL, report->rows_tested, 0, es);
		ExplainPropertyFloat("Rows Removed", NULL, report->rows_removed, 0, es);
	}
	if (report->partitions > 0)
	{
		ExplainPropertyList("Partition Pruning", target_names(es, report, true), es);
		ExplainPropertyInteger("Partitions", NULL, report->partitions, es);
		ExplainPropertyFloat("Partitions Pruned", NULL, report->partitions_pruned,
		                     report->partitions_pruned == floor(report->partitions_pruned) ? 0 : 2,
		                     es);
	}
	end_entry(es, "Runtime Filter");
}

static void
print_top_n_filters(ExplainState *es, const QueryDesc *query)
{
	List *sorts = filtering_sorts(query);
	ListCell *cell;

	if (sorts == NIL)
		return;
	ExplainOpenGroup("Top-N Filters", "Top-N Filters", false, es);
	foreach (cell, sorts)
	{
		TableSearch lowest = {es, NIL};

		collect_tables(llast(top_n_reached_nodes(lfirst(cell))), &lowest);
		start_entry(es, "Top-N Filter");
		ExplainPropertyList("Applied To", lowest.names, es);
		ExplainPropertyFloat("Rows Removed", NULL, top_n_rows_removed(lfirst(cell)), 0, es);
		end_entry(es, "Top-N Filter");
	}
	ExplainCloseGroup("Top-N Filters", "Top-N Filters", false, es);
}

static void
print_join_filters(ExplainState *es, const QueryDesc *query)
{
	List *effective = NIL;
	ListCell *cell;

	foreach (cell, runtime_filter_reports(query->estate))
	{
		FilterReport *report = lfirst(cell);

		if (report->rows_removed > 0 || report->partitions_pruned > 0)
			effective = lappend(effective, report);
	}
	if (effective == NIL)
		return;
	ExplainOpenGroup("Runtime Filters", "Runtime Filters", false, es);
	foreach (cell, effective)
		print_report(es, lfirst(cell));
	ExplainCloseGroup("Runtime Filters", "Runtime Filters", false, es);
}

void
explain_print_filters(ExplainState *es, const QueryDesc *query)
{
	print_join_filters(es, query);
	print_top_n_filters(es, query);
}
