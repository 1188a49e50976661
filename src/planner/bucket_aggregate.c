/*
 * Decides whether a partitioned input is worth grouping partition by partition. If it is,
 * PostgreSQL's setting is on just while it plans that grouping, and its costs have the last word.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"
#include "utils/typcache.h"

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

static Node *
without_relabeling(Node *key)
{
	return IsA(key, RelabelType) ? (Node *) ((RelabelType *) key)->arg : key;
}

static Oid
own_equality(const Node *value)
{
	return lookup_type_cache(exprType(value), TYPECACHE_EQ_OPR)->eq_opr;
}

static bool
agree_on_equality(Oid collation, Oid other)
{
	return collation == other ||
	       (OidIsValid(collation) && OidIsValid(other) &&
	        get_collation_isdeterministic(collation) && get_collation_isdeterministic(other));
}

/*
 * PostgreSQL takes a group to lie in one partition if the keys are the same expression, even where
 * a cast (text to citext) or an operator class gives them different equalities. So both the
 * grouping and each level of partitions must use the expression's own.
 */
static bool
groups_by_own_equality(const Query *query)
{
	ListCell *cell;

	foreach (cell, query->groupClause)
	{
		SortGroupClause *clause = lfirst(cell);
		Node *key = get_sortgroupclause_expr(clause, query->targetList);
		Node *value = without_relabeling(key);

		if (clause->eqop != own_equality(value) ||
		    !agree_on_equality(exprCollation(key), exprCollation(value)))
			return false;
	}
	return true;
}

static bool
splits_by_own_equality(const RelOptInfo *input)
{
	check_stack_depth();
	if (input == NULL || input->part_scheme == NULL || input->part_rels == NULL)
		return true;
	for (int position = 0; position < input->part_scheme->partnatts; position++)
	{
		ListCell *cell;

		foreach (cell, input->partexprs[position])
			if (!op_in_opfamily(own_equality(lfirst(cell)),
			                    input->part_scheme->partopfamily[position]) ||
			    !agree_on_equality(exprCollation(lfirst(cell)),
			                       input->part_scheme->partcollation[position]))
				return false;
	}
	for (int i = 0; i < input->nparts; i++)
		if (!splits_by_own_equality(input->part_rels[i]))
			return false;
	return true;
}

/* A shard would find the least text by the collation of its own column. */
static bool
has_collated_aggregate(Node *node, void *unused)
{
	if (node == NULL)
		return false;
	if (IsA(node, Aggref))
		return OidIsValid(((Aggref *) node)->aggcollid);
	return expression_tree_walker(node, has_collated_aggregate, NULL);
}

/* Otherwise a group spans partitions, and each partition's hash table is as large as the whole. */
static bool
groups_by_partition_key(const RelOptInfo *input, List *keys)
{
	for (int position = 0; position < input->part_scheme->partnatts; position++)
	{
		bool is_grouped = false;
		ListCell *cell;

		foreach (cell, keys)
			is_grouped |= list_member(input->partexprs[position], without_relabeling(lfirst(cell)));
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

	if (!groups_by_partition_key(input, keys) || !groups_by_own_equality(query) ||
	    !splits_by_own_equality(input))
		return;

	/* A shard can do the grouping of its own partition, and send only the groups. */
	if (has_foreign_partition(input)
	        ? !has_collated_aggregate((Node *) list_make2(query->targetList, query->havingQual),
	                                  NULL)
	        : cbo_force_rewrites || saves_time(root, input, keys))
		enable_partitionwise_aggregate = true;
}

void
finish_bucket_aggregation(void)
{
	enable_partitionwise_aggregate =
	    current_planning()->user_settings.enable_partitionwise_aggregate;
}
