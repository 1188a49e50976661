/*
 * The expressions that compute tallies over rows that each stand for several.
 *
 * Rows that agree in all the columns needed above them meet the same partners in every later join,
 * so one row with their number, its weight, can stand for them. A joined row stands for the product
 * of its parts' weights. A count or a sum that one side has taken is repeated once for each row
 * that the other side stands for, which is a multiplication; min and max ignore repeats.
 *
 * An early count may exceed 64 bits in a group that a later join drops, which must not be an error.
 * So early counts saturate at the largest bigint, and only a final count that large is an error, as
 * it is in the plain plan. A saturated weight would falsify a sum unnoticed, so a query with sums
 * keeps exact weights, as numeric.
 */
#include "postgres.h"

#include "catalog/pg_aggregate.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/planner.h"
#include "parser/parse_coerce.h"
#include "parser/parse_oper.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"

#include "rewrite/aggregate_keys.h"
#include "rewrite/aggregate_tally.h"
#include "trees/constants.h"

/* Below the largest bigint by more than float8's rounding. */
#define SATURATION_THRESHOLD 9e18

/*
 * An early sum of floats must not overflow either. Values from the first of these up are summed
 * apart, divided by the second, a power of two, which loses nothing.
 */
#define HUGE_FLOAT 0x1p600
#define HUGE_FLOAT_SCALE 0x1p500

static Oid
type_of(const Expr *expression)
{
	return getBaseType(exprType((const Node *) expression));
}

static Expr *
cast_to(Oid type, Expr *value)
{
	return (Expr *) coerce_to_target_type(NULL, (Node *) value, exprType((Node *) value), type, -1,
	                                      COERCION_EXPLICIT, COERCE_EXPLICIT_CAST, -1);
}

static Expr *
integer_of_type(Oid type, int64 value)
{
	if (type == NUMERICOID)
		return (Expr *) makeConst(type, -1, InvalidOid, -1,
		                          NumericGetDatum(int64_to_numeric(value)), false, false);
	return (Expr *) make_bigint(value);
}

static Expr *
float_constant(double value)
{
	return (Expr *) makeConst(FLOAT8OID, -1, InvalidOid, sizeof(float8), Float8GetDatum(value),
	                          false, FLOAT8PASSBYVAL);
}

static Expr *
call_function(Oid function, List *arguments)
{
	return (Expr *) makeFuncExpr(function, get_func_rettype(function), arguments, InvalidOid,
	                             InvalidOid, COERCE_EXPLICIT_CALL);
}

/* The server's own operator for two values of the left one's type. */
static Expr *
apply(Expr *left, const char *name, Expr *right)
{
	Oid type = type_of(left);
	List *qualified = list_make2(makeString("pg_catalog"), makeString(pstrdup(name)));
	Oid operator_id = LookupOperName(NULL, qualified, type, type, false, -1);
	OpExpr *result = (OpExpr *) make_opclause(operator_id, get_op_rettype(operator_id), false, left,
	                                          cast_to(type, right), InvalidOid, InvalidOid);

	set_opfuncid(result);
	return (Expr *) result;
}

static Expr *
first_not_null(List *values)
{
	CoalesceExpr *result = makeNode(CoalesceExpr);

	result->coalescetype = exprType(linitial(values));
	result->args = values;
	result->location = -1;
	return (Expr *) result;
}

static Expr *
if_then_else(Expr *condition, Expr *then, Expr *otherwise)
{
	CaseExpr *result = makeNode(CaseExpr);
	CaseWhen *branch = makeNode(CaseWhen);

	branch->expr = condition;
	branch->result = then;
	branch->location = -1;
	result->casetype = exprType((Node *) then);
	result->args = list_make1(branch);
	result->defresult = otherwise;
	result->location = -1;
	return (Expr *) result;
}

/* Like an aggregate's argument, "condition" is evaluated only where the filter is true. */
static Expr *
narrow_filter(Expr *filter, Expr *condition)
{
	return filter == NULL ? condition
	                      : if_then_else(filter, condition, (Expr *) makeBoolConst(false, false));
}

static Aggref *
with_input(Aggref *call, Expr *argument, Expr *filter)
{
	call->aggstar = argument == NULL;
	call->args = argument != NULL ? list_make1(makeTargetEntry(argument, 1, NULL, false)) : NIL;
	call->aggfilter = filter;
	return call;
}

