/*
 * Derives a query's aggregates from the totals of a grouped view.
 *
 * A sum of sums has the scale of the sum, and is NULL where that is. A sum of counts is NULL for no
 * rows, where the count is 0. PostgreSQL's own avg divides the same sum by the same count.
 */
#include "postgres.h"

#include "catalog/pg_aggregate.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/numeric.h"

#include "compat.h"
#include "matview/restate.h"
#include "matview/rollup.h"
#include "rewrite/not_null.h"
#include "rewrite/sublinks.h"
#include "rewrite/total_calls.h"
#include "trees/constants.h"

typedef struct SumKind
{
	Oid input;
	Oid sum;
	Oid result;
	Oid average; /* if that adds up its values as the sum does */
} SumKind;

static const SumKind sum_kinds[] = {{INT2OID, F_SUM_INT2, INT8OID, F_AVG_INT2},
                                    {INT4OID, F_SUM_INT4, INT8OID, F_AVG_INT4},
                                    {INT8OID, F_SUM_INT8, NUMERICOID, F_AVG_INT8},
                                    {NUMERICOID, F_SUM_NUMERIC, NUMERICOID, F_AVG_NUMERIC},
                                    {FLOAT4OID, F_SUM_FLOAT4, FLOAT4OID, InvalidOid},
                                    {FLOAT8OID, F_SUM_FLOAT8, FLOAT8OID, F_AVG_FLOAT8},
                                    {INTERVALOID, F_SUM_INTERVAL, INTERVALOID, F_AVG_INTERVAL},
                                    {MONEYOID, F_SUM_MONEY, MONEYOID, InvalidOid}};

/* One way to split an aggregate's FILTER: the view has applied it, or its keys decide it. */
typedef struct Rollup
{
	Match *match;
	Node *stored_filter; /* canonical */
	Expr *filter;        /* over the view */
} Rollup;

static const SumKind *
sum_kind_for(Oid type, Oid function)
{
	for (size_t i = 0; i < lengthof(sum_kinds); i++)
		if (sum_kinds[i].input == type || sum_kinds[i].sum == function ||
		    (OidIsValid(function) && sum_kinds[i].average == function))
			return &sum_kinds[i];
	return NULL;
}

static Node *
make_call(Oid function, List *arguments)
{
	return (Node *) makeFuncExpr(function, get_func_rettype(function), arguments, InvalidOid,
	                             InvalidOid, COERCE_EXPLICIT_CALL);
}

static Node *
as_numeric(Node *value)
{
	switch (getBaseType(exprType(value)))
	{
		case INT2OID:
			return make_call(F_NUMERIC_INT2, list_make1(value));
		case INT4OID:
			return make_call(F_NUMERIC_INT4, list_make1(value));
		case INT8OID:
			return make_call(F_NUMERIC_INT8, list_make1(value));
		default:
			return value;
	}
}

static Node *
aggregate_again(const Rollup *rollup, Oid function, Oid type, Node *value)
{
	if (rollup->match->keeps_groups)
		return value;

	Aggref *call = makeNode(Aggref);

	call->aggfnoid = function;
	call->aggtype = type;
	call->aggcollid = call->inputcollid = exprCollation(value);
	call->aggargtypes = list_make1_oid(exprType(value));
	call->args = list_make1(makeTargetEntry((Expr *) value, 1, NULL, false));
	call->aggfilter = copyObject(rollup->filter);
	call->aggkind = AGGKIND_NORMAL;
	call->aggsplit = AGGSPLIT_SIMPLE;
	call->aggno = call->aggtransno = call->location = -1;
	return (Node *) call;
}

static Node *
add_up(const Rollup *rollup, Node *value, Oid type)
{
	const SumKind *kind = sum_kind_for(exprType(value), InvalidOid);
	Node *sum = aggregate_again(rollup, kind->sum, kind->result, value);

	return exprType(sum) == type ? sum : make_call(F_INT8_NUMERIC, list_make1(sum));
}

