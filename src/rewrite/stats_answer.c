/*
 * Finds the aggregates that certificates can answer: count, min and max of plain columns, without
 * groups, over tables of which the query keeps every row.
 *
 * PostgreSQL's own plan stays below the new node, to run when too much has changed. So the range
 * table, and with it the locks, the permission checks and the plan's invalidation, are as before.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_aggregate.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/tlist.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "certificate/certificate.h"
#include "compat.h"
#include "estimate/units.h"
#include "rewrite/stats_answer.h"
#include "rewrite/whole_partition.h"
#include "runtime/stats_answer_scan.h"
#include "settings.h"
#include "statement/record.h"
#include "stats/stats.h"

/* Nanoseconds of planning and execution that the node adds, and that each table adds to that. */
#define NODE_TIME 20e3
#define TABLE_TIME 10e3

typedef struct Answer
{
	PlannerInfo *root;
	RelOptInfo *input;
	List *aggrefs;
	List *attnums; /* the input's numbers for the columns */
	bool has_statistics;
	double scan_time;
	const char *obstacle; /* why a query of the right shape must scan, if that is worth telling */

	/* See enum AnswerPrivate. */
	List *aggregates;
	List *columns;
	List *tables;
	List *table_attnums;
	List *constraint_writers;
} Answer;

void
stats_answer_init(void)
{
	RegisterCustomScanMethods(&stats_answer_methods);
}

static const Var *
plain_column(const Answer *answer, const Expr *expression)
{
	while (IsA(expression, RelabelType))
		expression = ((const RelabelType *) expression)->arg;

	const Var *column = (const Var *) expression;

	return IsA(expression, Var) && column->varno == (int) answer->input->relid &&
	               column->varattno > 0
	           ? column
	           : NULL;
}

static int
column_position(Answer *answer, const Var *column, Oid ordered_as, Oid collation)
{
	List *order = list_make2_oid(ordered_as, collation);

	for (int i = 0; i < list_length(answer->columns); i++)
	{
		if (list_nth_int(answer->attnums, i) == column->varattno &&
		    equal(list_nth(answer->columns, i), order))
			return i;
	}
	answer->attnums = lappend_int(answer->attnums, column->varattno);
	answer->columns = lappend(answer->columns, order);
	return list_length(answer->columns) - 1;
}

static bool
counts_rows(const Aggref *aggref)
{
	if (aggref->aggfnoid != F_COUNT_ANY)
		return aggref->aggfnoid == F_COUNT_;

	const Expr *argument = linitial_node(TargetEntry, aggref->args)->expr;

	return IsA(argument, Const) && !((const Const *) argument)->constisnull;
}

/* An item of ANSWER_AGGREGATES, or NIL. */
static List *
describe_aggregate(Answer *answer, const Aggref *aggref)
{
	if (aggref->aggfilter != NULL || aggref->aggdistinct != NIL || aggref->aggorder != NIL ||
	    aggref->aggkind != AGGKIND_NORMAL || aggref->aggfnoid >= FirstGenbkiObjectId)
		return NIL;
	if (counts_rows(aggref))
		return list_make2_int(ANSWER_COUNT_ROWS, 0);
	if (list_length(aggref->args) != 1)
		return NIL;

	const Var *column = plain_column(answer, linitial_node(TargetEntry, aggref->args)->expr);

	if (column == NULL)
		return NIL;
	if (aggref->aggfnoid == F_COUNT_ANY)
		return list_make2_int(
		    ANSWER_COUNT_VALUES,
		    column_position(answer, column, bound_input_type(column->vartype), column->varcollid));

	Oid *types;
	int ntypes;

	(void) get_func_signature(aggref->aggfnoid, &types, &ntypes);

	bool is_min = aggref->aggfnoid == bound_aggregate(types[0], BOUND_MIN);

	if (!is_min && aggref->aggfnoid != bound_aggregate(types[0], BOUND_MAX))
		return NIL;
	return list_make2_int(is_min ? ANSWER_MIN : ANSWER_MAX,
	                      column_position(answer, column, types[0], aggref->inputcollid));
}

static bool
collect_aggregates(Answer *answer, List *expressions)
{
	int flags = PVC_INCLUDE_AGGREGATES | PVC_INCLUDE_PLACEHOLDERS;
	ListCell *cell;

	foreach (cell, pull_var_clause((Node *) expressions, flags))
	{
		if (list_member(answer->aggrefs, lfirst(cell)))
			continue;

		List *aggregate =
		    IsA(lfirst(cell), Aggref) ? describe_aggregate(answer, lfirst(cell)) : NIL;

		if (aggregate == NIL)
			return false;
		answer->aggrefs = lappend(answer->aggrefs, lfirst(cell));
		answer->aggregates = lappend(answer->aggregates, aggregate);
	}
	return answer->aggrefs != NIL;
}

