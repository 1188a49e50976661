/*
 * Finds the estimate that misled a plan, and says what to do about it. An error spreads to all the
 * nodes above, so the one to mend is the lowest.
 */
#include "postgres.h"

#include <math.h>

#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "explain/diagnosis.h"
#include "explain/names.h"
#include "explain/tables.h"
#include "runtime/build_size.h"
#include "runtime/join_memory.h"
#include "settings.h"
#include "stats/freshness.h"
#include "trees/detail.h"
#include "trees/plan_nodes.h"

/* An estimate is badly wrong if it is off by this factor, and by this many rows in all loops. */
#define WRONG_FACTOR 10.0
#define WRONG_ROWS 100.0

/* The advice to sample more multiplies the effort by this. */
#define EFFORT_STEP 100.0

/* The advised threshold leaves this much room above the table's size. */
#define THRESHOLD_MARGIN 1.25

/* Before runtime filters, which the estimate does not count on. */
static double
true_rows(const TreeNode *node)
{
	return node->actual_rows + node->removed_rows;
}

static double
error_factor(const TreeNode *node)
{
	double actual = Max(true_rows(node), 1);
	double estimate = Max(node->rows, 1);

	return Max(actual / estimate, estimate / actual);
}

static double
error_rows(const TreeNode *node)
{
	return fabs(true_rows(node) - node->rows) * node->actual_loops;
}

static bool
reads_all_input(const Plan *plan)
{
	return IsA(plan, Hash) || IsA(plan, Sort) ||
	       (IsA(plan, Agg) && ((const Agg *) plan)->aggstrategy != AGG_SORTED);
}

static bool
may_leave_unread(const PlanState *state, const PlanState *input)
{
	const Plan *plan = state->plan;

	if (IsA(plan, NestLoop))
		return input == innerPlanState(state) && (((const JoinState *) state)->single_match ||
		                                          ((const Join *) plan)->jointype == JOIN_ANTI);

	/* A hash join whose table is empty does not go on. */
	if (IsA(plan, HashJoin))
		return input == outerPlanState(state) && innerPlanState(state)->instrument != NULL &&
		       innerPlanState(state)->instrument->ntuples == 0;
	return IsA(plan, Limit) || IsA(plan, MergeJoin);
}

/* Collects the ids of nodes whose rows were perhaps not all asked for: too few prove nothing. */
static void
find_cut_short(PlanState *state, bool is_cut_short, Bitmapset **ids)
{
	ListCell *cell;

	check_stack_depth();
	if (is_cut_short)
		*ids = bms_add_member(*ids, state->plan->plan_node_id);
	foreach (cell, plan_input_states(state))
		find_cut_short(lfirst(cell),
		               (is_cut_short && !reads_all_input(state->plan)) ||
		                   may_leave_unread(state, lfirst(cell)),
		               ids);
	foreach (cell, list_concat_copy(state->initPlan, state->subPlan))
	{
		const SubPlanState *subplan = lfirst(cell);

		find_cut_short(
		    subplan->planstate,
		    subplan->subplan->subLinkType != ARRAY_SUBLINK && !subplan->subplan->useHashTable, ids);
	}
}

static bool
is_badly_wrong(const TreeNode *node, const Bitmapset *cut_short)
{
	if (node->actual_loops == 0 || IsA(node->state, ModifyTableState) ||
	    IsA(node->state, LimitState))
		return false;

	if (true_rows(node) < node->rows &&
	    (node->is_reduced || bms_is_member(node->state->plan->plan_node_id, cut_short)))
		return false;
	return error_factor(node) >= WRONG_FACTOR && error_rows(node) >= WRONG_ROWS;
}

/* Of several that have none wrong below them, the one that is off by the most rows. */
static TreeNode *
lowest_wrong(TreeNode *node, const Bitmapset *cut_short)
{
	TreeNode *worst = NULL;
	ListCell *cell;

	check_stack_depth();
	foreach (cell, list_concat_copy(node->inputs, node->subplans))
	{
		TreeNode *wrong = lowest_wrong(lfirst(cell), cut_short);

		if (wrong != NULL && (worst == NULL || error_rows(wrong) > error_rows(worst)))
			worst = wrong;
	}
	return worst == NULL && is_badly_wrong(node, cut_short) ? node : worst;
}

