/* What pg_cbo knows of pg_hint_plan, all of it through that library's settings. */
#include "postgres.h"

#include "utils/guc.h"

#include "hints/pg_hint_plan.h"

static bool may_warn_of_order;

/* NULL unless the library is loaded: a setting of its name may be a mere placeholder. */
static const char *
setting_of_library(const char *name)
{
	const char *value = GetConfigOption(name, true, false);

	return value != NULL && (GetConfigOptionFlags(name, true) & GUC_CUSTOM_PLACEHOLDER) == 0 ? value
	                                                                                         : NULL;
}

static bool
is_on(const char *name)
{
	const char *value = setting_of_library(name);

	return value != NULL && strcmp(value, "on") == 0;
}

void
pg_hint_plan_note_order(void)
{
	may_warn_of_order = setting_of_library("pg_hint_plan.enable_hint") != NULL;
}

bool
pg_hint_plan_is_on(void)
{
	return is_on("pg_hint_plan.enable_hint");
}

/* The later library's join search runs, and pg_cbo cannot tell which statements that table lists.
 */
void
pg_hint_plan_check_order(void)
{
	if (!may_warn_of_order || !is_on("pg_hint_plan.enable_hint_table"))
		return;
	may_warn_of_order = false;
	ereport(WARNING, errcode(ERRCODE_WARNING),
	        errmsg("join hints in pg_hint_plan's hint table are ignored"),
	        errdetail("pg_cbo was loaded after pg_hint_plan, and plans the joins."),
	        errhint("Load pg_hint_plan after pg_cbo."));
}
