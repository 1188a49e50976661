/* cbo.status(), and the warning of CREATE EXTENSION: a session must not lack pg_cbo silently. */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_db_role_setting.h"
#include "commands/dbcommands.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "tcop/tcopprot.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/guc_tables.h"
#include "utils/rel.h"
#include "utils/varlena.h"

#include "admin/status.h"
#include "compat.h"
#include "settings.h"
#include "updater/updater.h"

#define LIBRARY_NAME "pg_cbo"
#define SESSION_PRELOAD "session_preload_libraries"
#define LOCAL_PRELOAD "local_preload_libraries"

/* The value that a new session would start with. */
typedef struct StartValue
{
	const char *value; /* NULL for the built-in default */
	bool is_for_role;  /* set by ALTER ROLE, which ALTER DATABASE cannot override */
} StartValue;

typedef struct Status
{
	bool active;
	const char *detail;
	const char *remedy; /* NULL if there is nothing to do */
} Status;

/* The start of the statement that loaded the library, or 0 if it was preloaded. */
static TimestampTz loading_statement = 0;

PG_FUNCTION_INFO_V1(cbo_status);
PG_FUNCTION_INFO_V1(cbo_warn_unless_preloaded);

void
cbo_status_init(void)
{
	if (debug_query_string != NULL)
		loading_statement = GetCurrentStatementStartTimestamp();
}

static char *
value_in_array(ArrayType *assignments, const char *name)
{
	Datum *items;
	int nitems;

	deconstruct_array(assignments, TEXTOID, -1, false, TYPALIGN_INT, &items, NULL, &nitems);
	for (int i = 0; i < nitems; i++)
	{
		char *assigned;
		char *value;

		ParseLongOption(TextDatumGetCString(items[i]), &assigned, &value);
		if (pg_strcasecmp(assigned, name) == 0)
			return value;
	}
	return NULL;
}

/* What ALTER DATABASE or ALTER ROLE stored for exactly this pair. InvalidOid means all. */
static char *
stored_value(Oid database, Oid role, const char *name)
{
	Relation catalog = table_open(DbRoleSettingRelationId, AccessShareLock);
	ScanKeyData keys[2];
	char *value = NULL;

	ScanKeyInit(&keys[0], Anum_pg_db_role_setting_setdatabase, BTEqualStrategyNumber, F_OIDEQ,
	            ObjectIdGetDatum(database));
	ScanKeyInit(&keys[1], Anum_pg_db_role_setting_setrole, BTEqualStrategyNumber, F_OIDEQ,
	            ObjectIdGetDatum(role));

	SysScanDesc scan =
	    systable_beginscan(catalog, DbRoleSettingDatidRolidIndexId, true, NULL, 2, keys);
	HeapTuple tuple = systable_getnext(scan);

	if (HeapTupleIsValid(tuple))
	{
		bool is_null;
		Datum assignments = heap_getattr(tuple, Anum_pg_db_role_setting_setconfig,
		                                 RelationGetDescr(catalog), &is_null);

		if (!is_null)
			value = value_in_array(DatumGetArrayTypeP(assignments), name);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return value;
}

static const char *
value_in_files(const char *name)
{
	ConfigVariable *head = NULL;
	ConfigVariable *tail = NULL;
	const char *value = NULL;

	ParseConfigFile(ConfigFileName, false, NULL, 0, 0, DEBUG2, &head, &tail);
	ParseConfigFile(psprintf("%s/%s", DataDir, PG_AUTOCONF_FILENAME), false, NULL, 0, 0, DEBUG2,
	                &head, &tail);
	for (const ConfigVariable *item = head; item != NULL; item = item->next)
	{
		if (!item->ignore && pg_strcasecmp(item->name, name) == 0)
			value = item->value;
	}
	return value;
}

/* A session that began with a value of its own has forgotten the server's. */
static const char *
server_value(const char *name)
{
	const struct config_generic *setting = cbo_find_setting(name);

	if (setting->reset_source > PGC_S_ARGV)
		return value_in_files(name);
	if (setting->vartype == PGC_BOOL)
		return ((const struct config_bool *) setting)->reset_val ? "on" : "off";
	return ((const struct config_string *) setting)->reset_val;
}

/* In the server's order of precedence. InvalidOid stands for a role without settings. */
static StartValue
start_value(Oid role, const char *name)
{
	const char *value = NULL;

	if (OidIsValid(role))
	{
		value = stored_value(MyDatabaseId, role, name);
		if (value == NULL)
			value = stored_value(InvalidOid, role, name);
		if (value != NULL)
			return (StartValue){value, true};
	}
	value = stored_value(MyDatabaseId, InvalidOid, name);
	if (value == NULL)
		value = stored_value(InvalidOid, InvalidOid, name);
	return (StartValue){value != NULL ? value : server_value(name), false};
}

static List *
split_libraries(const char *value)
{
	List *libraries = NIL;

	if (value == NULL || !SplitDirectoriesString(pstrdup(value), ',', &libraries))
		return NIL;
	return libraries;
}

static bool
lists_pg_cbo(const char *value)
{
	List *libraries = split_libraries(value);
	ListCell *cell;

	foreach (cell, libraries)
	{
		const char *separator = last_dir_separator(lfirst(cell));
		const char *file = separator != NULL ? separator + 1 : lfirst(cell);

		if (strcmp(file, LIBRARY_NAME) == 0 || strcmp(file, LIBRARY_NAME DLSUFFIX) == 0)
			return true;
	}
	return false;
}

/* The name of the setting that loads the library into the role's new sessions, or NULL. */
static const char *
preloading_setting(Oid role)
{
	if (lists_pg_cbo(shared_preload_libraries_string))
		return "shared_preload_libraries";
	if (lists_pg_cbo(start_value(role, SESSION_PRELOAD).value))
		return SESSION_PRELOAD;
	if (lists_pg_cbo(start_value(role, LOCAL_PRELOAD).value))
		return LOCAL_PRELOAD;
	return NULL;
}

/* The start of a statement that overrides "value" in this database. */
static char *
alter_command(Oid role, StartValue value)
{
	const char *database = quote_identifier(get_database_name(MyDatabaseId));

	if (!value.is_for_role)
		return psprintf("ALTER DATABASE %s", database);
	return psprintf("ALTER ROLE %s IN DATABASE %s",
	                quote_identifier(GetUserNameFromId(role, false)), database);
}

static char *
preload_remedy(Oid role)
{
	StartValue current = start_value(role, SESSION_PRELOAD);
	List *libraries = split_libraries(current.value);
	StringInfoData remedy;
	ListCell *cell;

	/* The statement repeats the other libraries, which not every role may see. */
	if (!has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_SETTINGS))
		return psprintf("-- Ask a superuser to add pg_cbo to " SESSION_PRELOAD " with %s",
		                alter_command(role, current));

	initStringInfo(&remedy);
	appendStringInfo(&remedy, "%s SET " SESSION_PRELOAD " = ", alter_command(role, current));
	foreach (cell, libraries)
	{
		if (*(const char *) lfirst(cell) != '\0')
			appendStringInfo(&remedy, "%s, ", quote_literal_cstr(lfirst(cell)));
	}
	appendStringInfoString(&remedy, "'" LIBRARY_NAME "';");
	return remedy.data;
}