/* The view's column for a plain call of the aggregate. The argument is NULL for count(*). */
static Node *
stored_total(const Rollup *rollup, Oid function, Node *argument)
{
	Node *wanted = match_canonical(rollup->match, argument);
	ListCell *cell;

	foreach (cell, rollup->match->totals)
	{
		const Aggref *call = (Aggref *) lfirst_node(TargetEntry, cell)->expr;

		if (IsA(call, Aggref) && call->aggfnoid == function && call->aggdistinct == NIL &&
		    equal(call->aggfilter, rollup->stored_filter) &&
		    (argument == NULL || equal(linitial_node(TargetEntry, call->args)->expr, wanted)))
			return (Node *) makeVarFromTargetEntry(rollup->match->view_relid, lfirst(cell));
	}
	return NULL;
}

/* The one row of a view without keys may stand for no rows, which have no values. */
static Node *
value_of_group(const Rollup *rollup, Node *expression)
{
	return rollup->match->definition->grouping != NIL
	           ? restate_if_constant_in_group(rollup->match, expression)
	           : NULL;
}

static Node *
make_case(Oid type, List *arms, Node *otherwise)
{
	CaseExpr *choice = makeNode(CaseExpr);

	choice->casetype = type;
	choice->args = arms;
	choice->defresult = (Expr *) otherwise;
	choice->location = -1;
	return (Node *) choice;
}

static CaseWhen *
make_arm(Node *condition, Node *result)
{
	CaseWhen *arm = makeNode(CaseWhen);

	arm->expr = (Expr *) condition;
	arm->result = (Expr *) result;
	arm->location = -1;
	return arm;
}

/* How many values a row of the view stands for. */
static Node *
count_in_group(const Rollup *rollup, Node *argument)
{
	Node *rows = stored_total(rollup, F_COUNT_, NULL);

	if (argument == NULL)
		return rows;

	Node *values = stored_total(rollup, F_COUNT_ANY, argument);

	if (values != NULL || rows == NULL)
		return values;
	if (is_never_null(rollup->match->block->query, argument))
		return rows;

	Node *value = value_of_group(rollup, argument);

	if (value == NULL)
		return NULL;

	List *arms = list_make1(make_arm(make_null_test(value, IS_NOT_NULL), rows));

	/* The value may be one that the FILTER keeps from being computed. */
	if (rollup->stored_filter != NULL)
		arms = lcons(make_arm(make_call(F_INT8EQ, list_make2(copyObjectImpl(rows), make_bigint(0))),
		                      make_bigint(0)),
		             arms);
	return make_case(INT8OID, arms, make_bigint(0));
}

static Node *sum_in_group(const Rollup *rollup, const SumKind *kind, Node *argument);

/* All the rows of a group take the same arm. */
static Node *
sum_of_arms(const Rollup *rollup, const SumKind *kind, const CaseExpr *choice)
{
	Node *otherwise = sum_in_group(rollup, kind, (Node *) choice->defresult);
	List *arms = NIL;
	ListCell *cell;

	if (otherwise == NULL || choice->arg != NULL)
		return NULL;
	foreach (cell, choice->args)
	{
		Node *condition = value_of_group(rollup, (Node *) lfirst_node(CaseWhen, cell)->expr);
		Node *sum = sum_in_group(rollup, kind, (Node *) lfirst_node(CaseWhen, cell)->result);

		if (condition == NULL || sum == NULL)
			return NULL;
		arms = lappend(arms, make_arm(condition, as_numeric(sum)));
	}
	return make_case(NUMERICOID, arms, as_numeric(otherwise));
}

static bool
is_null_or_zero(const Node *node)
{
	const Const *constant = (const Const *) node;

	if (!IsA(node, Const))
		return false;
	if (constant->constisnull || constant->constbyval)
		return constant->constisnull || constant->constvalue == 0;
	return DatumGetBool(DirectFunctionCall2(numeric_eq, constant->constvalue,
	                                        NumericGetDatum(int64_to_numeric(0))));
}

/* The sum of the values that a row of the view stands for: as stored, or else as a numeric. */
static Node *
sum_in_group(const Rollup *rollup, const SumKind *kind, Node *argument)
{
	Node *stored = stored_total(rollup, kind->sum, argument);

	check_stack_depth();

	/* Under the view's FILTER a group may have no rows, and then has no sum. */
	if (stored != NULL || (kind->result != INT8OID && kind->result != NUMERICOID) ||
	    rollup->stored_filter != NULL)
		return stored;

	Node *value = value_of_group(rollup, argument);
	Node *rows = stored_total(rollup, F_COUNT_, NULL);

	if (value != NULL && is_null_or_zero(value))
		return as_numeric(value);
	if (value != NULL && rows != NULL)
		return make_call(F_NUMERIC_MUL, list_make2(as_numeric(value), as_numeric(rows)));
	return IsA(argument, CaseExpr) ? sum_of_arms(rollup, kind, (CaseExpr *) argument) : NULL;
}

