/* How EXPLAIN shows what became of a hint. */
#include "postgres.h"

#include "compat.h"
#include "explain/hint_lines.h"

static const char *
status_of(const HintNote *hint)
{
	if (hint->unused_reason != NULL)
		return "not used";
	return hint->is_foreign ? "left to pg_hint_plan" : "used";
}

char *
hint_as_line(const HintNote *hint, const ExplainState *es)
{
	StringInfoData line;

	initStringInfo(&line);
	appendStringInfo(&line, "%s%s: %s", hint->text, hint->is_attached ? " (attached)" : "",
	                 status_of(hint));
	if (hint->unused_reason != NULL)
		appendStringInfo(&line, "; %s", hint->unused_reason);
	if (hint->is_needless)
		appendStringInfoString(&line, "; the optimizer would choose the same plan without it");
	if (hint->cost_ratio > 0)
		appendStringInfoString(&line, "; the optimizer thinks it costly");
	if (hint->cost_ratio > 0 && es->costs)
		appendStringInfo(&line, ", at %.1f times the plan without it", hint->cost_ratio);
	return line.data;
}

void
hint_properties(ExplainState *es, const void *item)
{
	const HintNote *hint = item;

	ExplainPropertyText("Hint", hint->text, es);
	ExplainPropertyBool("Attached", hint->is_attached, es);
	ExplainPropertyText("Status", status_of(hint), es);
	if (hint->unused_reason != NULL)
		ExplainPropertyText("Reason", hint->unused_reason, es);
	else if (!hint->is_foreign)
	{
		ExplainPropertyBool("Same Plan Without", hint->is_needless, es);
		ExplainPropertyBool("Costly", hint->cost_ratio > 0, es);
	}
	if (hint->cost_ratio > 0 && es->costs)
		ExplainPropertyFloat("Cost Ratio", NULL, hint->cost_ratio, 1, es);
}