static Status
new_session_status(Oid role)
{
	const char *setting = preloading_setting(role);
	StartValue enable = start_value(role, "cbo.enable");
	bool is_enabled = true;

	if (setting == NULL)
		return (Status){false, "pg_cbo is not preloaded", preload_remedy(role)};
	if (enable.value != NULL && parse_bool(enable.value, &is_enabled) && !is_enabled)
		return (Status){false, "cbo.enable is off",
		                psprintf("%s SET cbo.enable = on;", alter_command(role, enable))};
	return (Status){true, psprintf("pg_cbo is in %s", setting), NULL};
}

static Status
this_session_status(void)
{
	if (!cbo_enable)
		return (Status){false, "cbo.enable is off", "SET cbo.enable = on;"};
	if (loading_statement == 0)
		return (Status){true, "pg_cbo was preloaded", NULL};
	if (loading_statement == GetCurrentStatementStartTimestamp())
		return (Status){true, "this call loaded pg_cbo; it planned nothing before", NULL};
	return (Status){true, "an earlier statement loaded pg_cbo", NULL};
}

static void
put_status(const ReturnSetInfo *result, const char *scope, Status status)
{
	Datum values[] = {CStringGetTextDatum(scope), BoolGetDatum(status.active),
	                  CStringGetTextDatum(status.detail),
	                  status.remedy != NULL ? CStringGetTextDatum(status.remedy) : (Datum) 0};
	bool nulls[] = {false, false, false, status.remedy == NULL};

	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

Datum
cbo_status(PG_FUNCTION_ARGS)
{
	const ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	Status own = new_session_status(GetSessionUserId());
	Status others = new_session_status(InvalidOid);
	Status updater;

	InitMaterializedSRF(fcinfo, 0);
	put_status(result, "this session", this_session_status());
	put_status(result, "new sessions", own);
	if (others.active != own.active)
		put_status(result, "new sessions of other roles", others);
	updater.active = updater_status(&updater.detail, &updater.remedy);
	put_status(result, "background updater", updater);
	return (Datum) 0;
}

/* A warning, because an extension's script runs with notices turned off. */
Datum
cbo_warn_unless_preloaded(PG_FUNCTION_ARGS)
{
	if (preloading_setting(GetSessionUserId()) == NULL || preloading_setting(InvalidOid) == NULL)
		ereport(WARNING, (errcode(ERRCODE_WARNING),
		                  errmsg("pg_cbo is active in this session, but new sessions will lack it"),
		                  errhint("Add pg_cbo to " SESSION_PRELOAD ": SELECT * FROM cbo.status() "
		                          "gives the statement.")));
	PG_RETURN_VOID();
}
