/* Draws the tree in Graphviz's DOT language. */
#include "postgres.h"

#include <math.h>

#include "mb/pg_wchar.h"
#include "miscadmin.h"

#include "compat.h"
#include "explain/dot.h"
#include "explain/names.h"
#include "trees/detail.h"

/* A line is broken at the first space past this many characters, and cut off past that many. */
#define LINE_CHARACTERS 56
#define MOST_CHARACTERS 400

/* An edge is this many points wider for each power of ten in its rows. */
#define POINTS_PER_DECADE 1.2

#define WRONG_COLOURS "fillcolor=\"#f8c9c4\", color=\"#b3261e\", penwidth=2"

typedef struct Drawing
{
	StringInfo out;
	const ExplainState *es;
	int nnodes;
} Drawing;

/* Nothing in the text can end the label, or be taken for an escape or an entity. */
static void
add_line(StringInfo out, const char *text)
{
	int column = 0;

	for (int count = 0; *text != '\0' && count < MOST_CHARACTERS; count++, column++)
	{
		int length = pg_mblen(text);

		if (*text == '"' || *text == '\\')
			appendStringInfo(out, "\\%c", *text);
		else if (*text == '&')
			appendStringInfoString(out, "&amp;");
		else if (*text == ' ' && column > LINE_CHARACTERS)
		{
			appendStringInfoString(out, "\\l    ");
			column = 0;
		}
		else if ((unsigned char) *text < ' ')
			appendStringInfoChar(out, ' ');
		else
			appendBinaryStringInfo(out, text, length);
		text += length;
	}
	appendStringInfoString(out, *text != '\0' ? "...\\l" : "\\l");
}

static void
add_details(const Drawing *drawing, const List *details)
{
	ListCell *cell;

	foreach (cell, detail_lines(details, drawing->es))
		add_line(drawing->out, lfirst(cell));
}

static void
draw_edge(const Drawing *drawing, const TreeNode *input, int from, int to)
{
	const ExplainState *es = drawing->es;
	double rows = es->analyze ? input->actual_rows * input->actual_loops : input->rows;

	appendStringInfo(drawing->out, "  n%d -> n%d [dir=back", to, from);
	if (input->subplan != NULL)
		appendStringInfoString(drawing->out, ", style=dashed");
	if (es->analyze || es->costs)
		appendStringInfo(drawing->out, ", penwidth=%.1f, label=\"  %.0f\"",
		                 1 + POINTS_PER_DECADE * log10(Max(rows, 1)), rows);
	appendStringInfoString(drawing->out, "];\n");
}

static int
draw_node(Drawing *drawing, const TreeNode *node)
{
	const ExplainState *es = drawing->es;
	StringInfo out = drawing->out;
	int id = drawing->nnodes++;
	ListCell *cell;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	appendStringInfo(out, "  n%d [label=\"", id);
	add_line(out, node_title(es, node));
	if (es->costs)
		add_line(out, psprintf("Rows: %.0f (%s)", node->rows, node->source));
	if (es->analyze)
		add_line(out, node->actual_loops == 0
		                  ? "Never executed"
		                  : psprintf("Actual Rows: %.0f in %.0f loop%s", node->actual_rows,
		                             node->actual_loops, node->actual_loops > 1 ? "s" : ""));
	add_details(drawing, node->details);
	appendStringInfo(out, "\"%s];\n", node->wrong_by > 0 ? ", " WRONG_COLOURS : "");
	foreach (cell, list_concat_copy(node->inputs, node->subplans))
		draw_edge(drawing, lfirst(cell), draw_node(drawing, lfirst(cell)), id);
	return id;
}

void
explain_print_dot(StringInfo out, const ExplainState *es, const TreeNode *tree, const List *details)
{
	Drawing drawing = {out, es, 0};

	appendStringInfoString(
	    out, "digraph plan {\n"
	         "  graph [ordering=out, fontname=Helvetica, fontsize=11, labeljust=l, label=\"");
	add_details(&drawing, details);
	appendStringInfoString(
	    out,
	    "\"];\n"
	    "  node [shape=box, style=\"rounded,filled\", fillcolor=\"#f4f6f8\", color=\"#5f6b76\", "
	    "fontname=Helvetica, fontsize=10];\n"
	    "  edge [color=\"#8a96a3\", arrowsize=0.5, fontname=Helvetica, fontsize=10];\n");
	draw_node(&drawing, tree);
	appendStringInfoString(out, "}\n");
}
