/* A query level's aggregates, taken apart into tallies that can be computed in stages. */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/prep.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "rewrite/aggregate_keys.h"
#include "rewrite/aggregate_query.h"
#include "rewrite/aggregate_safety.h"
#include "rewrite/aggregate_tally.h"

#define MAX_TALLIES_PER_CALL 3

typedef struct Findings
{
	List *calls; /* Aggrefs, with repeats */
	List *columns;
	bool is_in_window_with_support;
	bool must_decline;
} Findings;

/* One that a join computes would be a further kind of column for a grouping to keep. */
static bool
inputs_compute_placeholders(const JoinProblem *problem)
{
	ListCell *cell;

	foreach (cell, problem->root->placeholder_list)
	{
		Relids place = lfirst_node(PlaceHolderInfo, cell)->ph_eval_at;
		int rel = relset_next(problem_rels_of(problem, place, NULL), -1);

		if (rel < 0 || !bms_is_subset(place, problem->rels[rel].info->relids))
			return false;
	}
	return true;
}

bool
query_may_group_early(const JoinProblem *problem)
{
	PlannerInfo *root = problem->root;
	const Query *parse = root->parse;
	bool is_partial;

	if (!query_is_grouped(parse) && (parse->distinctClause == NIL || parse->hasWindowFuncs ||
	                                 parse->groupingSets != NIL || root->hasHavingQual))
		return false;
	if (parse->commandType != CMD_SELECT || root->rowMarks != NIL || !enable_hashagg ||
	    !inputs_compute_placeholders(problem))
		return false;
	for (int rel = 0; rel < problem->graph.nrels; rel++)
		if (problem->rels[rel].info->lateral_relids != NULL ||
		    IS_DUMMY_REL(problem->rels[rel].info))
			return false;
	problem_rels_of(problem, root->all_baserels, &is_partial);
	return !is_partial;
}

static bool
find_calls(Node *node, Findings *findings)
{
	if (node == NULL)
		return false;
	if (is_column(node))
	{
		findings->columns = lappend(findings->columns, node);
		return false;
	}
	if (IsA(node, Aggref))
	{
		findings->calls = lappend(findings->calls, node);
		findings->must_decline |= findings->is_in_window_with_support;
		return false;
	}

	/* The planner may hold a copy of such a function, in a condition that ends its window early. */
	if (IsA(node, WindowFunc) && OidIsValid(get_func_support(((WindowFunc *) node)->winfnoid)))
	{
		findings->is_in_window_with_support = true;
		expression_tree_walker(node, find_calls, findings);
		findings->is_in_window_with_support = false;
		return false;
	}
	return expression_tree_walker(node, find_calls, findings);
}

static List *
join_conditions(const JoinProblem *problem)
{
	List *restrictions = NIL;
	List *conditions = NIL;
	ListCell *cell;

	for (int rel = 0; rel < problem->graph.nrels; rel++)
		restrictions = list_concat(restrictions, problem->rels[rel].info->joininfo);
	foreach (cell, problem->root->eq_classes)
	{
		const EquivalenceClass *equals = lfirst(cell);

		if (bms_membership(equals->ec_relids) == BMS_MULTIPLE)
			restrictions = list_concat(restrictions, equals->ec_sources);
	}
	foreach (cell, restrictions)
		conditions = lappend(conditions, lfirst_node(RestrictInfo, cell)->clause);
	return conditions;
}

/* What is evaluated for each row of the join will be evaluated for each group of them instead. */
static bool
row_expressions_are_repeatable(const AggregateQuery *query, List *calls)
{
	const PlannerInfo *root = query->problem->root;
	List *outputs = query_is_grouped(root->parse)
	                    ? get_sortgrouplist_exprs(root->parse->groupClause, root->processed_tlist)
	                    : root->processed_tlist;

	return expression_is_repeatable((Node *) list_make3(query->join_conditions, calls, outputs));
}

