/*
 * Recognises the commonest filter, a comparison of an integer, date or time with a constant. Tested
 * in a plain loop it is twenty times faster than through the executor, and buys that much sample.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "estimate/integer_range.h"

static bool
is_integer(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID;
}

/* The bytes of a type whose order is that of a signed integer, or 0. */
static int
integer_size(Oid type)
{
	switch (type)
	{
		case INT2OID:
			return 2;
		case INT4OID:
		case DATEOID:
			return 4;
		case INT8OID:
		case TIMEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return FLOAT8PASSBYVAL ? 8 : 0;
		default:
			return 0;
	}
}

static inline int64
integer_value(Datum value, int size)
{
	int unused_bits = 64 - 8 * size;

	return (int64) ((uint64) value << unused_bits) >> unused_bits;
}

bool
integer_range_of(const Expr *clause, IntegerRange *range)
{
	const OpExpr *comparison = (const OpExpr *) clause;

	if (!IsA(clause, OpExpr) || list_length(comparison->args) != 2)
		return false;

	bool is_flipped = IsA(linitial(comparison->args), Const);
	const Var *column = list_nth(comparison->args, is_flipped ? 1 : 0);
	const Const *bound = list_nth(comparison->args, is_flipped ? 0 : 1);

	if (!IsA(column, Var) || !IsA(bound, Const) || bound->constisnull ||
	    integer_size(column->vartype) == 0 || integer_size(bound->consttype) == 0 ||
	    (column->vartype != bound->consttype &&
	     !(is_integer(column->vartype) && is_integer(bound->consttype))))
		return false;

	Oid family = lookup_type_cache(column->vartype, TYPECACHE_BTREE_OPFAMILY)->btree_opf;
	int strategy = get_op_opfamily_strategy(comparison->opno, family);
	int64 value = integer_value(bound->constvalue, integer_size(bound->consttype));

	if (strategy == InvalidStrategy || value == PG_INT64_MIN || value == PG_INT64_MAX)
		return false;
	if (is_flipped)
		strategy = BTMaxStrategyNumber + 1 - strategy;
	range->low = strategy < BTEqualStrategyNumber ? PG_INT64_MIN
	                                              : value + (strategy == BTGreaterStrategyNumber);
	range->high = strategy > BTEqualStrategyNumber ? PG_INT64_MAX
	                                               : value - (strategy == BTLessStrategyNumber);
	return true;
}

int
integer_range_apply(IntegerRange range, const SampleColumn *column, Oid type, uint16 *rows,
                    int nrows)
{
	const uint16 *codes = column->codes;
	const Datum *values = column->values;
	uint64 width = (uint64) range.high - (uint64) range.low;
	int size = integer_size(type);
	int kept = 0;

	if (range.low > range.high)
		return 0;
	for (int i = 0; i < nrows; i++)
	{
		uint16 row = rows[i];
		uint16 code = codes[row];

		rows[kept] = row;
		kept += (code >= SAMPLE_FIRST_CODE) &
		        ((uint64) integer_value(values[code], size) - (uint64) range.low <= width);
	}
	return kept;
}
