/*
 * Hive has two estimators for filters. The one that orders its joins, on Calcite's side, is the
 * model here. The one that annotates its operators supplies IN lists and the rules for columns
 * without statistics. docs/hive.md has the formulas.
 */
#include "postgres.h"

#include <math.h>

#include "access/sysattr.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "estimate/hive_filter.h"
#include "estimate/table.h"
#include "settings.h"

/* Hive's constants. */
#define NO_STATISTICS_SELECTIVITY 0.5
#define BOOLEAN_COLUMN_SELECTIVITY 0.5
#define UNKNOWN_RANGE_SELECTIVITY (1.0 / 3.0)
#define UNKNOWN_OR_TERM_SELECTIVITY 0.99

/* A partitioned table's statistics are merged anew by each lookup. */
typedef struct CachedColumn
{
	bool is_loaded;
	const ColumnStats *stats;
} CachedColumn;

typedef struct Filter
{
	PlannerInfo *root;
	RelOptInfo *rel;
	double rows;
	CachedColumn *columns; /* by attribute number */
} Filter;

/* The columns that an expression reads. */
typedef struct ColumnUse
{
	int columns;
	int columns_with_statistics;
	double largest_ndv; /* at least 1 */
} ColumnUse;

/* A comparison of a column with <, <=, > or >= to something that is the same for all rows. */
typedef struct Bound
{
	const Var *column;
	bool is_lower;
	bool is_inclusive;
	double position; /* NaN if unknown */
} Bound;

typedef struct Span
{
	double min;
	double max;
} Span;

typedef struct ValueOrder
{
	FmgrInfo *compare;
	Oid collation;
} ValueOrder;

static double predicate_selectivity(const Filter *filter, Node *predicate);

static const ColumnStats *
column_stats(const Filter *filter, int attnum)
{
	if (attnum <= 0)
		return NULL;

	CachedColumn *column = &filter->columns[attnum];

	if (!column->is_loaded)
	{
		column->stats = table_column_stats(filter->root, filter->rel, (AttrNumber) attnum);
		column->is_loaded = true;
	}
	return column->stats != NULL && column->stats->ndv >= 0 ? column->stats : NULL;
}

static ColumnUse
column_use(const Filter *filter, Node *expression)
{
	ColumnUse use = {.largest_ndv = 1};
	Bitmapset *members = NULL;
	int member = -1;

	pull_varattnos(expression, filter->rel->relid, &members);
	while ((member = bms_next_member(members, member)) >= 0)
	{
		const ColumnStats *stats =
		    column_stats(filter, member + FirstLowInvalidHeapAttributeNumber);

		use.columns++;
		if (stats == NULL)
			continue;
		use.columns_with_statistics++;
		use.largest_ndv = fmax(use.largest_ndv, stats->ndv);
	}
	bms_free(members);
	return use;
}

/* The expression as a column that has statistics, or NULL. */
static const Var *
as_column(const Filter *filter, const Node *expression)
{
	while (IsA(expression, RelabelType))
		expression = (const Node *) ((const RelabelType *) expression)->arg;
	if (!IsA(expression, Var))
		return NULL;

	const Var *var = (const Var *) expression;

	if (var->varno != (int) filter->rel->relid || var->varlevelsup != 0)
		return NULL;
	return column_stats(filter, var->varattno) != NULL ? var : NULL;
}

static const Const *
as_constant(const Filter *filter, Node *expression)
{
	const Node *value = estimate_expression_value(filter->root, expression);

	return IsA(value, Const) && !((const Const *) value)->constisnull ? (const Const *) value
	                                                                  : NULL;
}