static void
find_special_rels(AggregateQuery *query)
{
	ListCell *cell;

	foreach (cell, query->problem->root->join_info_list)
	{
		const SpecialJoinInfo *join = lfirst(cell);
		RelSet right = problem_rels_of(query->problem, join->syn_righthand, NULL);
		RelSet left = problem_rels_of(query->problem, join->syn_lefthand, NULL);

		/* It is performed inside one of the inputs. */
		if (relset_overlaps(left, right))
			continue;
		if (join->jointype == JOIN_SEMI || join->jointype == JOIN_ANTI)
			query->filtering = relset_union(query->filtering, right);
		else
			query->nullable = relset_union(query->nullable, right);
		if (join->jointype == JOIN_FULL)
			query->nullable = relset_union(query->nullable, left);
	}
}

static FormData_pg_aggregate
aggregate_definition(Oid function)
{
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(function));
	FormData_pg_aggregate definition = {0};

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", function);
	memcpy(&definition, GETSTRUCT(tuple), offsetof(FormData_pg_aggregate, aggmtransspace));
	ReleaseSysCache(tuple);
	return definition;
}

static Expr *
first_argument(const Aggref *call)
{
	return call->args != NIL ? linitial_node(TargetEntry, call->args)->expr : NULL;
}

static bool
is_extreme(const Aggref *call)
{
	if (call->aggorder != NIL)
		return false;
	switch (call->aggfnoid)
	{
		case F_BIT_AND_INT2:
		case F_BIT_AND_INT4:
		case F_BIT_AND_INT8:
		case F_BIT_OR_INT2:
		case F_BIT_OR_INT4:
		case F_BIT_OR_INT8:
			return true;
		default:
			break;
	}

	/* The server's own with a sort operator return the first value in that order, and no more. */
	return call->aggfnoid < FirstGenbkiObjectId && list_length(call->args) == 1 &&
	       OidIsValid(aggregate_definition(call->aggfnoid).aggsortop) &&
	       getBaseType(exprType((Node *) first_argument(call))) == call->aggtype &&
	       OidIsValid(lookup_type_cache(call->aggtype, TYPECACHE_LT_OPR)->lt_opr) &&
	       (OidIsValid(call->inputcollid) || !type_is_collatable(call->aggtype));
}

static Formula
formula_of(const Aggref *call)
{
	if (call->aggdistinct != NIL || call->aggorder != NIL)
		return FORMULA_ITSELF;
	switch (call->aggfnoid)
	{
		case F_COUNT_:
		case F_COUNT_ANY:
			return FORMULA_COUNT;
		case F_SUM_INT2:
		case F_SUM_INT4:
		case F_SUM_INT8:
		case F_SUM_NUMERIC:
			return FORMULA_SUM;
		case F_AVG_INT2:
		case F_AVG_INT4:
		case F_AVG_INT8:
		case F_AVG_NUMERIC:
			return FORMULA_AVERAGE;
		case F_SUM_FLOAT4:
		case F_SUM_FLOAT8:
			return FORMULA_FLOAT_SUM;
		case F_AVG_FLOAT4:
		case F_AVG_FLOAT8:
			return FORMULA_FLOAT_AVERAGE;
		default:
			return FORMULA_ITSELF;
	}
}

/*
 * An early tally sees rows that a join may drop, so it must not fail on them. It does not see the
 * rows that an outer join makes up, so it must be one that ignores them.
 */
static Tally
describe_call(const AggregateQuery *query, Aggref *call)
{
	Node *inputs = (Node *) list_make2(call->args, call->aggfilter);
	Node *argument = (Node *) first_argument(call);
	Tally tally = {.call = call, .argument = (Expr *) argument, .filter = call->aggfilter};

	tally.columns = pull_var_clause(inputs, PVC_INCLUDE_PLACEHOLDERS);
	tally.rels = problem_rels_of(query->problem, pull_varnos(query->problem->root, inputs), NULL);
	tally.can_be_early = tally.columns != NIL && expression_cannot_fail(inputs) &&
	                     !relset_overlaps(tally.rels, query->filtering) &&
	                     (!relset_overlaps(tally.rels, query->nullable) ||
	                      expression_is_null_on_null_rows(argument));
	return tally;
}

