/* Every difference between the supported servers, 15 to 18, lives here. */
#ifndef CBO_COMPAT_H
#define CBO_COMPAT_H

#if PG_VERSION_NUM < 150000 || PG_VERSION_NUM >= 190000
#error "pg_cbo supports PostgreSQL 15 to 18"
#endif

/* ---- Storage and catalogs ---- */

/* ---- Planner ---- */

/* ---- Settings ---- */

#include "utils/guc_tables.h"

/* The setting must exist. */
static inline const struct config_generic *
cbo_find_setting(const char *name)
{
#if PG_VERSION_NUM >= 160000
	return find_option(name, false, false, ERROR);
#else
	struct config_generic **settings = get_guc_variables();

	for (int i = 0; i < GetNumConfigOptions(); i++)
	{
		if (strcmp(settings[i]->name, name) == 0)
			return settings[i];
	}
	elog(ERROR, "setting \"%s\" does not exist", name);
#endif
}

/* ---- EXPLAIN ---- */

#endif
