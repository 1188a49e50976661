/* Names each join in Hive's terms, and sets its hash table against the threshold of map joins. */
#include "postgres.h"

#include <math.h>

#include "executor/nodeHash.h"
#include "miscadmin.h"

#include "explain/join_strategy.h"
#include "hints/plans.h"
#include "runtime/build_size.h"
#include "runtime/join_memory.h"
#include "runtime/map_join.h"
#include "trees/detail.h"

char *
explain_bytes(double bytes)
{
	static const char *const units[] = {"kB", "MB", "GB", "TB"};
	double size = bytes / 1024;
	size_t unit = 0;

	for (; size >= 1024 && unit + 1 < lengthof(units); unit++)
		size /= 1024;
	return psprintf("%.*f%s", size < 10 && unit > 0 ? 1 : 0, size, units[unit]);
}

/* The largest table that any process built. */
static HashInstrumentation
largest_table(const HashState *hash)
{
	HashInstrumentation largest = {0};

	if (hash->hinstrument != NULL)
		largest = *hash->hinstrument;
	for (int i = 0; hash->shared_info != NULL && i < hash->shared_info->num_workers; i++)
	{
		largest.nbatch = Max(largest.nbatch, hash->shared_info->hinstrument[i].nbatch);
		largest.space_peak = Max(largest.space_peak, hash->shared_info->hinstrument[i].space_peak);
	}
	return largest;
}

static void
describe_actual_table(TreeNode *node, int copies)
{
	HashInstrumentation table = largest_table((const HashState *) innerPlanState(node->state));
	int needs = DETAIL_ANALYZE | DETAIL_COSTS;

	if (table.nbatch == 0)
		return;
	node->batches = table.nbatch;
	detail_add_string(&node->details, "Actual Build",
	                  psprintf("%s, %d batch%s", explain_bytes((double) table.space_peak * copies),
	                           table.nbatch, table.nbatch > 1 ? "es" : ""),
	                  needs | DETAIL_TEXT);
	detail_add_number(&node->details, "Actual Build Bytes", (double) table.space_peak * copies,
	                  needs | DETAIL_STRUCTURED);
	detail_add_number(&node->details, "Batches", table.nbatch, needs | DETAIL_STRUCTURED);
}

static void
describe_hash_join(TreeNode *node, bool is_bucket)
{
	const HashJoinState *join = (const HashJoinState *) node->state;
	int copies = hash_table_copies(join);
	double bytes = ceil(hash_table_bytes(join, hash_table_rows(join))) * copies;
	double threshold = hash_join_is_hinted(join->js.ps.plan) ? hash_table_memory(join) * copies
	                                                         : map_join_threshold(copies);
	bool is_map_join = bytes <= threshold && !join->js.ps.plan->parallel_aware;
	const char *strategy = is_map_join ? "map join" : "shuffle join";
	int needs = DETAIL_COSTS | DETAIL_STRUCTURED;

	if (is_bucket)
		strategy = psprintf("bucket %s", strategy);
	detail_add_string(&node->details, "Strategy",
	                  psprintf("%s, %s%s, %s the threshold of %s", strategy, explain_bytes(bytes),
	                           copies > 1 ? psprintf(" in %d copies", copies)
	                           : join->js.ps.plan->parallel_aware ? " shared"
	                                                              : "",
	                           bytes <= threshold ? "under" : "over", explain_bytes(threshold)),
	                  DETAIL_COSTS | DETAIL_TEXT);
	detail_add_string(&node->details, "Strategy", strategy, needs);
	detail_add_number(&node->details, "Build Bytes", bytes, needs);
	detail_add_number(&node->details, "Build Copies", copies, needs);
	detail_add_number(&node->details, "Threshold Bytes", threshold, needs);
	describe_actual_table(node, copies);
}

static void
describe_node(TreeNode *node, bool is_bucket)
{
	const Plan *plan = node->state->plan;
	ListCell *cell;

	check_stack_depth();
	if (IsA(plan, HashJoin))
		describe_hash_join(node, is_bucket);
	else if (IsA(plan, MergeJoin))
		detail_add_string(&node->details, "Strategy",
		                  is_bucket ? "sort-merge bucket join" : "shuffle join", DETAIL_COSTS);
	else if (IsA(plan, Append))
		is_bucket = bms_membership(((const Append *) plan)->apprelids) == BMS_MULTIPLE;
	else if (IsA(plan, MergeAppend))
		is_bucket = bms_membership(((const MergeAppend *) plan)->apprelids) == BMS_MULTIPLE;
	foreach (cell, node->inputs)
		describe_node(lfirst(cell), is_bucket);
	foreach (cell, node->subplans)
		describe_node(lfirst(cell), false);
}

void
explain_join_strategies(TreeNode *tree)
{
	describe_node(tree, false);
}
