/* Decides which expressions a view may store, and notices when their meaning changes. */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_language.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"
#include "utils/syscache.h"

#include "compat.h"
#include "matview/calls.h"
#include "stats/composite.h"
#include "trees/volatility.h"

typedef struct Collection
{
	Calls *calls;
	const char *flaw;
	const Node *taken_apart; /* the operand of the last selection of a field */
} Collection;

/* Where these built-in functions are not immutable, it is because of settings alone. */
static const char *const calendar_functions[] = {"date",
                                                 "date_part",
                                                 "date_trunc",
                                                 "extract",
                                                 "time",
                                                 "timestamp",
                                                 "timestamptz",
                                                 "timestamptz_mi_interval",
                                                 "timestamptz_pl_interval",
                                                 NULL};
static const char *const formatting_functions[] = {
    "date_out", "interval_out", "quote_ident", "timestamp_out", "timestamptz_out", "to_char", NULL};

/* These are marked immutable, but heed the time zone or the session's names for zones. */
static const char *const zoned_functions[] = {"age", "date_add", "date_subtract", NULL};

/* Some other output functions heed settings although they are marked immutable. */
static const char *const fixed_output_functions[] = {
    "boolout",     "bpcharout", "int2out",  "int4out",    "int8out",
    "numeric_out", "textout",   "uuid_out", "varcharout", NULL};

static const struct
{
	const char *name;
	int set;
} settings[] = {
    {"TimeZone", SETTINGS_OF_TIME_ZONE},  {"timezone_abbreviations", SETTINGS_OF_TIME_ZONE},
    {"DateStyle", SETTINGS_OF_FORMAT},    {"IntervalStyle", SETTINGS_OF_FORMAT},
    {"bytea_output", SETTINGS_OF_FORMAT}, {"extra_float_digits", SETTINGS_OF_FORMAT},
    {"lc_monetary", SETTINGS_OF_FORMAT},  {"lc_numeric", SETTINGS_OF_FORMAT},
    {"lc_time", SETTINGS_OF_FORMAT},      {"quote_all_identifiers", SETTINGS_OF_FORMAT}};

static bool
is_named(const FormData_pg_proc *function, const char *const *names)
{
	while (*names != NULL && strcmp(*names, NameStr(function->proname)) != 0)
		names++;
	return *names != NULL;
}

static bool
handles_timestamptz(const FormData_pg_proc *function)
{
	for (int i = 0; i < function->pronargs; i++)
		if (function->proargtypes.values[i] == TIMESTAMPTZOID)
			return true;
	return function->prorettype == TIMESTAMPTZOID;
}

static bool
note_builtin(Calls *calls, const FormData_pg_proc *function)
{
	bool formats = is_named(function, formatting_functions);
	bool compares_times =
	    function->prorettype == BOOLOID && function->pronargs == 2 && handles_timestamptz(function);

	if (formats ||
	    (function->prorettype == CSTRINGOID && !is_named(function, fixed_output_functions)))
		calls->settings |= SETTINGS_OF_FORMAT;
	if (function->provolatile == PROVOLATILE_IMMUTABLE && !is_named(function, zoned_functions))
		return true;
	if (handles_timestamptz(function))
		calls->settings |= SETTINGS_OF_TIME_ZONE;
	if (function->provolatile == PROVOLATILE_STABLE)
		return formats || compares_times || is_named(function, calendar_functions);
	return function->provolatile == PROVOLATILE_IMMUTABLE;
}

/* jsonb_object_agg is marked immutable, though its step spells out times by the session's zone. */
static bool
has_mutable_step(Oid aggregate)
{
	HeapTuple tuple = SearchSysCacheCopy1(AGGFNOID, ObjectIdGetDatum(aggregate));

	return HeapTupleIsValid(tuple) &&
	       func_volatile(((Form_pg_aggregate) GETSTRUCT(tuple))->aggtransfn) !=
	           PROVOLATILE_IMMUTABLE;
}

static bool function_has_flaw(Oid oid, void *context);

/* A user's aggregate is marked immutable whatever it is made of. */
static bool
aggregate_has_flaw(Oid oid, Collection *collection)
{
	HeapTuple tuple = SearchSysCacheCopy1(AGGFNOID, ObjectIdGetDatum(oid));

	if (!HeapTupleIsValid(tuple))
		return false;

	const FormData_pg_aggregate *aggregate = (Form_pg_aggregate) GETSTRUCT(tuple);
	Oid parts[] = {aggregate->aggtransfn, aggregate->aggfinalfn, aggregate->aggcombinefn};

	for (size_t i = 0; i < lengthof(parts); i++)
		if (OidIsValid(parts[i]) && function_has_flaw(parts[i], collection))
			return true;
	return false;
}

