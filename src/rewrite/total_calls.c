/* Knows which functions, operators and aggregates are total: they raise no error on any row. */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "compat.h"
#include "rewrite/total_calls.h"

bool
oid_is_builtin(Oid oid)
{
	return oid < FirstGenbkiObjectId;
}

bool
anyone_may_execute(Oid function)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", function);

	bool has_default_privileges = heap_attisnull(tuple, Anum_pg_proc_proacl, NULL);

	ReleaseSysCache(tuple);
	return has_default_privileges;
}

/* Comparing these looks up their elements' operators, which need not exist. */
static bool
is_container(Oid type)
{
	return type_is_rowtype(type) || OidIsValid(get_base_element_type(type));
}

static bool
is_aggregate_named(const Aggref *aggregate, const char *const *names)
{
	if (!oid_is_builtin(aggregate->aggfnoid))
		return false;

	const char *name = get_func_name(aggregate->aggfnoid);

	while (*names != NULL && strcmp(*names, name) != 0)
		names++;
	return *names != NULL;
}

bool
aggregate_is_count(const Aggref *aggregate)
{
	return aggregate->aggfnoid == F_COUNT_ || aggregate->aggfnoid == F_COUNT_ANY;
}

bool
aggregate_ignores_duplicates(const Aggref *aggregate)
{
	static const char *const names[] = {"min",     "max",    "bool_and", "bool_or",
	                                    "bit_and", "bit_or", "every",    NULL};

	return is_aggregate_named(aggregate, names);
}

bool
aggregate_is_total(const Aggref *aggregate)
{
	static const char *const arithmetic[] = {"sum",        "avg",         "stddev",
	                                         "stddev_pop", "variance",    "var_pop",
	                                         "var_samp",   "stddev_samp", NULL};

	if (aggregate->agglevelsup > 0 || aggregate->aggorder != NIL)
		return false;
	if (aggregate->aggstar)
		return aggregate_is_count(aggregate);

	Oid type = aggregate->args != NIL ? linitial_oid(aggregate->aggargtypes) : InvalidOid;

	if (!OidIsValid(type) || is_container(type) ||
	    (type_is_collatable(type) && !OidIsValid(aggregate->inputcollid)))
		return false;
	if (aggregate_is_count(aggregate))
		return true;
	if (aggregate_ignores_duplicates(aggregate))
		return type != BITOID;

	/* Sums of floats, money and intervals can overflow. */
	return (type == INT2OID || type == INT4OID || type == INT8OID || type == NUMERICOID) &&
	       is_aggregate_named(aggregate, arithmetic);
}

bool
is_positive_constant(Node *node)
{
	const Const *constant = (Const *) strip_implicit_coercions(node);

	if (!IsA(constant, Const) || constant->constisnull)
		return false;
	switch (constant->consttype)
	{
		case INT4OID:
			return DatumGetInt32(constant->constvalue) > 0;
		case INT8OID:
			return DatumGetInt64(constant->constvalue) > 0;
		case NUMERICOID:
			return DatumGetBool(DirectFunctionCall2(numeric_gt, constant->constvalue,
			                                        NumericGetDatum(int64_to_numeric(0))));
		default:
			return false;
	}
}

/* LIKE fails on a pattern that ends in its escape character. */
static bool
is_complete_pattern(Node *node)
{
	const Const *constant = (Const *) node;

	if (!IsA(node, Const) || constant->constisnull || constant->consttype != TEXTOID)
		return false;

	const char *pattern = TextDatumGetCString(constant->constvalue);

	return pattern[0] == '\0' || pattern[strlen(pattern) - 1] != '\\';
}

static bool
is_calendar_field(Node *node)
{
	static const char *const fields[] = {"year", "quarter", "month", "week", "day", "dow", "doy"};
	const Const *constant = (Const *) node;

	if (!IsA(node, Const) || constant->constisnull)
		return false;
	for (size_t i = 0; i < lengthof(fields); i++)
	{
		if (pg_strcasecmp(TextDatumGetCString(constant->constvalue), fields[i]) == 0)
			return true;
	}
	return false;
}

bool
function_is_total(Oid function, Oid collation, List *args)
{
	if (args != NIL && !OidIsValid(collation) && type_is_collatable(exprType(linitial(args))))
		return false;
	switch (function)
	{
		case F_NUMERIC_ADD:
		case F_NUMERIC_SUB:
		case F_NUMERIC_MUL:
		case F_NUMERIC_UMINUS:
		case F_ABS_NUMERIC:
		case F_ROUND_NUMERIC:
		case F_ROUND_NUMERIC_INT4:
		case F_NUMERIC_INT2:
		case F_NUMERIC_INT4:
		case F_NUMERIC_INT8:
		case F_TEXT_BPCHAR:
		case F_TEXTCAT:
		case F_LOWER_TEXT:
		case F_UPPER_TEXT:
		case F_LENGTH_TEXT:
		case F_LENGTH_BPCHAR:
			return true;
		case F_NUMERIC_DIV:
		case F_NUMERIC_MOD:
		case F_INT4DIV:
		case F_INT4MOD:
		case F_INT8DIV:
		case F_INT8MOD:
		case F_INT24DIV:
		case F_INT84DIV:
		case F_SUBSTR_TEXT_INT4_INT4:
		case F_SUBSTRING_TEXT_INT4_INT4:
			return is_positive_constant(llast(args));
		case F_EXTRACT_TEXT_DATE:
		case F_EXTRACT_TEXT_TIMESTAMP:
		case F_EXTRACT_TEXT_TIMESTAMPTZ:
			return is_calendar_field(linitial(args));
		case F_TEXTLIKE:
		case F_TEXTNLIKE:
		case F_TEXTICLIKE:
		case F_TEXTICNLIKE:
		case F_BPCHARLIKE:
		case F_BPCHARNLIKE:
			return is_complete_pattern(llast(args)) && get_collation_isdeterministic(collation);
		default:
			return get_func_leakproof(function) && func_volatile(function) != PROVOLATILE_VOLATILE;
	}
}

/* An index must be able to compare any two values of its type. */
bool
operator_is_total(Oid opno, Oid collation, List *args)
{
	Oid type = exprType(linitial(args));

	if (function_is_total(get_opcode(opno), collation, args))
		return true;
	if (is_container(type) || (type_is_collatable(type) && !OidIsValid(collation)))
		return false;

	Oid family = lookup_type_cache(getBaseType(type), TYPECACHE_BTREE_OPFAMILY)->btree_opf;

	return op_volatile(opno) != PROVOLATILE_VOLATILE &&
	       (op_in_opfamily(opno, family) || op_in_opfamily(get_negator(opno), family));
}
