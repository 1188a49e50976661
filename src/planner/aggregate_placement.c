/* Aggregate placement: groups rows below the joins where that is cheaper. */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "lib/stringinfo.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "utils/selfuncs.h"

#include "planner/aggregate_columns.h"
#include "planner/aggregate_combine.h"
#include "planner/aggregate_placement.h"
#include "settings.h"
#include "statement/effort.h"
#include "statement/planning.h"
#include "statement/record.h"

/* Counts of groups are less certain than counts of rows, so a grouped tree must win clearly. */
#define REQUIRED_COST_RATIO 0.8

/* Workers share all the work of a plain tree, but only part of a grouped one's. */
#define REQUIRED_PARALLEL_COST_RATIO 0.5

/* Nanoseconds, for each relation. A quicker query has less to gain than looking would cost. */
#define LEAST_TIME_PER_REL 60e3

/* Nanoseconds for one row. */
#define TALLY_ROW 10.0
#define NUMERIC_TALLY_ROW 40.0
#define COUNT_PRODUCT 15.0
#define NUMERIC_PRODUCT 110.0
#define COMBINE_ROW 120.0        /* deserialize a state and combine it */
#define DISTINCT_TALLY_ROW 150.0 /* sort it */

/* Grouping sets mostly have fewer keys than the whole list, or share a sort. */
#define FURTHER_GROUPING_SET 0.5

/* Bytes. */
#define PLAIN_STATE 8.0
#define NUMERIC_STATE 64.0

struct Placement
{
	const AggregateQuery *query;
	const GroupedTree *tree;
};

/* What the query's own aggregation pays to find the groups of one row. */
static double
final_lookup_cost(PlannerInfo *root, const GroupedRequest *request)
{
	PathTarget keys = {
	    .exprs = get_sortgrouplist_exprs(query_grouping_keys(root->parse), root->processed_tlist)};

	if (keys.exprs == NIL)
		return 0;

	GroupTable table = {estimate_num_groups(root, keys.exprs, request->plain->rows, NULL, NULL),
	                    list_length(keys.exprs), set_pathtarget_cost_width(root, &keys)->width,
	                    request->costs.state_width};
	double cost = cost_of_finding_group(request->joins->model, table);

	return cost * (1 + FURTHER_GROUPING_SET * Max(list_length(root->parse->groupingSets) - 1, 0));
}

static AggregateCosts
aggregate_costs(const AggregateQuery *query)
{
	AggregateCosts costs = {0};

	for (int i = 0; i < query->ntallies; i++)
	{
		const Tally *tally = &query->tallies[i];
		bool is_numeric =
		    tally->kind == TALLY_PARTIAL ||
		    (tally->kind == TALLY_SUM && exprType((Node *) tally->argument) == NUMERICOID);

		if (tally->kind == TALLY_DISTINCT)
		{
			costs.final_row += DISTINCT_TALLY_ROW;
			continue;
		}
		costs.row += is_numeric ? NUMERIC_TALLY_ROW : TALLY_ROW;
		costs.state_width += is_numeric ? NUMERIC_STATE : PLAIN_STATE;
		if (tally->kind == TALLY_PARTIAL)
			costs.weighted_row += COMBINE_ROW;
		else if (tally_counts_repeats(tally))
			costs.weighted_row += tally->kind == TALLY_SUM ? NUMERIC_PRODUCT : COUNT_PRODUCT;
	}
	return costs;
}

static RelSet
rels_of_single_grouping(const AggregateQuery *query)
{
	RelSet rels = RELSET_EMPTY;

	for (int i = 0; i < query->ntallies && query->uses_combine_functions; i++)
		rels = relset_union(rels, query->tallies[i].rels);
	return rels;
}

static double
required_cost_ratio(const JoinProblem *problem)
{
	for (int rel = 0; rel < problem->graph.nrels; rel++)
		if (problem->rels[rel].info->partial_pathlist != NIL)
			return REQUIRED_PARALLEL_COST_RATIO;
	return REQUIRED_COST_RATIO;
}

Placement *
choose_aggregate_placement(const JoinProblem *problem, const SearchRequest *request,
                           const JoinTree *plain, double *time)
{
	if (!cbo_aggregate_pushdown ||
	    (!cbo_force_rewrites && *time < LEAST_TIME_PER_REL * problem->graph.nrels) ||
	    !query_may_group_early(problem))
		return NULL;

	AggregateQuery *query = aggregate_query_analyze(problem);
	CostModel model = *request->model;
	SearchRequest joins = *request;
	GroupedRequest grouped = {
	    .joins = &joins, .plain = plain, .effort = EFFORT_SHARE, .is_forced = cbo_force_rewrites};

	if (query == NULL || !describe_group_columns(query, &grouped))
		return NULL;
	model.extended = true;
	joins.model = &model;
	grouped.costs = aggregate_costs(query);
	grouped.costs.final_row += final_lookup_cost(problem->root, &grouped);
	grouped.must_cover = rels_of_single_grouping(query);

	/* Under a LIMIT the plain plan may read only a share of its rows. */
	double full_time = request->model->extended ? fmod(plain->cost, AVOIDED_METHOD) : *time;
	double penalty = request->model->extended ? plain->cost - full_time : 0;
	double aggregation = plain->rows * (grouped.costs.row + grouped.costs.final_row) *
	                     Min(*time / Max(full_time, 1), 1);

	grouped.bound = cbo_force_rewrites
	                    ? INFINITY
	                    : penalty + (*time + aggregation) * required_cost_ratio(problem);

	GroupedResult result = search_groupings(&grouped);

	current_planning()->steps_spent += result.steps;
	if (result.tree == NULL)
		return NULL;

	Placement *placement = palloc(sizeof(Placement));

	*placement = (Placement){query, result.tree};
	*time = Min(*time, fmod(result.cost, AVOIDED_METHOD));
	return placement;
}

static void
record_groupings(PlannerInfo *root, const GroupedJoin *join)
{
	StringInfoData detail;
	ListCell *cell;

	initStringInfo(&detail);
	appendStringInfoString(&detail, "groups ");
	foreach (cell, join->groupings)
	{
		const char *separator = foreach_current_index(cell) > 0 ? ", (" : "(";

		for (int relid = -1; (relid = bms_next_member(lfirst(cell), relid)) >= 0;)
			if (root->simple_rel_array[relid] != NULL)
			{
				appendStringInfo(&detail, "%s%s", separator,
				                 root->simple_rte_array[relid]->eref->aliasname);
				separator = " ";
			}
		appendStringInfoChar(&detail, ')');
	}
	record_rewrite("aggregate pushdown", detail.data);
}

RelOptInfo *
apply_aggregate_placement(const Placement *placement, JoinEstimator *estimator)
{
	const AggregateQuery *query = placement->query;
	PlannerInfo *root = query->problem->root;
	GroupedJoin join;

	if (!build_grouped_join(query, estimator, placement->tree, &join))
		return NULL;
	if (query->uses_combine_functions)
		combine_states_of(root, &join);
	else
		aggregate_query_replace_calls(query, final_aggregates(query, &join.carried));
	if (record_is_active())
		record_groupings(root, &join);
	return join.rel;
}
