/*
 * Decides whether a partitioned input is worth grouping partition by partition. If it is,
 * PostgreSQL's setting is on just while it plans that grouping, and its costs have the last word.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "utils/selfuncs.h"

#include "planner/bucket_aggregate.h"
#include "planner/bucket_join.h"
#include "search/grouped.h"
#include "settings.h"
#include "statement/planning.h"

/* Nanoseconds to plan and start the grouping of one partition. */
#define PARTITION_START 80e3

/* The saving is a guess from distinct counts, so it must be this many times the sure cost. */
#define GAIN_MARGIN 2.0

/* Bytes of a typical aggregate's state. */
#define STATE_WIDTH 16

/* Otherwise a group spans partitions, and each partition's hash table is as large as the whole. */
static bool
groups_by_partition_key(const RelOptInfo *input, List *keys)
{
	for (int position = 0; position < input->part_scheme->partnatts; position++)
	{
		bool is_grouped = false;
		ListCell *cell;

		foreach (cell, keys)
		{
			Expr *key = lfirst(cell);

			is_grouped |= list_member(input->partexprs[position],
			                          IsA(key, RelabelType) ? ((RelabelType *) key)->arg : key);
		}
		if (!is_grouped)
			return false;
	}
	return true;
}

static bool
saves_time(PlannerInfo *root, RelOptInfo *input, List *keys)
{
	CostModel model = {.hash_memory = (double) get_hash_memory_limit()};
	GroupTable whole = {.groups = estimate_num_groups(root, keys, input->rows, NULL, NULL),
	                    .nkeys = list_length(keys),
	                    .key_width = input->reltarget->width,
	                    .state_width = STATE_WIDTH * list_length(root->aggtransinfos)};
	GroupTable part = whole;

	part.groups /= effective_buckets(input);
	return input->rows *
	           (cost_of_finding_group(&model, whole) - cost_of_finding_group(&model, part)) >
	       GAIN_MARGIN * PARTITION_START * bms_num_members(input->live_parts);
}

void
consider_bucket_aggregation(PlannerInfo *root, RelOptInfo *input)
{
	Query *query = root->parse;

	if (query->groupClause == NIL || query->groupingSets != NIL || !IS_PARTITIONED_REL(input) ||
	    !cbo_bucket_aggregation || planning_user_has_set(BORROWED_enable_partitionwise_aggregate))
		return;

	List *keys = get_sortgrouplist_exprs(query->groupClause, query->targetList);

	/* A shard can do the grouping of its own partition, and send only the groups. */
	if (groups_by_partition_key(input, keys) &&
	    (cbo_force_rewrites || has_foreign_partition(input) || saves_time(root, input, keys)))
		enable_partitionwise_aggregate = true;
}

void
finish_bucket_aggregation(void)
{
	enable_partitionwise_aggregate =
	    current_planning()->user_settings.enable_partitionwise_aggregate;
}
