/* Turns PostgreSQL's relations, clauses and outer joins into a join problem. */
#include "postgres.h"

#include "access/sysattr.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/restrictinfo.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"
#include "utils/typcache.h"

#include "compat.h"
#include "estimate/column_size.h"
#include "estimate/key_stats.h"
#include "estimate/qual_cost.h"
#include "estimate/units.h"
#include "planner/problem_builder.h"
#include "runtime/map_join.h"

/* A relation that fills less of a hash join's memory does not repay a closer look at its width. */
#define NEAR_MEMORY_SHARE 0.25

typedef struct Builder
{
	JoinProblem *problem;
	List **keys; /* by relation */
	List *conditions;
	List *sources;
	RelSet nullable;
} Builder;

static void
connect_rels(JoinGraph *graph, RelSet rels)
{
	relset_foreach (rel, rels)
		graph->rels[rel].neighbors =
		    relset_union(graph->rels[rel].neighbors, relset_minus(rels, relset_of(rel)));
}

static Oid
hash_family_of(Oid type)
{
	return lookup_type_cache(type, TYPECACHE_HASH_OPFAMILY)->hash_opf;
}

/* The sample's hashes serve if the join compares the column as its own type and collation do. */
static AttrNumber
sampled_column(const RelOptInfo *rel, const JoinKey *key)
{
	Expr *expr = key->expr;

	while (IsA(expr, RelabelType))
		expr = ((RelabelType *) expr)->arg;
	if (!IsA(expr, Var) || !IS_SIMPLE_REL(rel))
		return 0;

	Var *var = (Var *) expr;
	Oid collation = key->equals->collation;

	if (hash_family_of(var->vartype) != key->hash_family ||
	    (var->varcollid != collation && OidIsValid(collation) &&
	     !get_collation_isdeterministic(collation)))
		return 0;
	return Max(var->varattno, 0);
}

static KeyClass *
new_class(List *opfamilies, Oid collation, int capacity)
{
	KeyClass *equals = palloc0(sizeof(KeyClass));

	equals->keys = palloc(sizeof(JoinKey *) * capacity);
	equals->opfamily = opfamilies != NIL ? linitial_oid(opfamilies) : InvalidOid;
	equals->collation = collation;
	return equals;
}

static void
add_key(Builder *builder, KeyClass *equals, int rel, Expr *expr)
{
	if (relset_has(equals->rels, rel) || list_length(builder->keys[rel]) == MAX_KEYS_PER_REL)
		return;

	JoinKey *key = palloc0(sizeof(JoinKey));

	key->equals = equals;
	key->rel = rel;
	key->expr = expr;
	key->hash_family = hash_family_of(exprType((Node *) expr));
	key->attnum = sampled_column(builder->problem->rels[rel].info, key);
	equals->keys[equals->nkeys++] = key;
	relset_add(&equals->rels, rel);
}

static void
add_class(Builder *builder, KeyClass *equals)
{
	JoinGraph *graph = &builder->problem->graph;

	if (equals->nkeys < 2)
		return;
	builder->problem->classes = lappend(builder->problem->classes, equals);
	connect_rels(graph, equals->rels);
	for (int i = 0; i < equals->nkeys; i++)
	{
		int rel = equals->keys[i]->rel;

		builder->keys[rel] = lappend(builder->keys[rel], equals->keys[i]);
		graph->rels[rel].hash_neighbors = relset_union(graph->rels[rel].hash_neighbors,
		                                               relset_minus(equals->rels, relset_of(rel)));
	}
}

static void
add_condition(Builder *builder, Condition condition, ConditionSource source)
{
	connect_rels(&builder->problem->graph, condition.rels);
	source.guessed_selectivity = condition.selectivity;
	builder->conditions = lappend(builder->conditions,
	                              memcpy(palloc(sizeof(condition)), &condition, sizeof(condition)));
	builder->sources =
	    lappend(builder->sources, memcpy(palloc(sizeof(source)), &source, sizeof(source)));
}

/* An expression over several relations, which the class makes equal to "other". */
static void
add_wide_equality(Builder *builder, RelSet wide, RelSet other)
{
	double most_rows = DEFAULT_NUM_DISTINCT;

	if (relset_count(other) == 1)
		most_rows = Max(builder->problem->rels[relset_next(other, -1)].scan->table_rows, 1);
	add_condition(builder,
	              (Condition){relset_union(wide, other), !relset_overlaps(wide, other), wide, other,
	                          1 / most_rows, NANOSECONDS_PER_OPERATOR},
	              (ConditionSource){0});
}