static Tally *
add_tally(AggregateQuery *query, const Tally *model, TallyKind kind)
{
	Tally *tally = &query->tallies[query->ntallies++];

	*tally = *model;
	tally->kind = kind;
	if (kind == TALLY_COUNT)
		tally_count_values(tally);
	if (kind == TALLY_DISTINCT)
		tally->can_be_early = false;
	query->has_exact_weights |= kind == TALLY_SUM;
	return tally;
}

static bool
split_call(AggregateQuery *query, Aggref *call)
{
	AggregateCall *split = palloc(sizeof(AggregateCall));
	Tally model = describe_call(query, call);

	*split = (AggregateCall){call, formula_of(call), query->ntallies};
	query->calls = lappend(query->calls, split);
	if (split->formula == FORMULA_ITSELF)
	{
		if (call->aggdistinct == NIL && is_extreme(call))
			add_tally(query, &model, TALLY_EXTREME);
		else if (call->aggdistinct != NIL)
			add_tally(query, &model, TALLY_DISTINCT);
		return query->ntallies > split->first_tally;
	}
	if (split->formula == FORMULA_SUM || split->formula == FORMULA_AVERAGE)
		add_tally(query, &model, TALLY_SUM);
	else if (split->formula != FORMULA_COUNT)
	{
		tally_sum_floats(add_tally(query, &model, TALLY_SUM), false);
		tally_sum_floats(add_tally(query, &model, TALLY_SUM), true);
	}
	if (split->formula != FORMULA_SUM && split->formula != FORMULA_FLOAT_SUM)
		add_tally(query, &model, TALLY_COUNT);
	return aggregate_may_be_replaced(call->aggfnoid);
}

/* The server's own that keep exact or far wider sums, and any that promises to be leakproof. */
static bool
transition_cannot_fail(const Aggref *call)
{
	Oid function = aggregate_definition(call->aggfnoid).aggtransfn;

	switch (function)
	{
		case F_INT8INC:
		case F_INT8INC_ANY:
		case F_INT8INC_FLOAT8_FLOAT8:
		case F_INT2_SUM:
		case F_INT4_SUM:
		case F_INT2_AVG_ACCUM:
		case F_INT4_AVG_ACCUM:
		case F_INT8_AVG_ACCUM:
		case F_NUMERIC_AVG_ACCUM:
		case F_INT2_ACCUM:
		case F_INT4_ACCUM:
		case F_INT8_ACCUM:
		case F_FLOAT4_ACCUM:
		case F_INT2XOR:
		case F_INT4XOR:
		case F_INT8XOR:
			return true;
		case F_NUMERIC_ACCUM:
			return exprTypmod((Node *) first_argument(call)) >= (int32) VARHDRSZ;
		case F_FLOAT8_ACCUM:
		case F_FLOAT8_REGR_ACCUM:
			return floats_are_widened(call->args);
		default:
			return is_extreme(call) || (get_func_leakproof(function) &&
			                            func_volatile(function) != PROVOLATILE_VOLATILE);
	}
}

/*
 * One grouping computes the states of all the aggregates. The joins above it repeat a state once
 * for each time that they would have repeated its rows, and the states are then combined.
 */
static bool
split_by_combine_functions(AggregateQuery *query, List *calls)
{
	PlannerInfo *root = query->problem->root;
	RelSet rels = RELSET_EMPTY;
	ListCell *cell;

	/* The plan that combines the states has no step that could return a set for a grouping key. */
	if (root->hasNonPartialAggs || root->hasNonSerialAggs || root->parse->groupingSets != NIL ||
	    expression_returns_set(
	        (Node *) get_sortgrouplist_exprs(root->parse->groupClause, root->processed_tlist)))
		return false;
	query->uses_combine_functions = true;
	query->calls = NIL;
	query->ntallies = 0;
	foreach (cell, calls)
	{
		Tally model = describe_call(query, lfirst(cell));

		model.can_be_early |= model.call->aggstar && model.filter == NULL;

		/* Unless it is parallel safe, its owner may never have seen two of its states combined. */
		if (!model.can_be_early || !transition_cannot_fail(model.call) ||
		    func_parallel(model.call->aggfnoid) != PROPARALLEL_SAFE)
			return false;
		rels = relset_union(rels, add_tally(query, &model, TALLY_PARTIAL)->rels);
	}
	return !relset_is_empty(rels) && !relset_overlaps(rels, query->nullable);
}