static bool
function_has_flaw(Oid oid, void *context)
{
	Collection *collection = context;
	Calls *calls = collection->calls;

	if (list_member_oid(calls->functions, oid))
		return false;
	calls->functions = lappend_oid(calls->functions, oid);

	HeapTuple tuple = SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(oid));

	if (!HeapTupleIsValid(tuple))
	{
		collection->flaw = "a function that it calls was dropped";
		return true;
	}

	const FormData_pg_proc *function = (Form_pg_proc) GETSTRUCT(tuple);
	bool is_builtin = oid < FirstNormalObjectId;

	if (is_builtin ? !note_builtin(calls, function) || has_mutable_step(oid)
	               : function->provolatile != PROVOLATILE_IMMUTABLE)
	{
		collection->flaw = psprintf("it calls %s, which is not immutable", format_procedure(oid));
		return true;
	}
	if (is_builtin)
		return false;
	if (function->prokind == PROKIND_AGGREGATE)
	{
		calls->has_user_code |= !superuser_arg(function->proowner);
		return aggregate_has_flaw(oid, collection);
	}
	calls->has_user_code |=
	    function->prolang != ClanguageId && function->prolang != INTERNALlanguageId;
	return false;
}

/* Proofs rely on the commutator and the negator that an operator's owner has declared. */
static void
note_operator(Calls *calls, Oid opno)
{
	if (opno < FirstNormalObjectId)
		return;

	HeapTuple tuple = SearchSysCacheCopy1(OPEROID, ObjectIdGetDatum(opno));

	calls->has_user_code |=
	    !HeapTupleIsValid(tuple) || !superuser_arg(((Form_pg_operator) GETSTRUCT(tuple))->oprowner);
}

/* A zone's name may be an abbreviation, whose meaning the session chooses. */
static void
note_zone_names(Calls *calls, const FuncExpr *call)
{
	const Const *zone;

	switch (call->funcid)
	{
		case F_TIMEZONE_TEXT_TIMESTAMP:
		case F_TIMEZONE_TEXT_TIMESTAMPTZ:
			zone = linitial(call->args);
			break;
		case F_DATE_TRUNC_TEXT_TIMESTAMPTZ_TEXT:
		case F_MAKE_TIMESTAMPTZ_INT4_INT4_INT4_INT4_INT4_FLOAT8_TEXT:
			zone = llast(call->args);
			break;
		default:
			return;
	}

	const char *name =
	    IsA(zone, Const) && !zone->constisnull ? TextDatumGetCString(zone->constvalue) : "";

	if (strchr(name, '/') == NULL && pg_strcasecmp(name, "UTC") != 0)
		calls->settings |= SETTINGS_OF_TIME_ZONE;
}

static const char *
flaw_of_node(Node *node, Calls *calls)
{
	switch (nodeTag(node))
	{
		case T_Var:
			return ((Var *) node)->varattno > 0 ? NULL : "it reads a system column or a whole row";
		case T_OpExpr:
		case T_DistinctExpr:
		case T_NullIfExpr:
			note_operator(calls, ((OpExpr *) node)->opno);
			return NULL;
		case T_ScalarArrayOpExpr:
			note_operator(calls, ((ScalarArrayOpExpr *) node)->opno);
			return NULL;
		case T_FuncExpr:
			note_zone_names(calls, (FuncExpr *) node);
			return NULL;
		case T_SQLValueFunction:
			return "it depends on the current time or on the session";
		case T_CoerceToDomain:
			return "it casts to a domain";
		case T_Aggref:
		case T_ArrayCoerceExpr:
		case T_ArrayExpr:
		case T_BoolExpr:
		case T_BooleanTest:
		case T_CaseExpr:
		case T_CaseTestExpr:
		case T_CoalesceExpr:
		case T_CoerceViaIO:
		case T_CollateExpr:
		case T_Const:
		case T_FieldSelect:
		case T_List:
		case T_MinMaxExpr:
		case T_NullTest:
		case T_RelabelType:
		case T_RowExpr:
		case T_SortGroupClause:
		case T_SubscriptingRef:
		case T_TargetEntry:
			return NULL;
		default:
			return "it has a kind of expression that pg_cbo does not match";
	}
}

