/* What is known about the values of a join key. */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_statistic.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/selfuncs.h"

#include "estimate/key_filters.h"
#include "estimate/key_stats.h"
#include "estimate/table.h"
#include "settings.h"

/* Statistics speak for a column while its table is within this factor of the size they saw. */
#define KEY_STATS_GROWTH_LIMIT 2.0

static double domain_size(PlannerInfo *root, Node *expr, int depth);

PlannerInfo *
cte_root(PlannerInfo *root, RangeTblEntry *rte)
{
	ListCell *cell;

	for (Index up = rte->ctelevelsup; up > 0 && root != NULL; up--)
		root = root->parent_root;
	if (root == NULL || rte->self_reference)
		return NULL;
	foreach (cell, root->parse->cteList)
	{
		int position = foreach_current_index(cell);

		if (strcmp(lfirst_node(CommonTableExpr, cell)->ctename, rte->ctename) == 0 &&
		    position < list_length(root->cte_plan_ids) &&
		    list_nth_int(root->cte_plan_ids, position) > 0)
			return list_nth(root->glob->subroots, list_nth_int(root->cte_plan_ids, position) - 1);
	}
	return NULL;
}

RelOptInfo *
rel_of_column(PlannerInfo *root, Node *expr, Var **column)
{
	while (IsA(expr, RelabelType))
		expr = (Node *) ((RelabelType *) expr)->arg;

	Var *var = (Var *) expr;

	if (!IsA(var, Var) || var->varattno <= 0 || var->varlevelsup > 0 || var->varno <= 0 ||
	    var->varno >= root->simple_rel_array_size)
		return NULL;
	*column = var;
	return root->simple_rel_array[var->varno];
}

static double
output_domain_size(PlannerInfo *subroot, AttrNumber attnum, int depth)
{
	if (subroot == NULL || subroot->simple_rel_array == NULL)
		return 0;

	TargetEntry *output = get_tle_by_resno(subroot->parse->targetList, attnum);

	return output != NULL ? domain_size(subroot, (Node *) output->expr, depth + 1) : 0;
}

/*
 * How many values the expression is drawn from, or 0. Grouping, DISTINCT and set operations hide a
 * column's statistics from PostgreSQL, but they do not change where its values come from.
 */
static double
domain_size(PlannerInfo *root, Node *expr, int depth)
{
	Var *var;
	RelOptInfo *rel = depth <= MAX_TRACE_DEPTH ? rel_of_column(root, expr, &var) : NULL;

	if (rel == NULL)
		return 0;

	RangeTblEntry *rte = planner_rt_fetch(rel->relid, root);

	if (rte->rtekind == RTE_SUBQUERY && rte->inh)
	{
		double largest = 0;
		ListCell *cell;

		foreach (cell, table_children(root, rel))
		{
			AppendRelInfo *link = root->append_rel_array[((RelOptInfo *) lfirst(cell))->relid];
			double size =
			    domain_size(root, list_nth(link->translated_vars, var->varattno - 1), depth + 1);

			largest = Max(largest, size);
		}
		return largest;
	}
	if (rte->rtekind == RTE_SUBQUERY)
		return rte->security_barrier ? 0 : output_domain_size(rel->subroot, var->varattno, depth);
	if (rte->rtekind == RTE_CTE)
		return output_domain_size(cte_root(root, rte), var->varattno, depth);
	if (rte->rtekind != RTE_RELATION)
		return 0;

	VariableStatData column;
	bool is_guess;

	examine_variable(root, (Node *) var, 0, &column);

	double ndv = get_variable_numdistinct(&column, &is_guess);

	ReleaseVariableStats(column);
	return is_guess ? 0 : ndv;
}

static bool
describe_from_own_stats(PlannerInfo *root, const ProblemRel *rel, JoinKey *key)
{
	if (key->attnum == 0 || cbo_estimator == ESTIMATOR_POSTGRES || !IS_SIMPLE_REL(rel->info))
		return false;

	const ColumnStats *stats = table_column_stats(root, rel->info, key->attnum);

	if (stats == NULL || stats->ndv < 0 || stats->rows <= 0)
		return false;

	double growth = cbo_estimator == ESTIMATOR_HIVE ? 1 : rel->scan->table_rows / stats->rows;
	double values = Max(stats->rows - stats->nulls, 1);

	if (growth > KEY_STATS_GROWTH_LIMIT || growth < 1 / KEY_STATS_GROWTH_LIMIT)
		return false;
	key->has_stats = true;
	key->ndv = Max(stats->ndv * (stats->ndv > GROWING_NDV_SHARE * values ? growth : 1), 1);
	key->null_share = stats->nulls / stats->rows;
	key->skew = Max(stats->self_join_rows * stats->ndv / (values * values), 1);
	key->max_frequency = stats->max_frequency;
	return true;
}

/* PostgreSQL's guess stands for these: too high an estimate would count for ten iterations. */
static bool
is_work_table(PlannerInfo *root, const RelOptInfo *rel)
{
	return IS_SIMPLE_REL(rel) && rel->rtekind == RTE_CTE &&
	       planner_rt_fetch(rel->relid, root)->self_reference;
}