/* A member's number for one of the input's columns, or 0. */
static AttrNumber
member_attnum(const Answer *answer, Index member, AttrNumber attnum)
{
	if (member == answer->input->relid)
		return attnum;

	const AppendRelInfo *link = answer->root->append_rel_array[member];
	AttrNumber in_parent = member_attnum(answer, link->parent_relid, attnum);
	const Node *column = in_parent > 0 ? list_nth(link->translated_vars, in_parent - 1) : NULL;

	return (AttrNumber) (column != NULL && IsA(column, Var) ? ((const Var *) column)->varattno : 0);
}

static bool
add_columns_of(Answer *answer, const RelOptInfo *rel, Relation table)
{
	List *attnums = NIL;
	ListCell *cell;

	foreach (cell, answer->attnums)
	{
		AttrNumber attnum = member_attnum(answer, rel->relid, (AttrNumber) lfirst_int(cell));

		if (attnum <= 0 ||
		    compat_column_is_virtual(TupleDescAttr(RelationGetDescr(table), attnum - 1)))
			return false;
		if (stats_column_excluded(RelationGetRelid(table), attnum))
		{
			answer->obstacle = "a column is excluded from statistics";
			return false;
		}
		attnums = lappend_int(attnums, attnum);
	}
	answer->table_attnums = lappend(answer->table_attnums, attnums);
	return true;
}

static bool
add_table(Answer *answer, RelOptInfo *rel, Oid relid)
{
	Relation table = table_open(relid, NoLock);
	bool is_usable = table_has_zones(table) &&
	                 filter_keeps_whole_table(rel, table, &answer->constraint_writers) &&
	                 add_columns_of(answer, rel, table);

	if (is_usable && !answer->has_statistics && stats_table(relid) != NULL)
	{
		answer->has_statistics = RelationIsPermanent(table);
		answer->obstacle = RelationIsPermanent(table) ? NULL : "the table is unlogged or temporary";
	}
	table_close(table, NoLock);
	answer->tables = lappend_oid(answer->tables, relid);
	answer->scan_time +=
	    stats_answer_scan_time(rel->tuples, rel->pages, list_length(answer->columns));
	return is_usable;
}

/*
 * Is it the input, or a partition or child that the planner has left? Below a partition that was
 * ruled out, the others are not marked as such, and may not even have been given the filter.
 */
static bool
is_read(const Answer *answer, RelOptInfo *rel)
{
	const PlannerInfo *root = answer->root;

	while (rel->reloptkind == RELOPT_OTHER_MEMBER_REL && !IS_DUMMY_REL(rel))
		rel = root->simple_rel_array[root->append_rel_array[rel->relid]->parent_relid];
	return rel == answer->input && !IS_DUMMY_REL(rel);
}

static bool
collect_tables(Answer *answer)
{
	PlannerInfo *root = answer->root;

	for (int i = 1; i < root->simple_rel_array_size; i++)
	{
		RelOptInfo *rel = root->simple_rel_array[i];
		const RangeTblEntry *rte = root->simple_rte_array[i];

		if (rel == NULL || !is_read(answer, rel))
			continue;
		if (rte->rtekind != RTE_RELATION || rte->tablesample != NULL || rte->securityQuals != NIL)
			return false;
		if (!rte->inh && !add_table(answer, rel, rte->relid))
			return false;
	}
	list_sort(answer->constraint_writers, list_oid_cmp);
	list_deduplicate_oid(answer->constraint_writers);
	return answer->has_statistics;
}

/* An item of ANSWER_INPUT, judged by the first table that the path reads. */
static List *
describe_input(const Path *path)
{
	int workers = 0;

	for (;;)
	{
		if (IsA(path, AggPath))
			path = ((const AggPath *) path)->subpath;
		else if (IsA(path, ProjectionPath))
			path = ((const ProjectionPath *) path)->subpath;
		else if (IsA(path, AppendPath) && ((const AppendPath *) path)->subpaths != NIL)
			path = linitial(((const AppendPath *) path)->subpaths);
		else if (IsA(path, GatherPath))
		{
			workers = ((const GatherPath *) path)->num_workers;
			path = ((const GatherPath *) path)->subpath;
		}
		else
			return list_make2_int(workers, path->pathtype == T_SeqScan);
	}
}

