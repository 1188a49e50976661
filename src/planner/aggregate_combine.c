/*
 * Finishes aggregates whose states an early grouping has computed.
 *
 * The planner takes the join for a plain one, and builds aggregations over columns that the join no
 * longer has. All of those paths are replaced.
 */
#include "postgres.h"

#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/prep.h"
#include "optimizer/tlist.h"
#include "utils/selfuncs.h"

#include "compat.h"
#include "planner/aggregate_combine.h"
#include "statement/planning.h"

typedef struct StateJoin
{
	const RelOptInfo *rel;
	Path *path;
	List *states;
} StateJoin;

void
combine_states_of(PlannerInfo *root, const GroupedJoin *join)
{
	StateJoin *pending = palloc(sizeof(StateJoin));

	generate_useful_gather_paths(root, join->rel, false);
	join->rel->partial_pathlist = NIL;
	set_cheapest(join->rel);
	*pending = (StateJoin){join->rel, join->rel->cheapest_total_path, join->carried.columns};
	current_planning()->state_joins = lappend(current_planning()->state_joins, pending);
}

/* The grouping expressions, the other columns that outlive the aggregates, and the states. */
static Path *
project_states(PlannerInfo *root, RelOptInfo *input, const StateJoin *join)
{
	PathTarget *target = create_empty_pathtarget();
	ListCell *cell;

	foreach (cell, input->reltarget->exprs)
	{
		Index reference =
		    get_pathtarget_sortgroupref(input->reltarget, foreach_current_index(cell));

		if (reference != 0 || list_member(join->path->pathtarget->exprs, lfirst(cell)))
			add_column_to_pathtarget(target, lfirst(cell), reference);
	}
	add_new_columns_to_pathtarget(target, join->states);
	return (Path *) create_projection_path(root, input, join->path,
	                                       set_pathtarget_cost_width(root, target));
}

static void
replace_paths(PlannerInfo *root, RelOptInfo *grouped, Path *states, const GroupPathExtraData *extra)
{
	List *keys = compat_group_clause(root);
	List *having = (List *) extra->havingQual;
	AggClauseCosts costs = {0};
	double groups = estimate_num_groups(root, get_sortgrouplist_exprs(keys, extra->targetList),
	                                    states->rows, NULL, NULL);

	get_agg_clause_costs(root, AGGSPLIT_FINAL_DESERIAL, &costs);
	grouped->pathlist = NIL;
	grouped->partial_pathlist = NIL;
	if ((extra->flags & GROUPING_CAN_USE_HASH) != 0 && keys != NIL)
		add_path(grouped,
		         (Path *) create_agg_path(root, grouped, states, grouped->reltarget, AGG_HASHED,
		                                  AGGSPLIT_FINAL_DESERIAL, keys, having, &costs, groups));
	if ((extra->flags & GROUPING_CAN_USE_SORT) == 0)
		return;
	if (!pathkeys_contained_in(root->group_pathkeys, states->pathkeys))
		states = (Path *) create_sort_path(root, grouped, states, root->group_pathkeys, -1);
	add_path(grouped,
	         (Path *) create_agg_path(root, grouped, states, grouped->reltarget,
	                                  root->parse->groupClause != NIL ? AGG_SORTED : AGG_PLAIN,
	                                  AGGSPLIT_FINAL_DESERIAL, keys, having, &costs, groups));
}

void
add_combining_paths(PlannerInfo *root, RelOptInfo *input, RelOptInfo *grouped,
                    const GroupPathExtraData *extra)
{
	ListCell *cell;

	foreach (cell, current_planning()->state_joins)
		if (((StateJoin *) lfirst(cell))->rel == input)
			replace_paths(root, grouped, project_states(root, input, lfirst(cell)), extra);
}