/* One call for each aggno, in that order; equal calls share a number. */
static List *
distinct_calls(PlannerInfo *root, List *calls)
{
	List *distinct = NIL;

	for (int number = 0; number < list_length(root->agginfos); number++)
	{
		ListCell *cell;

		foreach (cell, calls)
			if (lfirst_node(Aggref, cell)->aggno == number && list_length(distinct) == number)
				distinct = lappend(distinct, lfirst(cell));
	}
	return distinct;
}

AggregateQuery *
aggregate_query_analyze(const JoinProblem *problem)
{
	PlannerInfo *root = problem->root;
	AggregateQuery *query = palloc0(sizeof(AggregateQuery));
	Findings findings = {0};
	bool is_split = true;
	ListCell *cell;

	find_calls((Node *) root->processed_tlist, &findings);
	find_calls(root->parse->havingQual, &findings);

	List *calls = distinct_calls(root, findings.calls);

	query->problem = problem;
	query->join_conditions = join_conditions(problem);
	if (findings.must_decline || list_length(calls) != list_length(root->agginfos) ||
	    !row_expressions_are_repeatable(query, calls))
		return NULL;
	query->final_columns = findings.columns;
	query->tallies = palloc(sizeof(Tally) * MAX_TALLIES_PER_CALL * list_length(calls));
	query->has_exact_weights = problem->graph.nrels > MAX_SATURATING_FACTORS;
	find_special_rels(query);
	foreach (cell, calls)
		is_split = is_split && split_call(query, lfirst(cell));
	return is_split || split_by_combine_functions(query, calls) ? query : NULL;
}

void
number_aggregates(PlannerInfo *root, List *expressions)
{
	root->agginfos = NIL;
	root->aggtransinfos = NIL;
	root->numOrderedAggs = 0;
	root->hasNonPartialAggs = false;
	root->hasNonSerialAggs = false;
	preprocess_aggrefs(root, (Node *) expressions);
}

static Node *
replace_calls(Node *node, List *replacements)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, Aggref))
		return list_nth(replacements, ((Aggref *) node)->aggno);

	Node *result = expression_tree_mutator(node, replace_calls, replacements);

	/* The planner has listed the window functions by their addresses. */
	if (IsA(node, WindowFunc))
		return memcpy(node, result, sizeof(WindowFunc));
	return result;
}

/*
 * The planner builds the level's aggregation after its join, from the target list and HAVING. The
 * only other place that holds aggregates by then is the keys that the result is to be sorted by.
 */
void
aggregate_query_replace_calls(const AggregateQuery *query, List *replacements)
{
	PlannerInfo *root = query->problem->root;
	ListCell *cell;

	if (replacements == NIL)
		return;
	foreach (cell, query->calls)
		root->glob->invalItems =
		    lappend(root->glob->invalItems,
		            dependency_on_privileges(((AggregateCall *) lfirst(cell))->call));
	number_aggregates(root, replacements);

	foreach (cell, root->eq_classes)
	{
		ListCell *each;

		foreach (each, ((EquivalenceClass *) lfirst(cell))->ec_members)
		{
			EquivalenceMember *member = lfirst(each);

			if (contain_agg_clause((Node *) member->em_expr))
				member->em_expr = (Expr *) replace_calls((Node *) member->em_expr, replacements);
		}
	}
	foreach (cell, root->processed_tlist)
	{
		TargetEntry *entry = lfirst(cell);

		if (contain_agg_clause((Node *) entry->expr))
			entry->expr = (Expr *) replace_calls((Node *) entry->expr, replacements);
	}
	root->parse->havingQual = replace_calls(root->parse->havingQual, replacements);
}
