/* What the two kinds of conditional join share. */
#include "postgres.h"

#include "executor/executor.h"
#include "executor/nodeHash.h"
#include "miscadmin.h"

#include "compat.h"
#include "runtime/conditional.h"
#include "settings.h"

static ExecutorStart_hook_type next_executor_start;

Size
conditional_memory_limit(void)
{
	return cbo_smalltable_size > 0 ? (Size) cbo_smalltable_size * 1024 : get_hash_memory_limit();
}

void
conditional_begin(CustomScanState *node)
{
	node->ss.ps.resultopsset = true;
	node->ss.ps.resultopsfixed = false;
}

Branches
conditional_branches(const PlanState *node)
{
	if (!is_conditional_plan(node->plan))
		return (Branches){0};
	return is_conditional_build(node) ? conditional_build_branches((const CustomScanState *) node)
	                                  : conditional_probe_branches((const CustomScanState *) node);
}

void
conditional_explain(CustomScanState *node, List *ancestors, ExplainState *es)
{
	Branches branches = conditional_branches(&node->ss.ps);

	ExplainPropertyText("Branches", branches.choices, es);
	if (es->analyze && branches.taken != NULL)
		ExplainPropertyText("Branch Taken", branches.taken, es);
}

static void
on_executor_start(QueryDesc *query, int flags)
{
	bool enclosing_awaits = conditional_builds_await_link;

	conditional_builds_await_link = false;
	next_executor_start(query, flags);
	if (conditional_builds_await_link)
		conditional_builds_link(query->planstate);
	conditional_builds_await_link = enclosing_awaits;
}

void
conditional_init(void)
{
	RegisterCustomScanMethods(&conditional_probe_methods);
	RegisterCustomScanMethods(&conditional_build_methods);
	next_executor_start = ExecutorStart_hook ? ExecutorStart_hook : standard_ExecutorStart;
	ExecutorStart_hook = on_executor_start;
}
