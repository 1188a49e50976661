/*
 * The hints of a query id are the body of a function in pg_cbo's schema:
 *
 *     CREATE FUNCTION cbo."hints for 42"() ... AS $$SELECT 'MAPJOIN(t)', NULL, 'ann', '2026-...'$$
 *
 * A publication FOR ALL TABLES would list a table. The function depends on the extension and is no
 * member of it, so dumps have it and DROP EXTENSION removes it. It is read, and never called.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_proc.h"
#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "compat.h"
#include "hints/attached.h"
#include "hints/stored.h"
#include "stats/store.h"

#define NAME_START "hints for "
#define PAST_ALL_NAMES "hints for!"
#define BODY_START "SELECT "
#define SEPARATOR ", "

static char *
name_for(int64 query_id)
{
	return psprintf(NAME_START INT64_FORMAT, query_id);
}

static Oid
own_schema(void)
{
	return get_rel_namespace(stats_store_oid());
}

static bool
skip(const char **at, const char *expected)
{
	if (strncmp(*at, expected, strlen(expected)) != 0)
		return false;
	*at += strlen(expected);
	return true;
}

/* Reads NULL, or what quote_literal() wrote. */
static bool
read_literal(const char **at, const char **value)
{
	StringInfoData text;

	*value = NULL;
	if (skip(at, "NULL"))
		return true;
	if (!skip(at, "'") && !skip(at, "E'"))
		return false;
	initStringInfo(&text);
	for (; **at != '\0'; (*at)++)
	{
		if (SQL_STR_DOUBLE(**at, true) && (*at)[1] == **at)
			(*at)++;
		else if (**at == '\'')
			break;
		appendStringInfoCharMacro(&text, **at);
	}
	*value = text.data;
	return skip(at, "'");
}

static bool
read_function(HeapTuple tuple, TupleDesc columns, StoredHints *stored)
{
	const char *name = NameStr(((Form_pg_proc) GETSTRUCT(tuple))->proname);
	bool is_null;
	const char *at =
	    TextDatumGetCString(heap_getattr(tuple, Anum_pg_proc_prosrc, columns, &is_null));

	stored->query_id = strtoi64(name + strlen(NAME_START), NULL, 10);
	for (int i = 0; i < STORED_FIELDS; i++)
		if (!skip(&at, i == 0 ? BODY_START : SEPARATOR) || !read_literal(&at, &stored->fields[i]))
			return false;
	return strcmp(name, name_for(stored->query_id)) == 0 && stored->fields[STORED_HINTS] != NULL &&
	       strlen(stored->fields[STORED_HINTS]) <= HINTS_MAX_BYTES;
}

/* Others may be able to create functions in the schema, but not to give them such an owner. */
static bool
is_trusted(Oid owner)
{
	Datum store = ObjectIdGetDatum(stats_store_oid());

	return superuser_arg(owner) || owner == GetSysCacheOid1(RELOID, Anum_pg_class_relowner, store);
}

void
stored_hints_scan(StoredHintsVisitor visit, void *state)
{
	MemoryContext scratch =
	    AllocSetContextCreate(CurrentMemoryContext, "pg_cbo stored hints", ALLOCSET_DEFAULT_SIZES);
	Relation catalog = table_open(ProcedureRelationId, AccessShareLock);
	Oid schema = own_schema();
	NameData bounds[2];
	ScanKeyData keys[2];
	HeapTuple tuple;

	namestrcpy(&bounds[0], NAME_START);
	namestrcpy(&bounds[1], PAST_ALL_NAMES);
	ScanKeyInit(&keys[0], Anum_pg_proc_proname, BTGreaterStrategyNumber, F_NAMEGT,
	            NameGetDatum(&bounds[0]));
	ScanKeyInit(&keys[1], Anum_pg_proc_proname, BTLessStrategyNumber, F_NAMELT,
	            NameGetDatum(&bounds[1]));

	SysScanDesc scan =
	    systable_beginscan(catalog, ProcedureNameArgsNspIndexId, true, NULL, 2, keys);

	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Form_pg_proc function = (Form_pg_proc) GETSTRUCT(tuple);
		MemoryContext caller = MemoryContextSwitchTo(scratch);
		StoredHints stored;

		CHECK_FOR_INTERRUPTS();
		if (function->pronamespace == schema && function->pronargs == 0 &&
		    is_trusted(function->proowner) &&
		    read_function(tuple, RelationGetDescr(catalog), &stored))
			visit(&stored, state);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	MemoryContextDelete(scratch);
}

static void
run(const char *command)
{
	SPI_connect();
	if (SPI_execute(command, false, 0) != SPI_OK_UTILITY)
		elog(ERROR, "could not run: %s", command);
	SPI_finish();
}

static char *
signature_for(int64 query_id)
{
	return psprintf(
	    "%s()", quote_qualified_identifier(get_namespace_name(own_schema()), name_for(query_id)));
}

void
stored_hints_add(const StoredHints *stored)
{
	const char *function = signature_for(stored->query_id);
	StringInfoData body;

	initStringInfo(&body);
	for (int i = 0; i < STORED_FIELDS; i++)
		appendStringInfo(&body, "%s%s", i == 0 ? BODY_START : SEPARATOR,
		                 stored->fields[i] != NULL ? quote_literal_cstr(stored->fields[i])
		                                           : "NULL");
	run(psprintf("CREATE FUNCTION %s RETURNS record LANGUAGE sql AS %s", function,
	             quote_literal_cstr(body.data)));
	run(psprintf("ALTER FUNCTION %s DEPENDS ON EXTENSION pg_cbo", function));
}

bool
stored_hints_remove(int64 query_id)
{
	if (!SearchSysCacheExists3(PROCNAMEARGSNSP, CStringGetDatum(name_for(query_id)),
	                           PointerGetDatum(buildoidvector(NULL, 0)),
	                           ObjectIdGetDatum(own_schema())))
		return false;
	run(psprintf("DROP ROUTINE %s", signature_for(query_id)));
	return true;
}