static Node *
roll_up_count(const Rollup *rollup, Node *argument)
{
	Node *count = count_in_group(rollup, argument);

	if (count == NULL || rollup->match->keeps_groups)
		return count;

	CoalesceExpr *total = makeNode(CoalesceExpr);

	total->coalescetype = INT8OID;
	total->args = list_make2(add_up(rollup, count, INT8OID), make_bigint(0));
	total->location = -1;
	return (Node *) total;
}

static Node *
roll_up_sum(const Rollup *rollup, const SumKind *kind, Node *argument)
{
	Node *sum = sum_in_group(rollup, kind, argument);

	return sum != NULL ? add_up(rollup, sum, kind->result) : NULL;
}

/* Where the count is 0 the sum is NULL, and the division is not made. */
static Node *
roll_up_average(const Rollup *rollup, const SumKind *kind, Node *argument)
{
	Node *sum = sum_in_group(rollup, kind, argument);
	Node *count = roll_up_count(rollup, argument);

	if (sum == NULL || count == NULL)
		return NULL;
	if (kind->result == INT8OID || kind->result == NUMERICOID)
		return make_call(F_NUMERIC_DIV, list_make2(add_up(rollup, as_numeric(sum), NUMERICOID),
		                                           as_numeric(count)));
	return make_call(
	    kind->result == FLOAT8OID ? F_FLOAT8DIV : F_INTERVAL_DIV,
	    list_make2(add_up(rollup, sum, kind->result), make_call(F_FLOAT8_INT8, list_make1(count))));
}

static Node *
roll_up(const Rollup *rollup, const Aggref *call)
{
	Node *argument =
	    call->args != NIL ? (Node *) linitial_node(TargetEntry, call->args)->expr : NULL;
	const SumKind *kind = sum_kind_for(InvalidOid, call->aggfnoid);

	/* Even for max, the order decides among equal values. */
	if (call->aggorder != NIL)
		return NULL;
	if (aggregate_ignores_duplicates(call))
	{
		Node *stored = stored_total(rollup, call->aggfnoid, argument);

		return stored != NULL ? aggregate_again(rollup, call->aggfnoid, call->aggtype, stored)
		                      : NULL;
	}
	if (call->aggdistinct != NIL)
		return NULL;
	if (aggregate_is_count(call))
		return roll_up_count(rollup, argument);
	if (kind == NULL || argument == NULL)
		return NULL;
	return kind->sum == call->aggfnoid ? roll_up_sum(rollup, kind, argument)
	                                   : roll_up_average(rollup, kind, argument);
}

/* An aggregate that repeats do not change can be taken of the view's keys. */
static Node *
aggregate_of_keys(const Rollup *rollup, const Aggref *call)
{
	if (rollup->match->keeps_groups || call->aggkind != AGGKIND_NORMAL ||
	    (call->aggdistinct == NIL && !aggregate_ignores_duplicates(call)))
		return NULL;

	Aggref *again = copyObject(unconstify(Aggref *, call));

	again->args = (List *) value_of_group(rollup, (Node *) call->args);
	again->aggfilter = rollup->filter;
	return again->args != NIL ? (Node *) again : NULL;
}

Node *
rollup_aggregate(Match *match, const Aggref *call)
{
	Rollup stored = {match, match_canonical(match, (Node *) call->aggfilter), NULL};
	Rollup by_keys = {match, NULL, NULL};
	Node *result = roll_up(&stored, call);

	if (result != NULL || match->keeps_groups)
		return result;
	if (call->aggfilter != NULL)
	{
		by_keys.filter = (Expr *) value_of_group(&by_keys, (Node *) call->aggfilter);
		if (by_keys.filter == NULL)
			return NULL;
		result = roll_up(&by_keys, call);
	}
	return result != NULL ? result : aggregate_of_keys(&by_keys, call);
}