/* ALTER TYPE changes how such values compare, and whether they are null, and writes no row. */
static bool
yields_composite(const Node *node)
{
	return (IsA(node, Var) || IsA(node, FieldSelect) || IsA(node, FuncExpr) ||
	        IsA(node, RowExpr)) &&
	       composites_in(exprType(node)) != NIL;
}

static bool
has_flaw(Node *node, Collection *collection)
{
	if (node == NULL)
		return false;
	collection->flaw = flaw_of_node(node, collection->calls);
	if (collection->flaw == NULL && node != collection->taken_apart && yields_composite(node))
		collection->flaw = "it uses a composite value other than by its fields";
	if (IsA(node, FieldSelect))
		collection->taken_apart = (Node *) ((FieldSelect *) node)->arg;
	return collection->flaw != NULL ||
	       check_functions_in_node(node, function_has_flaw, collection) ||
	       (IsA(node, FuncExpr) &&
	        has_flaw((Node *) omitted_arguments((FuncExpr *) node), collection)) ||
	       expression_tree_walker(node, has_flaw, collection);
}

const char *
calls_collect(Calls *calls, Node *expression)
{
	Collection collection = {.calls = calls};

	has_flaw(expression, &collection);
	return collection.flaw;
}

static uint64
hash_text(uint64 hash, const char *text)
{
	return hash_combine64(hash, hash_bytes_extended((const uint8 *) text, (int) strlen(text), 0));
}

static char *
source_of(HeapTuple function)
{
	bool is_null;
	Datum body = SysCacheGetAttr(PROCOID, function, Anum_pg_proc_prosqlbody, &is_null);

	if (is_null)
		body = SysCacheGetAttr(PROCOID, function, Anum_pg_proc_prosrc, &is_null);
	return TextDatumGetCString(body);
}

static char *
lowercase(char *text)
{
	for (char *letter = text; *letter != '\0'; letter++)
		*letter = (char) pg_ascii_tolower((unsigned char) *letter);
	return text;
}

/* The server does not track what a body of text calls, so any mention of a function counts. */
static List *
add_mentioned_functions(List *functions, const char *source)
{
	Relation catalog = table_open(ProcedureRelationId, AccessShareLock);
	ScanKeyData key;
	HeapTuple tuple;

	ScanKeyInit(&key, Anum_pg_proc_oid, BTGreaterEqualStrategyNumber, F_OIDGE,
	            ObjectIdGetDatum(FirstNormalObjectId));

	SysScanDesc scan = systable_beginscan(catalog, ProcedureOidIndexId, true, NULL, 1, &key);

	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		const FormData_pg_proc *function = (Form_pg_proc) GETSTRUCT(tuple);

		CHECK_FOR_INTERRUPTS();
		if (strstr(source, lowercase(pstrdup(NameStr(function->proname)))) != NULL ||
		    strstr(source, psprintf("funcid %u ", function->oid)) != NULL)
			functions = list_append_unique_oid(functions, function->oid);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return functions;
}

uint64
calls_hash_functions(const Calls *calls)
{
	List *functions = list_copy(calls->functions);
	uint64 hash = 0;

	for (int i = 0; i < list_length(functions); i++)
	{
		Oid oid = list_nth_oid(functions, i);
		HeapTuple tuple =
		    oid >= FirstNormalObjectId ? SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(oid)) : NULL;

		if (!HeapTupleIsValid(tuple))
			continue;

		Oid language = ((Form_pg_proc) GETSTRUCT(tuple))->prolang;
		char *source = source_of(tuple);

		/* Its xmin also shows a function that was changed during a refresh, and changed back. */
		hash = hash_text(hash_combine64(hash, HeapTupleHeaderGetRawXmin(tuple->t_data)), source);
		if (language != ClanguageId && language != INTERNALlanguageId)
			functions = add_mentioned_functions(functions, lowercase(source));
	}
	return hash;
}

uint64
calls_hash_settings(const Calls *calls)
{
	uint64 hash = 0;

	for (size_t i = 0; i < lengthof(settings); i++)
		if (calls->settings & settings[i].set)
			hash = hash_text(hash, GetConfigOption(settings[i].name, false, false));
	return hash;
}