static void
describe_from_postgres(PlannerInfo *root, const ProblemRel *rel, JoinKey *key)
{
	VariableStatData column;
	bool is_guess;

	examine_variable(root, (Node *) key->expr, 0, &column);
	key->ndv = get_variable_numdistinct(&column, &is_guess);
	if (HeapTupleIsValid(column.statsTuple))
		key->null_share = ((Form_pg_statistic) GETSTRUCT(column.statsTuple))->stanullfrac;
	else if (is_guess && !is_work_table(root, rel->info))
		key->ndv = 0;
	ReleaseVariableStats(column);

	/* A computed relation's rows are a choice from its table's values, as if by a filter. */
	if (rel->info->rtekind != RTE_RELATION)
	{
		double domain = domain_size(root, (Node *) key->expr, 0);

		key->ndv = Max(key->ndv, domain);
	}
	else if (key->ndv == 0 && !IsA(key->expr, Var))
	{
		/* A function of one column has at most its distinct values, and usually that many. */
		List *vars = pull_var_clause((Node *) key->expr, PVC_RECURSE_PLACEHOLDERS);

		if (list_length(vars) == 1)
			key->ndv = domain_size(root, linitial(vars), 0);
	}
}

static int
compare_ndv(const void *a, const void *b)
{
	const JoinKey *first = *(JoinKey *const *) a;
	const JoinKey *second = *(JoinKey *const *) b;

	/* Unknown counts go last. */
	if ((first->ndv == 0) != (second->ndv == 0))
		return first->ndv == 0 ? 1 : -1;
	if (first->ndv != second->ndv)
		return first->ndv < second->ndv ? -1 : 1;
	return first->rel - second->rel;
}

static void
sort_classes(JoinProblem *problem)
{
	ListCell *cell;

	foreach (cell, problem->classes)
	{
		KeyClass *equals = lfirst(cell);

		qsort(equals->keys, equals->nkeys, sizeof(JoinKey *), compare_ndv);
	}
}

void
keys_describe(JoinProblem *problem)
{
	for (int i = 0; i < problem->graph.nrels; i++)
	{
		const ProblemRel *rel = &problem->rels[i];

		CHECK_FOR_INTERRUPTS();
		for (int slot = 0; slot < rel->nkeys; slot++)
		{
			rel->keys[slot]->skew = 1;
			rel->keys[slot]->filter_share =
			    column_filter_share(problem->root, (Node *) rel->keys[slot]->expr);
			if (!describe_from_own_stats(problem->root, rel, rel->keys[slot]))
				describe_from_postgres(problem->root, rel, rel->keys[slot]);
		}
	}
	sort_classes(problem);
}

/* Haas and Stokes's estimator, which ANALYZE uses too. */
static double
extrapolate_distinct(double distinct, double singles, double sampled, double rows)
{
	if (sampled <= 0 || sampled >= rows)
		return distinct;
	return Min(sampled * distinct / (sampled - singles + singles * sampled / rows), rows);
}

static void
describe_from_sample(const ProblemRel *rel, const SampleColumn *column, JoinKey *key)
{
	uint16 *counts = palloc0(sizeof(uint16) * column->ncodes);
	double distinct = 0;
	double singles = 0;

	for (int row = 0; row < column->nrows; row++)
		counts[column->codes[row]]++;
	for (int code = SAMPLE_FIRST_CODE; code < column->ncodes; code++)
	{
		distinct += counts[code] > 0;
		singles += counts[code] == 1;
	}
	if (distinct == 0)
		return;
	key->null_share = (double) counts[SAMPLE_CODE_NULL] / column->nrows;
	key->ndv = extrapolate_distinct(distinct, singles, column->nrows - counts[SAMPLE_CODE_NULL],
	                                rel->scan->table_rows * (1 - key->null_share));
}

/* ANALYZE reads far more rows than planning can. */
static bool
postgres_stats_are_current(PlannerInfo *root, const ProblemRel *rel, const JoinKey *key)
{
	VariableStatData column;

	examine_variable(root, (Node *) key->expr, 0, &column);

	bool has_stats = HeapTupleIsValid(column.statsTuple) || column.isunique;

	ReleaseVariableStats(column);
	return has_stats && key->ndv * KEY_STATS_GROWTH_LIMIT >=
	                        rel->scan->sample->columns[key->attnum]->ncodes - SAMPLE_FIRST_CODE;
}

void
keys_learn_from_samples(JoinProblem *problem)
{
	for (int i = 0; i < problem->graph.nrels; i++)
	{
		const ProblemRel *rel = &problem->rels[i];
		const RelSample *sample = rel->scan->sample;

		if (sample == NULL || sample->is_prefiltered)
			continue;
		for (int slot = 0; slot < rel->nkeys; slot++)
		{
			JoinKey *key = rel->keys[slot];

			if (!key->has_stats && key->attnum != 0 && sample->columns[key->attnum] != NULL &&
			    !postgres_stats_are_current(problem->root, rel, key))
				describe_from_sample(rel, sample->columns[key->attnum], key);
		}
	}
	sort_classes(problem);
}