static void
add_equivalence_class(Builder *builder, const EquivalenceClass *source)
{
	KeyClass *equals =
	    new_class(source->ec_opfamilies, source->ec_collation, list_length(source->ec_members));
	List *wide_members = NIL;
	ListCell *cell;

	foreach (cell, source->ec_members)
	{
		EquivalenceMember *member = lfirst(cell);
		bool is_partial;

		if (member->em_is_child)
			continue;

		RelSet rels = problem_rels_of(builder->problem, member->em_relids, &is_partial);

		if (is_partial || relset_is_empty(rels))
			continue;
		if (relset_count(rels) == 1)
			add_key(builder, equals, relset_next(rels, -1), member->em_expr);
		else
			wide_members = lappend(wide_members, member);
	}

	/* Each side is filtered by the constant and no clause joins them, yet they belong together. */
	if (source->ec_has_const && !source->ec_broken)
	{
		connect_rels(&builder->problem->graph, equals->rels);
		return;
	}
	add_class(builder, equals);

	RelSet anchor = equals->nkeys > 0 ? relset_of(equals->keys[0]->rel) : RELSET_EMPTY;

	foreach (cell, wide_members)
	{
		RelSet rels = problem_rels_of(builder->problem,
		                              ((EquivalenceMember *) lfirst(cell))->em_relids, NULL);

		if (relset_is_empty(anchor))
			anchor = rels;
		else
			add_wide_equality(builder, rels, anchor);
	}
}

static bool
tests_for_missing_match(const Builder *builder, const RestrictInfo *clause)
{
	const NullTest *test = (const NullTest *) clause->clause;

	if (!IsA(test, NullTest) || test->nulltesttype != IS_NULL || !IsA(test->arg, Var))
		return false;

	/* PostgreSQL looks only at the column's own nulls. Where it has next to none, the join's count.
	 */
	return relset_overlaps(problem_rels_of(builder->problem, clause->clause_relids, NULL),
	                       builder->nullable) &&
	       clause_selectivity(builder->problem->root, (Node *) clause, 0, JOIN_INNER, NULL) < 0.01;
}

static double
selectivity_of(PlannerInfo *root, RestrictInfo *clause)
{
	SpecialJoinInfo join = {.type = T_SpecialJoinInfo, .jointype = JOIN_INNER};
	int first = bms_next_member(clause->clause_relids, -1);

	if (clause->can_join)
		join.min_lefthand = clause->left_relids;
	else if (first >= 0)
		join.min_lefthand = bms_make_singleton(first);
	join.syn_lefthand = join.min_lefthand;
	join.min_righthand = join.syn_righthand =
	    bms_difference(clause->required_relids, join.min_lefthand);

	/* The bare clause, so as not to leave this figure in the RestrictInfo's cache. */
	return clause_selectivity(root, (Node *) clause->clause, 0, JOIN_INNER, &join);
}

static void
note_columns(JoinProblem *problem, const RestrictInfo *clause)
{
	ListCell *cell;

	foreach (cell, pull_var_clause((Node *) clause->clause, PVC_RECURSE_PLACEHOLDERS))
	{
		const Var *var = lfirst(cell);
		int rel = problem->rel_of_relid[var->varno];

		if (rel >= 0 && var->varattno > 0 && IS_SIMPLE_REL(problem->rels[rel].info))
			problem->rels[rel].columns = bms_add_member(problem->rels[rel].columns, var->varattno);
	}
}

static void
add_clause(Builder *builder, RestrictInfo *clause, RelSet rels)
{
	JoinProblem *problem = builder->problem;
	Condition condition = {.rels = rels};
	ConditionSource source = {.restriction = clause, .decides_match = !clause->is_pushed_down};

	/* 15 keeps a clause that constants have made redundant, and marks it so. */
	if (clause->norm_selec > 1 || clause->pseudoconstant)
	{
		connect_rels(&problem->graph, rels);
		return;
	}
	if (clause->can_join &&
	    (clause->mergeopfamilies != NIL || OidIsValid(clause->hashjoinoperator)))
	{
		condition.left = problem_rels_of(problem, clause->left_relids, NULL);
		condition.right = problem_rels_of(problem, clause->right_relids, NULL);
		condition.is_equality = !relset_overlaps(condition.left, condition.right);
	}

	bool is_pair = condition.is_equality && relset_count(condition.left) == 1 &&
	               relset_count(condition.right) == 1;
	bool joins_the_pair =
	    source.decides_match
	        ? relset_overlaps(relset_union(condition.left, condition.right), builder->nullable)
	        : relset_count(rels) == 2 && !relset_overlaps(rels, builder->nullable);

	if (is_pair && joins_the_pair)
	{
		KeyClass *equals =
		    new_class(clause->mergeopfamilies, ((OpExpr *) clause->clause)->inputcollid, 2);

		add_key(builder, equals, relset_next(condition.left, -1),
		        (Expr *) get_leftop(clause->clause));
		add_key(builder, equals, relset_next(condition.right, -1),
		        (Expr *) get_rightop(clause->clause));
		add_class(builder, equals);
		return;
	}
	condition.cost = qual_row_cost(problem->root, list_make1(clause));
	condition.selectivity = selectivity_of(problem->root, clause);
	source.sees_null_rows = clause->is_pushed_down && relset_overlaps(rels, builder->nullable);
	source.keeps_unmatched = source.sees_null_rows && tests_for_missing_match(builder, clause);
	note_columns(problem, clause);
	add_condition(builder, condition, source);
}

