/* The library's entry point. */
#include "postgres.h"

#include "fmgr.h"

#include "admin/status.h"
#include "explain/option.h"
#include "hints/hints.h"
#include "marks.h"
#include "matview/matview.h"
#include "planner/hooks.h"
#include "planner/simple_statements.h"
#include "reexecution/reexecution.h"
#include "reexecution/strategies.h"
#include "rewrite/rely.h"
#include "rewrite/stats_answer.h"
#include "runtime/conditional.h"
#include "runtime/filter.h"
#include "runtime/join_memory.h"
#include "settings.h"
#include "stats/autogather.h"
#include "stats/stats.h"
#include "updater/updater.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

void
_PG_init(void)
{
	planner_hook_type other_planner = planner_hook;

	updater_init();
	reexecution_settings_define();
	settings_define();     /* after all other settings: it reserves the prefix */
	runtime_filter_init(); /* before the other hooks of the executor */
	stats_init();
	autogather_init();
	cbo_status_init();
	marks_init();
	rely_init();
	stats_answer_init();
	planner_hooks_install();
	conditional_init();
	reexecution_init();
	simple_statements_init(other_planner);
	hints_init();          /* after all that changes plans, so that it can plan again */
	explain_option_init(); /* after the planner's hooks */
	hints_utility_init();
	join_memory_init(); /* after whatever else wraps plan nodes */
	matview_init();     /* last: it replaces the plan that all other hooks see */
}