static void
add_remedy(List **details, const char *kind, const char *statement, const char *reason)
{
	List *object = NIL;

	detail_add_string(&object, "Kind", kind, DETAIL_ALWAYS);
	detail_add_string(&object, "Statement", statement, DETAIL_ALWAYS);
	detail_add_string(&object, "Reason", reason, DETAIL_ALWAYS);
	detail_add_object(details, "Remedies", object, DETAIL_STRUCTURED);
	detail_add_string(details, "Remedy", psprintf("%s  -- %s", statement, reason), DETAIL_TEXT);
}

static char *
analyze_call(Oid relid, const Bitmapset *attnums)
{
	char *table = quote_literal_cstr(quote_qualified_identifier(
	    get_namespace_name_or_temp(get_rel_namespace(relid)), get_rel_name(relid)));
	List *columns = NIL;

	for (int attnum = -1; (attnum = bms_next_member(attnums, attnum)) >= 0;)
		columns =
		    lappend(columns, quote_literal_cstr(get_attname(relid, (AttrNumber) attnum, false)));
	return columns == NIL
	           ? psprintf("SELECT cbo.analyze(%s);", table)
	           : psprintf("SELECT cbo.analyze(%s, ARRAY[%s]);", table, join_strings(columns, ", "));
}

/* Returns whether the table lacks anything. One partition is gathered alone, several as a whole. */
static bool
advise_gathering(Oid table, const List *leaves, List **details)
{
	TableFreshness wanting = {0};
	Oid target = InvalidOid;
	ListCell *cell;

	foreach (cell, leaves)
	{
		TableFreshness freshness = freshness_of_table(lfirst_oid(cell));

		CHECK_FOR_INTERRUPTS();
		if (freshness.table.state == FRESHNESS_CURRENT && freshness.missing_columns == NULL)
			continue;
		target = OidIsValid(target) ? table : lfirst_oid(cell);
		wanting = freshness;
	}
	if (!OidIsValid(target))
		return false;
	if (wanting.table.state == FRESHNESS_CURRENT)
		add_remedy(details, "statistics",
		           analyze_call(target, list_length(leaves) == 1 ? wanting.missing_columns : NULL),
		           "some columns have no statistics");
	else
		add_remedy(details, "statistics", analyze_call(target, NULL),
		           wanting.table.state == FRESHNESS_MISSING
		               ? "it has no statistics"
		               : psprintf("its statistics are stale: %s",
		                          freshness_reason_text(wanting.table.reason)));
	return true;
}

static void
advise_statistics(const ExplainState *es, TreeNode *wrong, List **details)
{
	List *nodes = tree_nodes(wrong);
	Relids tables = scanned_tables(es, nodes);
	bool has_advised = false;
	Oid first = InvalidOid;

	for (int index = -1; (index = bms_next_member(tables, index)) >= 0;)
	{
		Oid table = rt_fetch(index, es->rtable)->relid;

		if (table < FirstNormalObjectId)
			continue;
		first = OidIsValid(first) ? first : table;
		has_advised |= advise_gathering(table, scanned_leaves(es, nodes, index), details);
	}
	if (!has_advised && OidIsValid(first))
		add_remedy(details, "statistics", analyze_call(first, NULL),
		           "only if rows have just changed: the statistics look current");
}

static void
advise_estimation(List **details)
{
	if (!cbo_enable)
		add_remedy(details, "threshold", "SET cbo.enable = on;", "PostgreSQL made this estimate");
	else if (cbo_estimator != ESTIMATOR_SKETCH)
		add_remedy(details, "threshold", "SET cbo.estimator = sketch;",
		           "it sees skew and correlation");
	else if (!cbo_fetch_column_stats)
		add_remedy(details, "threshold", "SET cbo.fetch_column_stats = on;",
		           "lets estimates use samples");
	else
		add_remedy(details, "threshold",
		           psprintf("SET cbo.sampling_effort = %g;",
		                    Min(Max(cbo_sampling_effort, 1) * EFFORT_STEP, MOST_SAMPLING_EFFORT)),
		           "spends more planning time on samples");
}