/* A clause is listed under each of its relations; it is taken from the first. */
static void
add_join_clauses(Builder *builder, int rel)
{
	ListCell *cell;

	foreach (cell, builder->problem->rels[rel].info->joininfo)
	{
		RestrictInfo *clause = lfirst(cell);
		bool is_partial;
		RelSet rels = problem_rels_of(builder->problem, clause->required_relids, &is_partial);

		if (!is_partial && !compat_clause_is_variant(clause) && relset_next(rels, -1) == rel &&
		    relset_count(rels) > 1)
			add_clause(builder, clause, rels);
	}
}

static JoinKind
kind_of(JoinType type)
{
	switch (type)
	{
		case JOIN_LEFT:
			return JOIN_KIND_LEFT;
		case JOIN_FULL:
			return JOIN_KIND_FULL;
		case JOIN_SEMI:
			return JOIN_KIND_SEMI;
		case JOIN_ANTI:
			return JOIN_KIND_ANTI;
		default:
			elog(ERROR, "unexpected join type: %d", (int) type);
	}
}

static void
add_constraints(Builder *builder)
{
	JoinProblem *problem = builder->problem;
	JoinGraph *graph = &problem->graph;
	ListCell *cell;

	graph->constraints =
	    palloc(sizeof(JoinConstraint) * list_length(problem->root->join_info_list));
	foreach (cell, problem->root->join_info_list)
	{
		const SpecialJoinInfo *join = lfirst(cell);
		bool left_is_partial;
		bool right_is_partial;
		JoinConstraint constraint = {
		    .kind = kind_of(join->jointype),
		    .min_left = problem_rels_of(problem, join->min_lefthand, &left_is_partial),
		    .min_right = problem_rels_of(problem, join->min_righthand, &right_is_partial),
		    .syntactic_right = problem_rels_of(problem, join->syn_righthand, NULL),
		    .left_strict = join->lhs_strict,
		    .can_deduplicate =
		        join->jointype == JOIN_SEMI && (join->semi_can_btree || join->semi_can_hash)};

		/* It is performed inside one of the inputs, or in a search that this one is an input to. */
		if (left_is_partial || right_is_partial ||
		    relset_overlaps(constraint.min_left, constraint.min_right) ||
		    relset_is_empty(constraint.min_left) || relset_is_empty(constraint.min_right))
			continue;
		graph->constraints[graph->nconstraints++] = constraint;
		if (constraint.kind != JOIN_KIND_SEMI)
			builder->nullable = relset_union(builder->nullable, constraint.syntactic_right);
		if (constraint.kind == JOIN_KIND_FULL)
			builder->nullable = relset_union(builder->nullable, constraint.min_left);
	}
}

static void
add_lateral_expressions(JoinProblem *problem)
{
	JoinGraph *graph = &problem->graph;
	List *placeholders = problem->root->placeholder_list;
	ListCell *cell;

	graph->expressions = palloc(sizeof(LateralExpression) * list_length(placeholders));
	foreach (cell, placeholders)
	{
		const PlaceHolderInfo *placeholder = lfirst(cell);
		bool is_partial;
		LateralExpression expression = {
		    .computed_by = problem_rels_of(problem, placeholder->ph_eval_at, &is_partial),
		    .reads = problem_rels_of(problem, placeholder->ph_lateral, NULL)};

		if (!is_partial && relset_count(expression.computed_by) > 1 &&
		    !relset_is_empty(expression.reads))
			graph->expressions[graph->nexpressions++] = expression;
	}
}

