/* A node on top of a plan that has run, so that EXPLAIN and auto_explain say what befell it. */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/extensible.h"
#include "nodes/makefuncs.h"

#include "compat.h"
#include "reexecution/report.h"

#define NODE_NAME "Re-execution"

typedef struct ReportState
{
	CustomScanState base;
	ReexecutionReport *report;
} ReportState;

static void
end_report(CustomScanState *node)
{
	ExecEndNode(outerPlanState(node));
}

static void
explain_report(CustomScanState *node, List *ancestors, ExplainState *es)
{
	const ReexecutionReport *report = ((ReportState *) node)->report;

	ExplainPropertyText("Cause", report->cause, es);
	if (es->costs && report->counted_rows > 0)
	{
		ExplainPropertyFloat("Rows Expected", NULL, report->expected_rows, 0, es);
		ExplainPropertyFloat("Rows Counted", NULL, report->counted_rows, 0, es);
	}
	ExplainPropertyText("Outcome", report->outcome, es);
}

static const CustomScanMethods plan_methods = {.CustomName = NODE_NAME};
static const CustomExecMethods report_methods = {
    .CustomName = NODE_NAME, .EndCustomScan = end_report, .ExplainCustomScan = explain_report};

static Plan *
plan_above(Plan *input)
{
	CustomScan *scan = makeNode(CustomScan);
	Plan *plan = &scan->scan.plan;
	ListCell *cell;

	scan->methods = &plan_methods;
	plan->lefttree = input;
	plan->startup_cost = input->startup_cost;
	plan->total_cost = input->total_cost;
	plan->plan_rows = input->plan_rows;
	plan->plan_width = input->plan_width;
	foreach (cell, input->targetlist)
	{
		TargetEntry *column = flatCopyTargetEntry(lfirst(cell));

		column->expr = (Expr *) makeVarFromTargetEntry(OUTER_VAR, lfirst(cell));
		plan->targetlist = lappend(plan->targetlist, column);
	}
	return plan;
}

static TupleTableSlot *
no_more_rows(PlanState *node)
{
	return NULL;
}

void
report_attach(QueryDesc *query, ReexecutionReport *report)
{
	MemoryContext caller = MemoryContextSwitchTo(query->estate->es_query_cxt);
	ReportState *state = (ReportState *) newNode(sizeof(ReportState), T_CustomScanState);
	PlanState *node = &state->base.ss.ps;
	PlanState *input = query->planstate;

	state->base.methods = &report_methods;
	state->report = report;
	node->plan = plan_above(input->plan);
	node->state = query->estate;
	node->lefttree = input;
	node->instrument = input->instrument;
	ExecAssignExprContext(query->estate, node);
	ExecInitResultTupleSlotTL(node, &TTSOpsVirtual);
	state->base.ss.ss_ScanTupleSlot = node->ps_ResultTupleSlot;
	ExecSetExecProcNode(node, no_more_rows);
	query->planstate = node;
	MemoryContextSwitchTo(caller);
}

ReexecutionReport *
report_of(const PlanState *node)
{
	if (node == NULL || !IsA(node, CustomScanState) ||
	    ((const CustomScanState *) node)->methods != &report_methods)
		return NULL;
	return ((const ReportState *) node)->report;
}
