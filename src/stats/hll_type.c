/* The SQL type cbo.hll, whose values are encoded sketches, and its aggregates. */
#include "postgres.h"

#include <math.h>

#include "fmgr.h"
#include "utils/fmgrprotos.h"

#include "settings.h"
#include "stats/hll_type.h"
#include "stats/value_type.h"

PG_FUNCTION_INFO_V1(cbo_hll_in);
PG_FUNCTION_INFO_V1(cbo_hll_recv);
PG_FUNCTION_INFO_V1(cbo_hll_out);
PG_FUNCTION_INFO_V1(cbo_hll_send);
PG_FUNCTION_INFO_V1(cbo_hll_count);
PG_FUNCTION_INFO_V1(cbo_hll_add_value);
PG_FUNCTION_INFO_V1(cbo_hll_add_sketch);
PG_FUNCTION_INFO_V1(cbo_hll_combine);
PG_FUNCTION_INFO_V1(cbo_hll_final);
PG_FUNCTION_INFO_V1(cbo_hll_deserialize);

static const uint8 *
bytes_of(const bytea *value)
{
	return (const uint8 *) VARDATA_ANY(value);
}

static bytea *
validated(Datum datum, int error_code)
{
	bytea *value = DatumGetByteaPP(datum);
	const char *fault = sketch_hll_validate(bytes_of(value), VARSIZE_ANY_EXHDR(value));

	if (fault != NULL)
		ereport(ERROR, (errcode(error_code), errmsg("invalid value for type cbo.hll"),
		                errdetail("%s", fault),
		                errhint("Values come from cbo.hll_agg() and cbo.sketch().")));
	return value;
}

static Hll *
create_hll(MemoryContext context, int precision)
{
	return sketch_hll_init(MemoryContextAlloc(context, sketch_hll_size(precision)), precision);
}

static int
configured_precision(void)
{
	return sketch_hll_precision(cbo_ndv_error / 100);
}

/* Merges a value into a sketch, or into a new one if that is NULL. */
static Hll *
merge_datum(Hll *hll, Datum datum, MemoryContext context)
{
	bytea *value = validated(datum, ERRCODE_DATA_CORRUPTED);

	if (hll == NULL)
		hll = create_hll(context, sketch_hll_encoded_precision(bytes_of(value)));
	sketch_hll_merge_encoded(hll, bytes_of(value), VARSIZE_ANY_EXHDR(value));
	return hll;
}

Datum
stats_hll_datum(const Hll *hll)
{
	Size size = VARHDRSZ + sketch_hll_encoded_size(hll);
	bytea *value = palloc(size);

	SET_VARSIZE(value, size);
	sketch_hll_encode(hll, (uint8 *) VARDATA(value));
	return PointerGetDatum(value);
}

Datum
cbo_hll_in(PG_FUNCTION_ARGS)
{
	PG_RETURN_BYTEA_P(validated(byteain(fcinfo), ERRCODE_INVALID_TEXT_REPRESENTATION));
}

Datum
cbo_hll_recv(PG_FUNCTION_ARGS)
{
	PG_RETURN_BYTEA_P(validated(bytearecv(fcinfo), ERRCODE_INVALID_BINARY_REPRESENTATION));
}

Datum
cbo_hll_out(PG_FUNCTION_ARGS)
{
	return byteaout(fcinfo);
}

Datum
cbo_hll_send(PG_FUNCTION_ARGS)
{
	return byteasend(fcinfo);
}

Datum
cbo_hll_count(PG_FUNCTION_ARGS)
{
	double count =
	    rint(sketch_hll_count(merge_datum(NULL, PG_GETARG_DATUM(0), CurrentMemoryContext)));

	PG_RETURN_INT64(FLOAT8_FITS_IN_INT64(count) ? (int64) count : PG_INT64_MAX);
}

static MemoryContext
aggregate_context(FunctionCallInfo fcinfo)
{
	MemoryContext context;

	if (!AggCheckCallContext(fcinfo, &context))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		                errmsg("this function can be called only by its aggregate")));
	return context;
}

static Hll *
state_argument(FunctionCallInfo fcinfo, int position)
{
	return PG_ARGISNULL(position) ? NULL : (Hll *) PG_GETARG_POINTER(position);
}

static Datum
state_result(FunctionCallInfo fcinfo, Hll *state)
{
	fcinfo->isnull = state == NULL;
	return PointerGetDatum(state);
}

static ValueType *
argument_type(FunctionCallInfo fcinfo)
{
	if (fcinfo->flinfo->fn_extra == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);
		ValueType *type = palloc(sizeof(ValueType));

		value_type_init(type, get_fn_expr_argtype(fcinfo->flinfo, 1), PG_GET_COLLATION());
		fcinfo->flinfo->fn_extra = type;
		MemoryContextSwitchTo(caller);
	}
	return fcinfo->flinfo->fn_extra;
}

Datum
cbo_hll_add_value(PG_FUNCTION_ARGS)
{
	MemoryContext context = aggregate_context(fcinfo);
	Hll *state = state_argument(fcinfo, 0);

	if (PG_ARGISNULL(1))
		return state_result(fcinfo, state);

	ValueType *type = argument_type(fcinfo);
	Datum value = PG_GETARG_DATUM(1);

	if (value_is_toasted(type->length, value))
		value = PointerGetDatum(PG_DETOAST_DATUM(value));
	if (state == NULL)
		state = create_hll(context, configured_precision());
	sketch_hll_add(state, value_sketch_hash(type, value));
	return state_result(fcinfo, state);
}

Datum
cbo_hll_add_sketch(PG_FUNCTION_ARGS)
{
	MemoryContext context = aggregate_context(fcinfo);
	Hll *state = state_argument(fcinfo, 0);

	if (!PG_ARGISNULL(1))
		state = merge_datum(state, PG_GETARG_DATUM(1), context);
	return state_result(fcinfo, state);
}

Datum
cbo_hll_combine(PG_FUNCTION_ARGS)
{
	MemoryContext context = aggregate_context(fcinfo);
	Hll *state = state_argument(fcinfo, 0);
	const Hll *other = state_argument(fcinfo, 1);

	if (other == NULL)
		return state_result(fcinfo, state);
	if (state == NULL)
		state = create_hll(context, other->precision);
	sketch_hll_merge(state, other);
	return state_result(fcinfo, state);
}

/* Also serializes the state. No input gives an empty sketch, whose count is 0. */
Datum
cbo_hll_final(PG_FUNCTION_ARGS)
{
	(void) aggregate_context(fcinfo);

	const Hll *state = state_argument(fcinfo, 0);

	return stats_hll_datum(
	    state != NULL ? state : create_hll(CurrentMemoryContext, configured_precision()));
}

Datum
cbo_hll_deserialize(PG_FUNCTION_ARGS)
{
	(void) aggregate_context(fcinfo);
	PG_RETURN_POINTER(merge_datum(NULL, PG_GETARG_DATUM(0), CurrentMemoryContext));
}