/* A number's or a time's place on a line, on which dates and timestamps agree; otherwise NaN. */
static double
position_of(Datum value, Oid type)
{
	switch (getBaseType(type))
	{
		case INT2OID:
			return DatumGetInt16(value);
		case INT4OID:
			return DatumGetInt32(value);
		case INT8OID:
			return (double) DatumGetInt64(value);
		case FLOAT4OID:
			return DatumGetFloat4(value);
		case FLOAT8OID:
			return DatumGetFloat8(value);
		case NUMERICOID:
			return DatumGetFloat8(DirectFunctionCall1(numeric_float8_no_overflow, value));
		case DATEOID:
			if (DATE_NOT_FINITE(DatumGetDateADT(value)))
				return copysign(INFINITY, DatumGetDateADT(value));
			return (double) DatumGetDateADT(value) * (double) USECS_PER_DAY;
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			if (TIMESTAMP_NOT_FINITE(DatumGetTimestamp(value)))
				return copysign(INFINITY, (double) DatumGetTimestamp(value));
			return (double) DatumGetTimestamp(value);
		case TIMEOID:
			return (double) DatumGetTimeADT(value);
		default:
			return NAN;
	}
}

/* False unless the column's ends are known, are on a line, and may be seen by this role. */
static bool
find_span(const Filter *filter, const Var *column, Span *span)
{
	const ColumnStats *stats = column_stats(filter, column->varattno);

	if (!stats->has_range || !table_column_is_readable(filter->root, filter->rel, column->varattno))
		return false;
	span->min = position_of(stats->min, column->vartype);
	span->max = position_of(stats->max, column->vartype);
	return isfinite(span->max - span->min);
}

static double
not_null_share(const Filter *filter, const Var *column)
{
	const ColumnStats *stats = column_stats(filter, column->varattno);

	return stats->rows > 0 ? fmax(0, 1 - stats->nulls / stats->rows) : 1;
}

static bool
is_inequality(RegProcedure estimator)
{
	return estimator == F_SCALARLTSEL || estimator == F_SCALARLESEL || estimator == F_SCALARGTSEL ||
	       estimator == F_SCALARGESEL;
}

/* Operators are told apart by their restriction estimators, as PostgreSQL's own ranges are. */
static RegProcedure
operator_kind(const Node *predicate)
{
	if (!IsA(predicate, OpExpr) || list_length(((const OpExpr *) predicate)->args) != 2)
		return InvalidOid;
	return get_oprrest(((const OpExpr *) predicate)->opno);
}

static bool
as_bound(const Filter *filter, Node *predicate, Bound *bound)
{
	RegProcedure kind = operator_kind(predicate);

	if (!is_inequality(kind))
		return false;

	bool column_is_left = as_column(filter, get_leftop(predicate)) != NULL;
	Node *other = column_is_left ? get_rightop(predicate) : get_leftop(predicate);

	bound->column =
	    as_column(filter, column_is_left ? get_leftop(predicate) : get_rightop(predicate));
	if (bound->column == NULL || column_use(filter, other).columns > 0)
		return false;

	const Const *limit = as_constant(filter, other);

	bound->is_lower = (kind == F_SCALARGTSEL || kind == F_SCALARGESEL) == column_is_left;
	bound->is_inclusive = kind == F_SCALARLESEL || kind == F_SCALARGESEL;
	bound->position = limit != NULL ? position_of(limit->constvalue, limit->consttype) : NAN;
	return true;
}

/* The share of a span's values, spread evenly, that a bound lets through. */
static double
share_within(Span span, const Bound *bound)
{
	double inside = bound->is_lower ? span.max - bound->position : bound->position - span.min;

	if (span.max > span.min)
		return fmin(1, fmax(0, inside / (span.max - span.min)));
	return inside > 0 || (inside == 0 && bound->is_inclusive) ? 1 : 0;
}

static double
inequality_selectivity(const Filter *filter, Node *predicate)
{
	Bound bound;
	Span span;

	if (!as_bound(filter, predicate, &bound) || isnan(bound.position) ||
	    !find_span(filter, bound.column, &span))
		return UNKNOWN_RANGE_SELECTIVITY;
	return share_within(span, &bound) * not_null_share(filter, bound.column);
}