static Plan *
create_answer_plan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *targets,
                   List *clauses, List *inputs)
{
	CustomScan *scan = makeNode(CustomScan);
	Plan *input = &linitial_node(Agg, inputs)->plan;

	/* HAVING moves here in the order that PostgreSQL gave it, which decides what may fail. */
	scan->scan.plan.qual = input->qual;
	input->qual = NIL;
	scan->scan.plan.targetlist = targets;
	scan->flags = path->flags;
	scan->custom_plans = inputs;
	scan->custom_private = path->custom_private;
	scan->custom_scan_tlist = copyObject(input->targetlist);
	scan->methods = &stats_answer_methods;
	return &scan->scan.plan;
}

static const CustomPathMethods answer_path_methods = {.CustomName = "Answer from Statistics",
                                                      .PlanCustomPath = create_answer_plan};

/* The node applies HAVING and computes the output, wherever the aggregates come from. */
static Path *
bare_aggregates(const Answer *answer, const AggPath *stock)
{
	AggPath *bare = makeNode(AggPath);
	PathTarget *target = create_empty_pathtarget();

	add_new_columns_to_pathtarget(target, answer->aggrefs);
	*bare = *stock;
	bare->path.pathtarget = set_pathtarget_cost_width(answer->root, target);
	return &bare->path;
}

/* Costed as for tables that have not changed. */
static Path *
answer_path(const Answer *answer, const AggPath *stock, double own_time)
{
	CustomPath *path = makeNode(CustomPath);
	const QualCost *output = &stock->path.pathtarget->cost;
	QualCost having;

	cost_qual_eval(&having, stock->qual, answer->root);
	path->path = stock->path;
	path->path.type = T_CustomPath;
	path->path.pathtype = T_CustomScan;
	path->path.total_cost = Min(own_time / NANOSECONDS_PER_COST_UNIT + having.startup +
	                                having.per_tuple + output->startup + output->per_tuple,
	                            stock->path.total_cost);
	path->path.startup_cost = path->path.total_cost;
	path->flags = CUSTOMPATH_SUPPORT_PROJECTION;
	path->custom_paths = list_make1(bare_aggregates(answer, stock));
	path->custom_private = lappend(list_make5(answer->aggregates, answer->columns, answer->tables,
	                                          answer->table_attnums, describe_input(&stock->path)),
	                               answer->constraint_writers);
	path->methods = &answer_path_methods;
	return &path->path;
}

/* NULL where min and max are read from the ends of indexes, which nothing beats. */
static const AggPath *
cheapest_aggregation(const RelOptInfo *grouped)
{
	/* The list is kept in order of cost. */
	const Path *path = grouped->pathlist != NIL ? linitial(grouped->pathlist) : NULL;

	if (path == NULL || !IsA(path, AggPath) || ((const AggPath *) path)->aggstrategy != AGG_PLAIN)
		return NULL;
	return (const AggPath *) path;
}

/* Spares the commonest aggregates, of few rows or of filtered ones, any further work. */
static bool
might_be_answered(PlannerInfo *root, const RelOptInfo *input)
{
	if (root->parse->groupClause != NIL || root->parse->groupingSets != NIL ||
	    input->reloptkind != RELOPT_BASEREL || input->rtekind != RTE_RELATION)
		return false;

	const RangeTblEntry *rte = root->simple_rte_array[input->relid];

	if (rte->inh)
		return true;
	return (cbo_force_rewrites ||
	        stats_answer_scan_time(input->tuples, input->pages, 1) > NODE_TIME + TABLE_TIME) &&
	       (input->baserestrictinfo == NIL || get_rel_relispartition(rte->relid));
}

void
plan_stats_answer(PlannerInfo *root, RelOptInfo *input, RelOptInfo *grouped)
{
	if (!cbo_compute_query_using_stats || !might_be_answered(root, input))
		return;

	const AggPath *stock = cheapest_aggregation(grouped);
	Answer answer = {.root = root, .input = input};

	if (stock == NULL ||
	    !collect_aggregates(&answer, list_concat_copy(stock->path.pathtarget->exprs, stock->qual)))
		return;
	if (!collect_tables(&answer))
	{
		if (answer.obstacle != NULL)
			record_warning(psprintf("not answered from statistics: %s", answer.obstacle));
		return;
	}

	double own_time = NODE_TIME + list_length(answer.tables) * TABLE_TIME;

	if (own_time >= answer.scan_time && !cbo_force_rewrites)
		return;
	grouped->pathlist = list_make1(answer_path(&answer, stock, own_time));
	record_rewrite("answer from statistics",
	               get_rel_name(root->simple_rte_array[input->relid]->relid));
}
