/* Prints the CBO section: as lines of text, or as properties in the structured formats. */
#include "postgres.h"

#include "miscadmin.h"

#include "compat.h"
#include "explain/hint_lines.h"
#include "explain/names.h"
#include "explain/print.h"
#include "trees/detail.h"

/* Why pg_cbo decided nothing about the statement; NULL if it did. */
static const char *
aside_reason(const Decisions *decisions)
{
	if (decisions->aside_reason != NULL)
		return decisions->aside_reason;
	if (decisions->searches != NIL || decisions->estimates != NIL || decisions->rewrites != NIL)
		return NULL;
	if (decisions->asides != NIL)
		return ((const AsideNote *) linitial(decisions->asides))->reason;
	return "pg_cbo found no join to order and no estimate to change";
}

/* ---- Text ---- */

static void
start_line(const ExplainState *es, int depth)
{
	appendStringInfoSpaces(es->str, 2 * (es->indent + depth));
}

static void
text_property(const ExplainState *es, const char *label, const char *value)
{
	if (value == NULL)
		return;
	start_line(es, 1);
	appendStringInfo(es->str, "%s: %s\n", label, value);
}

static void
text_node_numbers(const ExplainState *es, const TreeNode *node)
{
	if (es->costs)
		appendStringInfo(es->str, "  (rows=%.0f cost=%.2f cpu=%.0f io=%.0f network=%.0f source=%s)",
		                 node->rows, node->cost, node->parts.cpu, node->parts.io,
		                 node->parts.network, node->source);
	if (!es->analyze)
		return;
	if (node->actual_loops == 0)
		appendStringInfoString(es->str, " (never executed)");
	else
		appendStringInfo(es->str, " (actual rows=%.*f loops=%.0f)", decimals_for(node->actual_rows),
		                 node->actual_rows, node->actual_loops);
	if (node->wrong_by > 0)
		appendStringInfo(es->str, "  <== WRONG by %.0fx", node->wrong_by);
}

static void
text_details(const ExplainState *es, const List *details, int depth)
{
	ListCell *cell;

	foreach (cell, detail_lines(details, es))
	{
		start_line(es, depth);
		appendStringInfo(es->str, "%s\n", (char *) lfirst(cell));
	}
}

static void
text_node(const ExplainState *es, const TreeNode *node, int depth)
{
	ListCell *cell;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	start_line(es, depth);
	appendStringInfoString(es->str, node_title(es, node));
	text_node_numbers(es, node);
	appendStringInfoChar(es->str, '\n');
	text_details(es, node->details, depth + 2);
	foreach (cell, node->inputs)
		text_node(es, lfirst(cell), depth + 1);
	foreach (cell, node->subplans)
		text_node(es, lfirst(cell), depth + 1);
}

static void
text_search(const ExplainState *es, const SearchNote *search)
{
	start_line(es, 1);
	appendStringInfo(es->str, "Search: %s, %d tables", search->strategy, search->nrels);
	if (!bms_is_empty(search->relids))
		appendStringInfo(es->str, " (%s)", text_aliases(es, search->relids));
	if (es->costs)
		appendStringInfo(es->str, ", " INT64_FORMAT " of " INT64_FORMAT " steps", search->steps,
		                 search->budget_steps);
	appendStringInfoChar(es->str, '\n');
	if (es->costs && search->runner_up != NULL)
	{
		start_line(es, 2);
		appendStringInfo(es->str, "Runner-up: %s", search->runner_up);
		if (search->runner_up_ratio > 0)
			appendStringInfo(es->str, ", at %.2f times the cost", search->runner_up_ratio);
		appendStringInfoChar(es->str, '\n');
	}
}

static void
text_decisions(const ExplainState *es, const Decisions *decisions)
{
	ListCell *cell;

	foreach (cell, decisions->rewrites)
	{
		const RewriteNote *rewrite = lfirst(cell);

		text_property(es, "Rewrite",
		              rewrite->detail != NULL ? psprintf("%s (%s)", rewrite->name, rewrite->detail)
		                                      : rewrite->name);
	}
	foreach (cell, es->verbose ? decisions->unused_views : NIL)
	{
		const RewriteNote *view = lfirst(cell);

		text_property(es, "View Not Used", psprintf("%s (%s)", view->name, view->detail));
	}
	foreach (cell, decisions->hints)
		text_property(es, "Hint", hint_as_line(lfirst(cell), es));
	foreach (cell, decisions->searches)
		text_search(es, lfirst(cell));
	foreach (cell, decisions->asides)
	{
		const AsideNote *aside = lfirst(cell);

		text_property(es, "Stood Aside",
		              psprintf("%s (%s)", aside->reason, text_aliases(es, aside->relids)));
	}
}

static void
text_section(const ExplainState *es, const Section *section)
{
	const Decisions *decisions = section->decisions;
	const char *reason = aside_reason(decisions);
	ListCell *cell;

	start_line(es, 0);
	appendStringInfoString(es->str, "CBO:\n");
	text_property(es, "Planner", reason == NULL ? "pg_cbo" : "postgres");
	text_property(es, "Reason", reason);
	text_property(es, "Note", section->note);
	text_decisions(es, decisions);
	start_line(es, 1);
	appendStringInfoString(es->str, "Tree:\n");
	text_node(es, section->tree, 2);
	text_details(es, section->details, 1);
	foreach (cell, decisions->warnings)
		text_property(es, "Warning", lfirst(cell));
}

/* ---- JSON, YAML and XML ---- */

