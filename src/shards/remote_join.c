/*
 * Has postgres_fdw price a join that it could push down as the shard would run it.
 *
 * Unless it asks the shard, the wrapper charges the conditions for every pair of rows. So the truer
 * the tables' sizes, the surer it is to fetch both. While it prices a join on an equality, the
 * conditions are made to cost what they would in a hash join: once or twice for each row.
 */
#include "postgres.h"

#include "foreign/fdwapi.h"
#include "optimizer/cost.h"

#include "settings.h"
#include "shards/remote.h"
#include "shards/remote_join.h"

/* To hash a row, and to compare it. */
#define TESTS_PER_ROW 2.0

static GetForeignJoinPaths_function wrapper_join_paths;

static bool
has_equality(const List *conditions)
{
	const ListCell *cell;

	foreach (cell, conditions)
		if (lfirst_node(RestrictInfo, cell)->can_join &&
		    OidIsValid(lfirst_node(RestrictInfo, cell)->hashjoinoperator))
			return true;
	return false;
}

static void
scale_costs(PlannerInfo *root, List *conditions, double factor)
{
	QualCost ignored;
	ListCell *cell;

	/* Fills in each condition's cached cost. */
	cost_qual_eval(&ignored, conditions, root);
	foreach (cell, conditions)
		lfirst_node(RestrictInfo, cell)->eval_cost.per_tuple *= factor;
}

static void
add_join_paths(PlannerInfo *root, RelOptInfo *join, RelOptInfo *outer, RelOptInfo *inner,
               JoinType type, JoinPathExtraData *extra)
{
	double pairs = Max(outer->rows * inner->rows, 1);
	double factor = Min(TESTS_PER_ROW * Max(outer->rows + inner->rows, 1) / pairs, 1);
	List *conditions = NIL;

	/* The wrapper counts the inputs' filters among an inner join's conditions. */
	if (has_equality(extra->restrictlist))
		conditions = list_concat(list_concat_copy(extra->restrictlist, outer->baserestrictinfo),
		                         inner->baserestrictinfo);
	scale_costs(root, conditions, factor);
	wrapper_join_paths(root, join, outer, inner, type, extra);
	scale_costs(root, conditions, 1 / factor);
}

/* The relation has its own copy of the wrapper's routines, which its joins inherit. */
void
price_remote_joins(RelOptInfo *rel)
{
	GetForeignJoinPaths_function own = rel->fdwroutine->GetForeignJoinPaths;

	if (!cbo_costmodel_extended || own == NULL || !server_is_postgres(rel->serverid) ||
	    (wrapper_join_paths != NULL && wrapper_join_paths != own))
		return;
	wrapper_join_paths = own;
	rel->fdwroutine->GetForeignJoinPaths = add_join_paths;
}