/* preprocess_aggrefs() fills in the rest. */
static Expr *
call_aggregate(Oid function, Expr *argument, Expr *filter)
{
	Aggref *call = makeNode(Aggref);

	call->aggfnoid = function;
	call->aggtype = get_func_rettype(function);
	call->aggargtypes = argument != NULL ? list_make1_oid(type_of(argument)) : NIL;
	call->aggkind = AGGKIND_NORMAL;
	call->aggsplit = AGGSPLIT_SIMPLE;
	call->location = -1;
	return (Expr *) with_input(call, argument, filter);
}

static Expr *
sum_of(Expr *value, Expr *filter)
{
	switch (type_of(value))
	{
		case INT2OID:
			return call_aggregate(F_SUM_INT2, value, filter);
		case INT4OID:
			return call_aggregate(F_SUM_INT4, value, filter);
		case INT8OID:
			return call_aggregate(F_SUM_INT8, value, filter);
		case NUMERICOID:
			return call_aggregate(F_SUM_NUMERIC, value, filter);
		case FLOAT8OID:
			return call_aggregate(F_SUM_FLOAT8, value, filter);
		default:
			elog(ERROR, "unexpected type of a tally: %u", type_of(value));
	}
}

Expr *
group_is_not_empty(void)
{
	return apply(call_aggregate(F_COUNT_, NULL, NULL), ">", integer_of_type(INT8OID, 0));
}

void
tally_count_values(Tally *tally)
{
	if (tally->argument == NULL)
		return;

	NullTest *test = makeNode(NullTest);

	test->arg = tally->argument;
	test->nulltesttype = IS_NOT_NULL;
	test->location = -1;
	tally->filter = narrow_filter(tally->filter, (Expr *) test);
	tally->argument = NULL;
}

Expr *
unbounded_count(const Aggref *count)
{
	Tally tally = {.filter = count->aggfilter};

	if (count->args != NIL)
		tally.argument = linitial_node(TargetEntry, count->args)->expr;
	tally_count_values(&tally);
	return sum_of(integer_of_type(INT8OID, 1), tally.filter);
}

Expr *
difference_of_counts(Expr *whole, Expr *part)
{
	Expr *zero = integer_of_type(NUMERICOID, 0);

	return cast_to(INT8OID, apply(first_not_null(list_make2(whole, zero)), "-",
	                              first_not_null(list_make2(part, zero))));
}

/* NaN is greater than any other float, so it counts as huge, as do the infinities. */
void
tally_sum_floats(Tally *tally, bool huge_ones)
{
	Expr *value = cast_to(FLOAT8OID, tally->argument);
	Expr *size = call_function(F_FLOAT8ABS, list_make1(value));

	tally->filter = narrow_filter(tally->filter,
	                              apply(size, huge_ones ? ">=" : "<", float_constant(HUGE_FLOAT)));
	tally->argument = huge_ones ? apply(value, "/", float_constant(HUGE_FLOAT_SCALE)) : value;
}

bool
floats_are_widened(List *arguments)
{
	ListCell *cell;

	foreach (cell, arguments)
	{
		const FuncExpr *cast = (FuncExpr *) lfirst_node(TargetEntry, cell)->expr;

		if (!IsA(cast, FuncExpr) ||
		    (cast->funcid != F_FLOAT8_INT2 && cast->funcid != F_FLOAT8_INT4 &&
		     cast->funcid != F_FLOAT8_INT8 && cast->funcid != F_FLOAT8_FLOAT4))
			return false;
	}
	return true;
}

static Expr *
product_in(Oid type, List *factors)
{
	Expr *product = cast_to(type, linitial(factors));
	ListCell *cell;

	for_each_from (cell, factors, 1)
		product = apply(product, "*", lfirst(cell));
	return product;
}

static bool
has_numeric(List *values)
{
	ListCell *cell;

	foreach (cell, values)
		if (type_of(lfirst(cell)) == NUMERICOID)
			return true;
	return false;
}

/* Only the first factor can be 0, so no part of the product is greater than the whole. */
static Expr *
count_product(const AggregateQuery *query, List *factors, bool is_final)
{
	if (list_length(factors) == 1)
		return linitial(factors);
	if (has_numeric(factors) || (query->has_exact_weights && !is_final))
		return product_in(NUMERICOID, factors);
	if (is_final)
		return product_in(INT8OID, factors);
	return if_then_else(
	    apply(product_in(FLOAT8OID, factors), ">", float_constant(SATURATION_THRESHOLD)),
	    integer_of_type(INT8OID, PG_INT64_MAX), product_in(INT8OID, factors));
}