typedef void (*ItemPrinter)(ExplainState *es, const void *item);

static void node_properties(ExplainState *es, const void *item);

static void
optional_property(ExplainState *es, const char *key, const char *value)
{
	if (value != NULL)
		ExplainPropertyText(key, value, es);
}

static void
object_list(ExplainState *es, const char *key, const char *item_tag, const List *items,
            ItemPrinter print)
{
	ListCell *cell;

	ExplainOpenGroup(key, key, false, es);
	foreach (cell, items)
	{
		ExplainOpenGroup(item_tag, NULL, true, es);
		print(es, lfirst(cell));
		ExplainCloseGroup(item_tag, NULL, true, es);
	}
	ExplainCloseGroup(key, key, false, es);
}

static void
number_properties(ExplainState *es, const TreeNode *node)
{
	if (es->costs)
	{
		ExplainPropertyFloat("Rows", NULL, node->rows, 0, es);
		ExplainPropertyFloat("Cost", NULL, node->cost, 2, es);
		ExplainPropertyFloat("CPU Cost", NULL, node->parts.cpu, 2, es);
		ExplainPropertyFloat("I/O Cost", NULL, node->parts.io, 2, es);
		ExplainPropertyFloat("Network Cost", NULL, node->parts.network, 2, es);
		ExplainPropertyText("Source", node->source, es);
	}
	if (es->analyze)
	{
		ExplainPropertyFloat("Actual Rows", NULL, node->actual_rows,
		                     decimals_for(node->actual_rows), es);
		ExplainPropertyFloat("Actual Loops", NULL, node->actual_loops, 0, es);
	}
	if (node->wrong_by > 0)
		ExplainPropertyFloat("Wrong By", NULL, node->wrong_by, 0, es);
}

static void
node_properties(ExplainState *es, const void *item)
{
	const TreeNode *node = item;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	ExplainPropertyText("Operation", node->operation, es);
	optional_property(es, "Subplan Name", node->subplan);
	optional_property(es, "Join Type", node->join_type);
	optional_property(es, "Algorithm", node->algorithm);
	ExplainPropertyBool("Parallel", node->is_parallel, es);
	if (node->scanned != 0)
	{
		optional_property(es, "Relation Name", real_name_of(es, node->scanned));
		optional_property(es, "Schema", schema_of(es, node->scanned));
		ExplainPropertyText("Alias", alias_of(es, node->scanned), es);
	}
	ExplainPropertyList("Tables", aliases_of(es, node->relids), es);
	number_properties(es, node);
	detail_properties(es, node->details);
	if (node->inputs != NIL)
		object_list(es, "Inputs", "Node", node->inputs, node_properties);
	if (node->subplans != NIL)
		object_list(es, "Subplans", "Node", node->subplans, node_properties);
}

static void
rewrite_properties(ExplainState *es, const void *item)
{
	const RewriteNote *rewrite = item;

	ExplainPropertyText("Name", rewrite->name, es);
	optional_property(es, "Detail", rewrite->detail);
}

static void
search_properties(ExplainState *es, const void *item)
{
	const SearchNote *search = item;

	ExplainPropertyText("Strategy", search->strategy, es);
	ExplainPropertyInteger("Table Count", NULL, search->nrels, es);
	ExplainPropertyList("Tables", aliases_of(es, search->relids), es);
	if (es->costs)
	{
		ExplainPropertyInteger("Steps", NULL, search->steps, es);
		ExplainPropertyInteger("Budget Steps", NULL, search->budget_steps, es);
	}
	if (es->costs && search->runner_up != NULL)
	{
		ExplainPropertyText("Runner-up", search->runner_up, es);
		if (search->runner_up_ratio > 0)
			ExplainPropertyFloat("Runner-up Cost Ratio", NULL, search->runner_up_ratio, 2, es);
	}
}

static void
aside_properties(ExplainState *es, const void *item)
{
	const AsideNote *aside = item;

	ExplainPropertyList("Tables", aliases_of(es, aside->relids), es);
	ExplainPropertyText("Reason", aside->reason, es);
}

static void
structured_section(ExplainState *es, const Section *section)
{
	const Decisions *decisions = section->decisions;
	const char *reason = aside_reason(decisions);

	ExplainOpenGroup("CBO", "CBO", true, es);
	ExplainPropertyText("Planner", reason == NULL ? "pg_cbo" : "postgres", es);
	optional_property(es, "Reason", reason);
	optional_property(es, "Note", section->note);
	object_list(es, "Rewrites", "Rewrite", decisions->rewrites, rewrite_properties);
	if (es->verbose && decisions->unused_views != NIL)
		object_list(es, "Views Not Used", "View", decisions->unused_views, rewrite_properties);
	if (decisions->hints != NIL)
		object_list(es, "Hints", "Hint", decisions->hints, hint_properties);
	object_list(es, "Searches", "Search", decisions->searches, search_properties);
	object_list(es, "Stood Aside", "Join", decisions->asides, aside_properties);
	ExplainOpenGroup("Tree", "Tree", true, es);
	node_properties(es, section->tree);
	ExplainCloseGroup("Tree", "Tree", true, es);
	detail_properties(es, section->details);
	ExplainPropertyList("Warnings", decisions->warnings, es);
	ExplainCloseGroup("CBO", "CBO", true, es);
}

void
explain_print_section(ExplainState *es, const Section *section)
{
	if (es->format == EXPLAIN_FORMAT_TEXT)
		text_section(es, section);
	else
		structured_section(es, section);
}