static bool
calls_user_function(Oid function, void *context)
{
	return function >= FirstNormalObjectId && func_volatile(function) != PROVOLATILE_VOLATILE;
}

static bool
has_user_function(Node *node, void *context)
{
	return node != NULL && (check_functions_in_node(node, calls_user_function, NULL) ||
	                        expression_tree_walker(node, has_user_function, NULL));
}

/* The threshold under which the largest join that went in batches would not have. */
static void
advise_threshold(TreeNode *tree, List **details)
{
	double bytes = 0;
	ListCell *cell;

	foreach (cell, tree_nodes(tree))
	{
		const TreeNode *node = lfirst(cell);

		if (node->batches <= 1 || node->state->plan->parallel_aware)
			continue;

		const HashJoinState *join = (const HashJoinState *) node->state;
		const Instrumentation *build = innerPlanState(join)->instrument;

		bytes = Max(bytes, hash_table_bytes(join, build->ntuples / Max(build->nloops, 1)) *
		                       hash_table_copies(join));
	}
	if (bytes > 0)
		add_remedy(details, "threshold",
		           psprintf("SET cbo.mapjoin_size = '%.0fMB';",
		                    ceil(bytes * THRESHOLD_MARGIN / (1024 * 1024))),
		           "a hash join went in batches; this much memory would hold it");
}

/*
 * A hint gives the rows of whole relations, which a probe or one partition does not show. It cannot
 * name what a rewrite brought in, nor a table whose name an outer one has: EXPLAIN numbers those.
 */
static void
advise_hint(const ExplainState *es, const TreeNode *wrong, const List *hint_names, List **details)
{
	List *aliases = NIL;

	if (!wrong->is_whole_relation)
		return;
	for (int index = -1; (index = bms_next_member(wrong->relids, index)) >= 0;)
	{
		char *alias = alias_of(es, index);

		if (!list_member(hint_names, makeString(alias)))
			return;

		/* Quotes mean nothing to a comment, so what follows such a mark would be run as SQL. */
		if (strstr(alias, "*/") != NULL || strstr(alias, "/*") != NULL)
			return;
		aliases = lappend(aliases, pstrdup(quote_identifier(alias)));
	}
	add_remedy(details, "hint",
	           psprintf("/*+ ROW_COUNT(%s, %.0f) */", join_strings(aliases, ", "),
	                    Max(true_rows(wrong), 1)),
	           "a last resort: it stays when the data changes");
}

void
explain_diagnosis(const ExplainState *es, PlanState *top, TreeNode *tree, const List *hint_names,
                  List **details)
{
	Bitmapset *cut_short = NULL;

	find_cut_short(top, false, &cut_short);

	TreeNode *wrong = lowest_wrong(tree, cut_short);

	if (wrong == NULL)
	{
		detail_add_string(details, "Diagnosis", "no estimate is badly wrong", DETAIL_ALWAYS);
		advise_threshold(tree, details);
		return;
	}
	wrong->wrong_by = error_factor(wrong);
	detail_add_string(details, "Diagnosis",
	                  psprintf("%s gave %.0f times %s rows than estimated", node_title(es, wrong),
	                           wrong->wrong_by, true_rows(wrong) > wrong->rows ? "more" : "fewer"),
	                  DETAIL_ALWAYS);
	if (stats_available())
		advise_statistics(es, wrong, details);
	if (!cbo_sample_user_functions && has_user_function((Node *) wrong->state->plan->qual, NULL))
		add_remedy(details, "threshold", "SET cbo.sample_user_functions = on;",
		           "lets planning run the filter's function on a sample");
	else
		advise_estimation(details);
	advise_threshold(tree, details);
	advise_hint(es, wrong, hint_names, details);
}