/* Like any sum, it is null if no row passes. */
static Expr *
count_rows(const AggregateQuery *query, List *factors, Expr *filter, bool is_final)
{
	if (factors == NIL)
		return call_aggregate(F_COUNT_, NULL, filter);

	Expr *sum = sum_of(count_product(query, factors, is_final), filter);

	if (is_final || query->has_exact_weights)
		return sum;
	return cast_to(INT8OID,
	               call_function(F_NUMERIC_SMALLER,
	                             list_make2(sum, integer_of_type(NUMERICOID, PG_INT64_MAX))));
}

/* Multiplying by an integer keeps a numeric's scale, as adding it to itself does. */
static Expr *
sum_values(Expr *value, List *factors, Expr *filter)
{
	if (factors != NIL)
		value = product_in(type_of(value) == FLOAT8OID ? FLOAT8OID : NUMERICOID,
		                   lcons(value, list_copy(factors)));
	return sum_of(value, filter);
}

static Aggref *
copy_of_call(const Tally *tally)
{
	return memcpy(palloc(sizeof(Aggref)), tally->call, sizeof(Aggref));
}

/* The tally over the input's rows: from where an earlier grouping left it, or from the columns. */
static Expr *
advance_tally(const AggregateQuery *query, const Tally *tally, const Carried *input, bool is_final)
{
	const TallyState *state = &input->states[tally - query->tallies];

	switch (tally->kind)
	{
		case TALLY_COUNT:
			if (state->value != NULL)
				return count_rows(query, lcons(state->value, list_copy(state->factors)), NULL,
				                  is_final);
			return count_rows(query, input->weights, tally->filter, is_final);
		case TALLY_SUM:
			if (state->value != NULL)
				return sum_values(state->value, state->factors, NULL);
			return sum_values(tally->argument, input->weights, tally->filter);
		default:
			if (state->value != NULL)
				return (Expr *) with_input(copy_of_call(tally), state->value, NULL);
			return (Expr *) copy_of_call(tally);
	}
}

Carried
carried_by_scan(const AggregateQuery *query)
{
	return (Carried){.states = palloc0(sizeof(TallyState) * query->ntallies)};
}

Carried
carried_by_join(const AggregateQuery *query, const Carried *a, const Carried *b)
{
	Carried result = carried_by_scan(query);

	result.weights = list_concat_copy(a->weights, b->weights);
	result.columns = list_concat_copy(a->columns, b->columns);
	result.may_be_saturated = a->may_be_saturated || b->may_be_saturated;
	for (int i = 0; i < query->ntallies; i++)
	{
		const Carried *holder = a->states[i].value != NULL ? a : b;
		const Carried *other = holder == a ? b : a;

		if (holder->states[i].value != NULL)
			result.states[i] =
			    (TallyState){holder->states[i].value,
			                 list_concat_copy(holder->states[i].factors, other->weights)};
	}
	return result;
}

/* A row that an outer join makes up stands for one. Its tallies are null, and add nothing. */
Carried
carried_when_nullable(const Carried *input)
{
	Carried result = *input;
	ListCell *cell;

	result.weights = NIL;
	foreach (cell, input->weights)
	{
		Expr *weight = lfirst(cell);

		if (!IsA(weight, CoalesceExpr))
			weight = first_not_null(list_make2(weight, integer_of_type(type_of(weight), 1)));
		result.weights = lappend(result.weights, weight);
	}
	return result;
}

/* From 16 on a Var names the outer joins that have nulled it, which are fewer below the top. */
static Node *
use_columns_of(Node *node, const RelOptInfo *rel)
{
	if (node == NULL || !is_column(node))
		return expression_tree_mutator(node, use_columns_of, (void *) rel);

	Expr *column = find_column(rel->reltarget->exprs, (Expr *) node);

	if (column == NULL)
		elog(ERROR, "a column of an aggregate is missing below its early grouping");
	return IsA(column, Var) ? copyObject((Node *) column) : (Node *) column;
}

/*
 * The plan's nodes find their inputs' columns by comparing expressions, and one count(*) is equal
 * to any other. A placeholder gives each an identity.
 */
