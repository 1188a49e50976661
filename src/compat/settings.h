/* Settings. Include compat.h, not this. */
#ifndef CBO_COMPAT_SETTINGS_H
#define CBO_COMPAT_SETTINGS_H

#include "utils/guc_tables.h"

/* Memory for a check hook's "extra", or NULL. */
static inline void *
compat_setting_extra(size_t size)
{
#if PG_VERSION_NUM >= 160000
	return guc_malloc(LOG, size);
#else
	return malloc(size);
#endif
}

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

#endif
