/* A step of a join by Hive's formulas or PostgreSQL's, when cbo.estimator asks for them. */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/plancat.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"

#include "estimate/hive.h"
#include "estimate/other_models.h"
#include "settings.h"

typedef struct KeyPair
{
	const JoinKey *joined;
	const JoinKey *added;
} KeyPair;

typedef struct KnownSelectivity
{
	KeyPair pair;
	double selectivity;
} KnownSelectivity;

struct OtherModel
{
	const JoinProblem *problem;
	List **known; /* by the added relation */
};

OtherModel *
other_model_create(const JoinProblem *problem)
{
	OtherModel *model = palloc(sizeof(OtherModel));

	model->problem = problem;
	model->known = palloc0(sizeof(List *) * problem->graph.nrels);
	return model;
}

static int
list_equalities(const JoinProblem *problem, RelSet joined, RelSet added, KeyPair *pairs)
{
	RelSet earlier = RELSET_EMPTY;
	int count = 0;

	relset_foreach (rel, added)
	{
		const ProblemRel *target = &problem->rels[rel];
		KeyMask keys = keys_joining(target, joined) & ~keys_joining(target, earlier);

		keymask_foreach (slot, keys)
			if (count < MAX_KEYS_PER_REL)
				pairs[count++] =
				    (KeyPair){smallest_key(target->keys[slot]->equals, joined), target->keys[slot]};
		relset_add(&earlier, rel);
	}
	return count;
}

static double
postgres_selectivity(OtherModel *model, KeyPair pair)
{
	const JoinProblem *problem = model->problem;
	const KeyClass *equals = pair.added->equals;
	ListCell *cell;

	foreach (cell, model->known[pair.added->rel])
	{
		const KnownSelectivity *known = lfirst(cell);

		if (known->pair.joined == pair.joined && known->pair.added == pair.added)
			return known->selectivity;
	}

	KnownSelectivity *known = palloc(sizeof(KnownSelectivity));
	Oid equality = get_opfamily_member(equals->opfamily, exprType((Node *) pair.joined->expr),
	                                   exprType((Node *) pair.added->expr), BTEqualStrategyNumber);
	SpecialJoinInfo join = {.type = T_SpecialJoinInfo, .jointype = JOIN_INNER};

	join.min_lefthand = join.syn_lefthand = problem->rels[pair.joined->rel].info->relids;
	join.min_righthand = join.syn_righthand = problem->rels[pair.added->rel].info->relids;
	known->pair = pair;
	if (OidIsValid(equality))
		known->selectivity = join_selectivity(problem->root, equality,
		                                      list_make2(pair.joined->expr, pair.added->expr),
		                                      equals->collation, JOIN_INNER, &join);
	else
		known->selectivity = 1 / Max(Max(pair.joined->ndv, pair.added->ndv), DEFAULT_NUM_DISTINCT);
	model->known[pair.added->rel] = lappend(model->known[pair.added->rel], known);
	return known->selectivity;
}

static HiveJoinInput
hive_input(const JoinProblem *problem, RelSet side, double rows, const JoinKey **keys, int nkeys,
           double *ndv)
{
	HiveJoinInput input = {
	    .rows = rows, .table_rows = rows, .ndv = ndv, .is_single_table = relset_count(side) == 1};
	KeyMask of_first_rel = 0;

	for (int i = 0; i < nkeys; i++)
	{
		bool is_table = problem->rels[keys[i]->rel].info->rtekind == RTE_RELATION;

		ndv[i] = keys[i]->has_stats || (!is_table && cbo_fetch_column_stats && keys[i]->ndv > 0)
		             ? keys[i]->ndv
		             : -1;
		if (keys[i]->rel == keys[0]->rel)
			of_first_rel |= keymask_of(keys[i]->slot);
	}
	if (nkeys > 0)
	{
		input.table_rows = problem->rels[keys[0]->rel].scan->table_rows;
		input.is_primary_key = covers_unique_index(&problem->rels[keys[0]->rel], of_first_rel);
	}
	return input;
}

static double
hive_rows(const JoinProblem *problem, const KeyPair *pairs, int npairs, RelSet joined, double rows,
          const JoinStep *step, double added_rows)
{
	const JoinKey *keys[2][MAX_KEYS_PER_REL];
	double ndv[2][MAX_KEYS_PER_REL];

	for (int i = 0; i < npairs; i++)
	{
		keys[0][i] = pairs[i].joined;
		keys[1][i] = pairs[i].added;
	}

	HiveJoinInput left = hive_input(problem, joined, rows, keys[0], npairs, ndv[0]);
	HiveJoinInput right = hive_input(problem, step->added, added_rows, keys[1], npairs, ndv[1]);

	return hive_join_rows(step->kind, npairs, &left, &right);
}

double
other_model_rows(OtherModel *model, RelSet joined, double rows, const JoinStep *step,
                 double added_rows, const Forecast *forecast)
{
	KeyPair pairs[MAX_KEYS_PER_REL];
	int npairs = list_equalities(model->problem, joined, step->added, pairs);

	if (cbo_estimator == ESTIMATOR_HIVE)
		return hive_rows(model->problem, pairs, npairs, joined, rows, step, added_rows) *
		       (step->kind == JOIN_KIND_INNER ? forecast->condition_selectivity
		                                      : forecast->result_selectivity);

	Forecast own = *forecast;

	own.fanout = added_rows * forecast->condition_selectivity;
	for (int i = 0; i < npairs; i++)
		own.fanout *= postgres_selectivity(model, pairs[i]);
	own.match_rate = Min(own.match_rate, own.fanout);
	return rows * forecast_growth(&own, step->kind);
}
