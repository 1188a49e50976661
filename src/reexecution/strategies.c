/* The settings of re-execution that need parsing: its strategies, and the overlay. */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "utils/varlena.h"

#include "compat.h"
#include "reexecution/strategies.h"

#define STRATEGY_REOPTIMIZE 1
#define STRATEGY_OVERLAY 2

typedef struct Assignment
{
	const char *name;
	const char *value;
} Assignment;

static char *strategies_text;
static char *overlay_text;
static int strategies;
static bool is_defined; /* a value that was set before the library loaded must not fail the load */

/* Returns -1, with the details for a check hook, if it is no list of strategies. */
static int
parse_strategies(const char *value)
{
	List *names;
	int parsed = 0;
	ListCell *cell;

	if (!SplitIdentifierString(pstrdup(value), ',', &names))
	{
		GUC_check_errdetail("It must be a list with commas between its items.");
		return -1;
	}
	foreach (cell, names)
	{
		if (strcmp(lfirst(cell), "reoptimize") == 0)
			parsed |= STRATEGY_REOPTIMIZE;
		else if (strcmp(lfirst(cell), "overlay") == 0)
			parsed |= STRATEGY_OVERLAY;
		else
		{
			GUC_check_errdetail("There is no strategy \"%s\".", (char *) lfirst(cell));
			GUC_check_errhint("The strategies are \"reoptimize\" and \"overlay\".");
			return -1;
		}
	}
	return parsed;
}

static bool
strategies_check(char **value, void **extra, GucSource source)
{
	int parsed = parse_strategies(*value);

	if (parsed < 0 || (*extra = compat_setting_extra(sizeof(int))) == NULL)
		return false;
	*(int *) *extra = parsed;
	return true;
}

static void
strategies_assign(const char *value, void *extra)
{
	strategies = *(int *) extra;
}

bool
strategy_reoptimizes(void)
{
	return (strategies & STRATEGY_REOPTIMIZE) != 0;
}

bool
strategy_overlays(void)
{
	return (strategies & STRATEGY_OVERLAY) != 0 && overlay_text[0] != '\0';
}

static char *
trimmed(char *text)
{
	char *start = text + strspn(text, " \t\r\n");
	size_t length = strlen(start);

	while (length > 0 && strchr(" \t\r\n", start[length - 1]) != NULL)
		start[--length] = '\0';
	return start;
}

static bool
parse_overlay(const char *overlay, List **assignments)
{
	char *rest = trimmed(pstrdup(overlay));

	*assignments = NIL;
	while (*rest != '\0')
	{
		char *item = rest;

		rest += strcspn(rest, ",");
		if (*rest != '\0')
			*rest++ = '\0';

		char *equals = strchr(item, '=');
		Assignment *assignment = palloc(sizeof(Assignment));

		if (equals == NULL)
			return false;
		*equals = '\0';
		*assignment = (Assignment){trimmed(item), trimmed(equals + 1)};
		*assignments = lappend(*assignments, assignment);
	}
	return true;
}

/* The settings that EXPLAIN lists change plans. Only search_path could change an answer too. */
static bool
changes_only_plans(const char *name)
{
	return (GetConfigOptionFlags(name, true) & GUC_EXPLAIN) != 0 &&
	       pg_strcasecmp(name, "search_path") != 0;
}

static bool
assign_as(Oid role, const Assignment *assignment, bool takes_effect, int level)
{
	return set_config_option_ext(assignment->name, assignment->value,
	                             superuser_arg(role) ? PGC_SUSET : PGC_USERSET, PGC_S_SESSION, role,
	                             GUC_ACTION_SAVE, takes_effect, level, false) != 0;
}

/*
 * Inside a SECURITY DEFINER function either the session or the function may have set the overlay,
 * and neither must gain the other's rights. So both must be allowed.
 */
static void
assign(const Assignment *assignment, bool takes_effect, int level)
{
	if (!changes_only_plans(assignment->name))
		ereport(level, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		        errmsg("\"%s\" cannot be part of cbo.reexecution_overlay", assignment->name),
		        errhint("Name settings that steer plans, such as work_mem or enable_nestloop."));
	else if (GetUserId() == GetOuterUserId() || assign_as(GetUserId(), assignment, false, level))
		assign_as(GetOuterUserId(), assignment, takes_effect, level);
}

static bool
overlay_check(char **value, void **extra, GucSource source)
{
	List *assignments;
	ListCell *cell;

	if (!parse_overlay(*value, &assignments))
	{
		GUC_check_errdetail("Each item must be a name, \"=\" and a value.");
		GUC_check_errhint("Write, for example, 'work_mem = 256MB, enable_nestloop = off'.");
		return false;
	}

	/* Elsewhere there may be no role yet, nor all settings. They are checked again at each use. */
	if (source >= PGC_S_INTERACTIVE && IsTransactionState() && !IsParallelWorker() && is_defined)
		foreach (cell, assignments)
			assign(lfirst(cell), false, ERROR);
	return true;
}

int
overlay_begin(void)
{
	List *assignments;
	ListCell *cell;

	if (!strategy_overlays() || !parse_overlay(overlay_text, &assignments))
		return 0;

	int level = NewGUCNestLevel();

	foreach (cell, assignments)
		assign(lfirst(cell), true, WARNING);
	return level;
}

void
overlay_end(int level)
{
	if (level > 0)
		AtEOXact_GUC(true, level);
}

void
reexecution_settings_define(void)
{
	DefineCustomStringVariable("cbo.reexecution_strategies",
	                           "Lists what a second run does differently: reoptimize, overlay.",
	                           NULL, &strategies_text, "reoptimize, overlay", PGC_USERSET,
	                           GUC_LIST_INPUT | GUC_EXPLAIN, strategies_check, strategies_assign,
	                           NULL);
	DefineCustomStringVariable("cbo.reexecution_overlay",
	                           "Lists the settings of a second run, each as name = value.", NULL,
	                           &overlay_text, "", PGC_USERSET, 0, overlay_check, NULL, NULL);
	is_defined = true;
}