static int
compare_attnum(const ListCell *a, const ListCell *b)
{
	return ((const JoinKey *) lfirst(a))->attnum - ((const JoinKey *) lfirst(b))->attnum;
}

/* The keys that cover the index, or 0. */
static KeyMask
keys_of_index(const ProblemRel *rel, const IndexOptInfo *index)
{
	KeyMask covering = 0;

	for (int column = 0; column < index->nkeycolumns; column++)
	{
		int slot = 0;

		while (slot < rel->nkeys && rel->keys[slot]->attnum != index->indexkeys[column])
			slot++;
		if (slot == rel->nkeys || index->indexkeys[column] <= 0)
			return 0;
		covering |= keymask_of(slot);
	}
	return covering;
}

static void
finish_rel(ProblemRel *rel, List *keys)
{
	ListCell *cell;

	list_sort(keys, compare_attnum);
	rel->keys = palloc(sizeof(JoinKey *) * list_length(keys));
	foreach (cell, keys)
	{
		JoinKey *key = lfirst(cell);

		key->slot = rel->nkeys;
		rel->keys[rel->nkeys++] = key;
		if (key->attnum != 0)
			rel->columns = bms_add_member(rel->columns, key->attnum);
	}
	foreach (cell, rel->info->indexlist)
	{
		const IndexOptInfo *index = lfirst(cell);
		KeyMask covering = index->unique && index->indpred == NIL ? keys_of_index(rel, index) : 0;

		if (covering != 0)
			rel->unique_keys = lappend(
			    rel->unique_keys, memcpy(palloc(sizeof(covering)), &covering, sizeof(covering)));
	}
}

static JoinProblem *
new_problem(PlannerInfo *root, List *inputs)
{
	JoinProblem *problem = palloc0(sizeof(JoinProblem));
	int nrels = list_length(inputs);

	problem->root = root;
	problem->graph.nrels = nrels;
	problem->graph.rels = palloc0(sizeof(GraphRel) * nrels);
	problem->rels = palloc0(sizeof(ProblemRel) * nrels);
	problem->rel_of_relid = palloc(sizeof(int) * root->simple_rel_array_size);
	memset(problem->rel_of_relid, -1, sizeof(int) * root->simple_rel_array_size);
	for (int rel = 0; rel < nrels; rel++)
	{
		RelOptInfo *input = list_nth(inputs, rel);

		if (input->rows * input->reltarget->width > NEAR_MEMORY_SHARE * map_join_memory(1))
			discount_nulls_in_width(root, input);
		problem->rels[rel].info = input;
		problem->rels[rel].scan = estimate_scan(root, input, NULL, 0);
		for (int relid = -1; (relid = bms_next_member(input->relids, relid)) >= 0;)
			if (root->simple_rel_array[relid] != NULL)
				problem->rel_of_relid[relid] = rel;
	}
	for (int rel = 0; rel < nrels; rel++)
	{
		const RelOptInfo *input = problem->rels[rel].info;

		problem->graph.rels[rel].lateral = problem_rels_of(problem, input->lateral_relids, NULL);
		problem->graph.rels[rel].direct_lateral =
		    problem_rels_of(problem, input->direct_lateral_relids, NULL);
	}
	return problem;
}

JoinProblem *
problem_build(PlannerInfo *root, List *inputs)
{
	JoinProblem *problem = new_problem(root, inputs);
	JoinGraph *graph = &problem->graph;
	Builder builder = {.problem = problem, .keys = palloc0(sizeof(List *) * graph->nrels)};
	ListCell *cell;

	add_constraints(&builder);
	add_lateral_expressions(problem);
	foreach (cell, root->eq_classes)
	{
		const EquivalenceClass *source = lfirst(cell);

		if (list_length(source->ec_members) > 1 && !source->ec_has_volatile)
			add_equivalence_class(&builder, source);
	}
	for (int rel = 0; rel < graph->nrels; rel++)
		add_join_clauses(&builder, rel);
	for (int rel = 0; rel < graph->nrels; rel++)
		finish_rel(&problem->rels[rel], builder.keys[rel]);
	graph->nconditions = list_length(builder.conditions);
	graph->conditions = palloc(sizeof(Condition) * graph->nconditions);
	problem->condition_sources = palloc(sizeof(ConditionSource) * graph->nconditions);
	for (int i = 0; i < graph->nconditions; i++)
	{
		graph->conditions[i] = *(Condition *) list_nth(builder.conditions, i);
		problem->condition_sources[i] = *(ConditionSource *) list_nth(builder.sources, i);
	}
	keys_describe(problem);
	return problem;
}