static double
between_selectivity(const Filter *filter, const Bound *a, const Bound *b)
{
	Span span;

	if (!isnan(a->position) && !isnan(b->position) && find_span(filter, a->column, &span))
		return fmax(0, share_within(span, a) + share_within(span, b) - 1) *
		       not_null_share(filter, a->column);
	if (a->is_inclusive && b->is_inclusive)
		return 1 / fmax(1, column_stats(filter, a->column->varattno)->ndv);
	return UNKNOWN_RANGE_SELECTIVITY * UNKNOWN_RANGE_SELECTIVITY;
}

static int
compare_values(const void *a, const void *b, void *arg)
{
	const ValueOrder *order = arg;

	return DatumGetInt32(FunctionCall2Coll(order->compare, order->collation, *(const Datum *) a,
	                                       *(const Datum *) b));
}

static int
count_distinct(Datum *values, int nvalues, Oid type, Oid collation)
{
	TypeCacheEntry *entry = lookup_type_cache(type, TYPECACHE_CMP_PROC_FINFO);
	ValueOrder order = {&entry->cmp_proc_finfo, collation};
	int distinct = 1;

	/* Anonymous records claim an order that their fields may lack. */
	if (nvalues < 2 || !OidIsValid(order.compare->fn_oid) || type == RECORDOID)
		return nvalues;
	qsort_arg(values, nvalues, sizeof(Datum), compare_values, &order);
	for (int i = 1; i < nvalues; i++)
		distinct += compare_values(&values[i - 1], &values[i], &order) != 0;
	return distinct;
}

/* The different values of an IN list that the column's minimum and maximum do not rule out. */
static int
count_possible_values(const Filter *filter, const ScalarArrayOpExpr *in, ArrayType *list)
{
	const Var *column = as_column(filter, linitial(in->args));
	Span span;
	bool has_span = column != NULL && find_span(filter, column, &span);
	const TypeCacheEntry *type = lookup_type_cache(ARR_ELEMTYPE(list), 0);
	Datum *values;
	bool *nulls;
	int nvalues;
	int npossible = 0;

	deconstruct_array(list, type->type_id, type->typlen, type->typbyval, type->typalign, &values,
	                  &nulls, &nvalues);
	for (int i = 0; i < nvalues; i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (nulls[i])
			continue;

		double position = position_of(values[i], type->type_id);

		if (!has_span || !(position < span.min || position > span.max))
			values[npossible++] = values[i];
	}
	if (OidIsValid(type->typcollation) && !OidIsValid(in->inputcollid))
		return npossible;
	return count_distinct(values, npossible, type->type_id, in->inputcollid);
}

static double
in_list_selectivity(const Filter *filter, const ScalarArrayOpExpr *in, double ndv)
{
	const Const *list = as_constant(filter, lsecond(in->args));

	if (list == NULL)
		return NO_STATISTICS_SELECTIVITY;

	int nvalues = count_possible_values(filter, in, DatumGetArrayTypeP(list->constvalue));

	return fmin(1, fmin(1, nvalues / ndv) * cbo_filter_in_factor);
}

static double
array_selectivity(const Filter *filter, const ScalarArrayOpExpr *test, double ndv)
{
	RegProcedure kind = get_oprrest(test->opno);

	if (test->useOr && kind == F_EQSEL)
		return in_list_selectivity(filter, test, ndv);
	if (!test->useOr && kind == F_NEQSEL)
		return 1 - in_list_selectivity(filter, test, ndv);
	return 1 / ndv;
}

static double
not_equal_selectivity(double ndv)
{
	return ndv > 1 ? (ndv - 1) / ndv : 1;
}