static Expr *
add_column(const AggregateQuery *query, Carried *carried, const RelOptInfo *rel, Expr *value)
{
	ListCell *cell;

	value = (Expr *) use_columns_of((Node *) value, rel);
	foreach (cell, carried->columns)
		if (equal(lfirst_node(PlaceHolderVar, cell)->phexpr, value))
			return lfirst(cell);

	PlaceHolderVar *column = makeNode(PlaceHolderVar);

	column->phexpr = value;
	column->phrels = rel->relids;
	column->phid = ++query->problem->root->glob->lastPHId;
	carried->columns = lappend(carried->columns, column);
	return (Expr *) column;
}

Expr *
partial_state_of(const Aggref *call)
{
	Aggref *state = memcpy(palloc(sizeof(Aggref)), call, sizeof(Aggref));

	mark_partial_aggref(state, AGGSPLIT_INITIAL_SERIAL);
	return (Expr *) state;
}

static Carried
partial_states(const AggregateQuery *query)
{
	Carried result = carried_by_scan(query);

	for (int i = 0; i < query->ntallies; i++)
		result.columns = lappend(result.columns, partial_state_of(query->tallies[i].call));
	return result;
}

Carried
carried_by_grouping(const AggregateQuery *query, const Carried *input, const RelOptInfo *rel,
                    RelSet set, bool with_weight)
{
	if (query->uses_combine_functions)
		return partial_states(query);

	Carried result = carried_by_scan(query);

	for (int i = 0; i < query->ntallies; i++)
		if (tally_is_taken_by(&query->tallies[i], set))
			result.states[i].value = add_column(
			    query, &result, rel, advance_tally(query, &query->tallies[i], input, false));
	if (with_weight)
		result.weights = list_make1(
		    add_column(query, &result, rel, count_rows(query, input->weights, NULL, false)));
	result.may_be_saturated = input->columns != NIL && !query->has_exact_weights;
	return result;
}

/* Adding 1 turns a saturated count into the overflow that it is. */
static Expr *
final_count(Expr *sum, const Carried *input)
{
	Expr *one = integer_of_type(INT8OID, 1);
	Expr *count = cast_to(INT8OID, sum);

	if (input->may_be_saturated)
		count = apply(apply(count, "+", one), "-", one);
	return first_not_null(list_make2(count, integer_of_type(INT8OID, 0)));
}

static Expr *
final_float_sum(Expr *ordinary, Expr *scaled)
{
	Expr *huge = apply(scaled, "*", float_constant(HUGE_FLOAT_SCALE));

	return first_not_null(list_make3(apply(ordinary, "+", huge), ordinary, huge));
}

/* Through avg's own final function, since the division operator would object to an underflow. */
static Expr *
final_float_average(Expr *sum, Expr *count)
{
	ArrayExpr *state = makeNode(ArrayExpr);
	Expr *zero = float_constant(0);

	state->array_typeid = FLOAT8ARRAYOID;
	state->element_typeid = FLOAT8OID;
	state->elements = list_make3(first_not_null(list_make2(cast_to(FLOAT8OID, count), zero)),
	                             first_not_null(list_make2(apply(sum, "+", zero), zero)), zero);
	state->location = -1;
	return call_function(F_FLOAT8_AVG, list_make1(state));
}

static Expr *
final_aggregate(const AggregateQuery *query, const AggregateCall *call, const Carried *input)
{
	const Tally *tallies = &query->tallies[call->first_tally];

	if (input->weights == NIL && input->states[call->first_tally].value == NULL)
		return (Expr *) copy_of_call(tallies);

	Expr *first = advance_tally(query, tallies, input, true);

	switch (call->formula)
	{
		case FORMULA_ITSELF:
			return first;
		case FORMULA_COUNT:
			return final_count(first, input);
		case FORMULA_SUM:
			return cast_to(call->call->aggtype, first);
		case FORMULA_AVERAGE:
			/* As avg divides. Where there are no values the sum is null, and so is the result. */
			return apply(cast_to(NUMERICOID, first), "/",
			             advance_tally(query, &tallies[1], input, true));
		default:
			break;
	}

	Expr *sum = final_float_sum(first, advance_tally(query, &tallies[1], input, true));

	if (call->formula == FORMULA_FLOAT_SUM)
		return cast_to(call->call->aggtype, sum);
	return final_float_average(sum, advance_tally(query, &tallies[2], input, true));
}

List *
final_aggregates(const AggregateQuery *query, const Carried *input)
{
	List *results = NIL;
	ListCell *cell;

	foreach (cell, query->calls)
		results = lappend(results, final_aggregate(query, lfirst(cell), input));
	return results;
}