/* A predicate other than AND, OR and NOT. */
static double
simple_selectivity(const Filter *filter, Node *predicate)
{
	ColumnUse use = column_use(filter, predicate);
	RegProcedure kind = operator_kind(predicate);

	if (use.columns_with_statistics < use.columns)
		return NO_STATISTICS_SELECTIVITY;
	if (IsA(predicate, Var))
		return BOOLEAN_COLUMN_SELECTIVITY;
	if (IsA(predicate, ScalarArrayOpExpr))
		return array_selectivity(filter, (ScalarArrayOpExpr *) predicate, use.largest_ndv);
	if (IsA(predicate, NullTest) && ((NullTest *) predicate)->nulltesttype == IS_NOT_NULL)
	{
		const Var *column = as_column(filter, (Node *) ((NullTest *) predicate)->arg);

		return column != NULL ? not_null_share(filter, column)
		                      : not_equal_selectivity(use.largest_ndv);
	}
	if (kind == F_NEQSEL || IsA(predicate, DistinctExpr))
		return not_equal_selectivity(use.largest_ndv);
	if (is_inequality(kind))
		return inequality_selectivity(filter, predicate);
	return 1 / use.largest_ndv;
}

/* The index of the first bound from "start" on that closes the range that "bound" opens, or -1. */
static int
find_opposite_bound(const Bound *bounds, int start, int end, const Bound *bound)
{
	for (int i = start; i < end; i++)
	{
		if (bounds[i].column != NULL && bounds[i].column->varattno == bound->column->varattno &&
		    bounds[i].is_lower != bound->is_lower)
			return i;
	}
	return -1;
}

/* The parser has split each BETWEEN in two, so opposite bounds on a column are paired again. */
static double
and_selectivity(const Filter *filter, List *terms)
{
	Bound *bounds = palloc(list_length(terms) * sizeof(Bound));
	Node **bound_terms = palloc(list_length(terms) * sizeof(Node *));
	int nbounds = 0;
	double selectivity = 1;
	ListCell *cell;

	foreach (cell, terms)
	{
		if (as_bound(filter, lfirst(cell), &bounds[nbounds]))
			bound_terms[nbounds++] = lfirst(cell);
		else
			selectivity *= predicate_selectivity(filter, lfirst(cell));
	}
	for (int i = 0; i < nbounds; i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (bounds[i].column == NULL)
			continue;

		int opposite = find_opposite_bound(bounds, i + 1, nbounds, &bounds[i]);

		if (opposite < 0)
		{
			selectivity *= inequality_selectivity(filter, bound_terms[i]);
			continue;
		}
		selectivity *= between_selectivity(filter, &bounds[i], &bounds[opposite]);
		bounds[opposite].column = NULL;
	}
	return selectivity;
}

static double
or_selectivity(const Filter *filter, List *terms)
{
	double sum = 0;
	double failing_share = 1;
	ListCell *cell;

	foreach (cell, terms)
	{
		double selectivity = column_use(filter, lfirst(cell)).columns > 0
		                         ? predicate_selectivity(filter, lfirst(cell))
		                         : UNKNOWN_OR_TERM_SELECTIVITY;

		sum += selectivity;
		if (selectivity * filter->rows > 1 && selectivity < 1)
			failing_share *= 1 - selectivity;
	}
	if (column_use(filter, (Node *) terms).columns_with_statistics == 0)
		return fmin(1, sum);
	return 1 - failing_share;
}

static double
predicate_selectivity(const Filter *filter, Node *predicate)
{
	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	if (is_andclause(predicate))
		return and_selectivity(filter, ((BoolExpr *) predicate)->args);
	if (is_orclause(predicate))
		return or_selectivity(filter, ((BoolExpr *) predicate)->args);
	if (is_notclause(predicate))
		return 1 - predicate_selectivity(filter, (Node *) get_notclausearg(predicate));
	return simple_selectivity(filter, predicate);
}

double
hive_filter_selectivity(PlannerInfo *root, RelOptInfo *rel, double rows, List *predicates)
{
	Filter filter = {root, rel, rows, palloc0((rel->max_attr + 1) * sizeof(CachedColumn))};

	return and_selectivity(&filter, predicates);
}
