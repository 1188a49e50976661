/*
 * Turns hints into row counts and directives for one join problem.
 *
 * A query level can be several problems, one the input of the next: a full join and the collapse
 * limits cut it. A hint acts in whichever problem has its tables as inputs.
 *
 * No hint can change an answer: it only narrows the choice among joins that PostgreSQL then checks.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"

#include "estimate/known_rows.h"
#include "hints/hint.h"
#include "hints/hints.h"
#include "search/directives.h"

#define CUT_APART "a full join or a collapse limit keeps its tables apart"

/* The directives of one hint, which are met together or not at all. */
typedef struct Demand
{
	const Hint *hint;
	int count;
	Directive directives[FLEXIBLE_ARRAY_MEMBER];
} Demand;

/* How some base relations lie in a problem. */
typedef enum Fit
{
	FIT_ELSEWHERE, /* they are joined inside one input, or in a later problem */
	FIT_INPUTS,    /* they are some of its inputs, and nothing else */
	FIT_BROKEN     /* the problem joins some of them to others first */
} Fit;

/* The search for a set of demands that can be met together. */
typedef struct Admission
{
	JoinProblem *problem;
	SearchRequest request;
	List *admitted;
	SearchResult result; /* with just those */
	int64 steps;
} Admission;

static Outcome *
outcome_of(const Hint *hint)
{
	return &statement_hints->outcomes[hint->number];
}

static void
obstruct(const Hint *hint, const char *reason)
{
	if (outcome_of(hint)->obstacle == NULL)
		outcome_of(hint)->obstacle = MemoryContextStrdup(statement_hints->context, reason);
}

/* The base relations of each name; NULL unless all of them are at this query level. */
static Relids *
locate_names(PlannerInfo *root, const Hint *hint)
{
	Relids *located = palloc(sizeof(Relids) * list_length(hint->relations));
	ListCell *cell;

	foreach (cell, hint->relations)
		if (!names_locate(root, lfirst(cell), &located[foreach_current_index(cell)]))
			return NULL;
	return located;
}

static Relids
union_of(const Relids *located, Span names)
{
	Relids all = NULL;

	for (size_t i = names.start; i < names.end; i++)
		all = bms_add_members(all, located[i]);
	return all;
}

static Span
all_names(const Hint *hint)
{
	return (Span){0, list_length(hint->relations)};
}

/* The planner removes a table that a join has no need of. */
static int
count_remaining(const Hint *hint, const Relids *located)
{
	int count = 0;

	for (int i = 0; i < list_length(hint->relations); i++)
		count += !bms_is_empty(located[i]);
	return count;
}

static Fit
fit_of(const JoinProblem *problem, Relids relids, RelSet *set)
{
	bool is_partial;
	bool has_strangers = false;

	*set = problem_rels_of(problem, relids, &is_partial);
	relset_foreach (rel, *set)
		has_strangers |= !bms_is_subset(
		    bms_intersect(problem->rels[rel].info->relids, problem->root->all_baserels), relids);
	if (relset_is_empty(*set) || (has_strangers && !is_partial && relset_count(*set) == 1) ||
	    (is_partial && !has_strangers && relset_count(*set) == problem->graph.nrels))
		return FIT_ELSEWHERE;
	return is_partial || has_strangers ? FIT_BROKEN : FIT_INPUTS;
}

static void
apply_row_count(JoinProblem *problem, const Hint *hint, const Relids *located)
{
	RelSet set;
	Fit fit = fit_of(problem, union_of(located, all_names(hint)), &set);

	if (count_remaining(hint, located) < list_length(hint->relations))
		return;
	if (fit == FIT_BROKEN)
		obstruct(hint, CUT_APART);
	if (fit != FIT_INPUTS ||
	    (relset_count(set) == 1 && !IS_SIMPLE_REL(problem->rels[relset_next(set, -1)].info)))
		return;
	if (known_rows_add(problem, set, hint->rows))
		outcome_of(hint)->tables_reached = list_length(hint->relations);
	else
		obstruct(hint, "an earlier hint gives another row count");
}

static void
demand_together(const JoinProblem *problem, Demand *demand, Relids relids)
{
	RelSet set;
	Fit fit = fit_of(problem, relids, &set);

	if (fit == FIT_BROKEN)
		obstruct(demand->hint, CUT_APART);
	else if (fit == FIT_INPUTS && relset_count(set) > 1)
		demand->directives[demand->count++] = (Directive){DIRECTIVE_TOGETHER, set};
}

static void
demand_order(const JoinProblem *problem, Demand *demand, const Relids *located)
{
	const Hint *hint = demand->hint;

	if (count_remaining(hint, located) < 2)
		return;
	for (int i = 0; i < list_length(hint->relations); i++)
		demand_together(problem, demand, located[i]);
	for (int i = 0; i < hint->njoins; i++)
		demand_together(problem, demand, union_of(located, hint->joins[i]));
}

static void
demand_side(const JoinProblem *problem, Demand *demand, Relids relids)
{
	bool builds = demand->hint->kind == HINT_MAPJOIN;
	RelSet set;
	Fit fit = fit_of(problem, relids, &set);

	if (relset_is_empty(set) || (builds && fit == FIT_ELSEWHERE))
		return;
	if (builds && fit == FIT_BROKEN)
		obstruct(demand->hint, CUT_APART);
	else if (relset_count(set) == problem->graph.nrels)
		return;
	else if (builds && !enable_hashjoin)
		obstruct(demand->hint, "enable_hashjoin is off");
	else
		demand->directives[demand->count++] =
		    (Directive){builds ? DIRECTIVE_BUILD : DIRECTIVE_STREAM, set};
}

static void
add_demand(JoinProblem *problem, const Hint *hint, const Relids *located)
{
	int most = list_length(hint->relations) + hint->njoins;
	Demand *demand = palloc0(offsetof(Demand, directives) + sizeof(Directive) * most);

	demand->hint = hint;
	if (hint->kind == HINT_JOIN_ORDER)
		demand_order(problem, demand, located);
	else
		demand_side(problem, demand, located[0]);
	if (demand->count == 0 || outcome_of(hint)->obstacle != NULL)
		return;
	outcome_of(hint)->tables_reached = count_remaining(hint, located);
	problem->demands = lappend(problem->demands, demand);
}

static void
direct_graph(JoinGraph *graph, List *demands)
{
	Directives *directives = palloc0(sizeof(Directives));
	int most = 0;
	ListCell *cell;

	foreach (cell, demands)
		most += ((Demand *) lfirst(cell))->count;
	directives->others = palloc(sizeof(Directive) * most);
	foreach (cell, demands)
		for (int i = 0; i < ((Demand *) lfirst(cell))->count; i++)
			directives_add(directives, ((Demand *) lfirst(cell))->directives[i]);
	graph->directives = demands != NIL ? directives : NULL;
}

void
hints_apply(JoinProblem *problem)
{
	ListCell *cell;

	if (statement_hints == NULL)
		return;
	foreach (cell, statement_hints->hints)
	{
		const Hint *hint = lfirst(cell);
		const Relids *located = hint_is_in_force(hint) ? locate_names(problem->root, hint) : NULL;

		CHECK_FOR_INTERRUPTS();
		if (located != NULL && hint->kind == HINT_ROW_COUNT)
			apply_row_count(problem, hint, located);
		else if (located != NULL)
			add_demand(problem, hint, located);
	}
	direct_graph(&problem->graph, problem->demands);
}

static SearchResult
search_with(Admission *admission, List *demands)
{
	direct_graph(&admission->problem->graph, demands);

	SearchResult result = search_join_order(&admission->request);

	admission->steps += result.steps;
	admission->request.max_steps -= result.steps;
	return result;
}

static const char *
why_refused(Admission *admission, Demand *demand, SearchOutcome outcome)
{
	if (outcome == SEARCH_OVER_BUDGET)
		return "the search exceeded cbo.planning_budget";
	if (admission->admitted != NIL &&
	    search_with(admission, list_make1(demand)).outcome == SEARCH_FOUND)
		return "it conflicts with an earlier hint";
	if (demand->hint->kind == HINT_MAPJOIN)
		return "no legal join order has a hash join that builds on its table";
	return demand->hint->kind == HINT_STREAMTABLE
	           ? "no legal join order streams its table"
	           : "an outer, semi, anti or lateral join forbids that order";
}

/* Admits them all if a tree can meet them, and otherwise tries each half, the earlier first. */
static void
admit(Admission *admission, List *demands)
{
	List *together = list_concat_copy(admission->admitted, demands);
	SearchResult result = search_with(admission, together);
	int half = list_length(demands) / 2;

	if (result.outcome == SEARCH_FOUND)
	{
		admission->admitted = together;
		admission->result = result;
	}
	else if (half == 0)
		obstruct(((Demand *) linitial(demands))->hint,
		         why_refused(admission, linitial(demands), result.outcome));
	else
	{
		admit(admission, list_truncate(list_copy(demands), half));
		admit(admission, list_copy_tail(demands, half));
	}
}

SearchResult
hints_search(JoinProblem *problem, const SearchRequest *request)
{
	if (problem->demands == NIL)
		return search_join_order(request);

	Admission admission = {.problem = problem, .request = *request};

	admit(&admission, problem->demands);
	problem->demands = NIL;
	if (admission.admitted == NIL)
		admission.result = search_with(&admission, NIL);
	direct_graph(&problem->graph, admission.admitted);
	admission.result.steps = admission.steps;
	return admission.result;
}

ScanEstimate *
hints_estimate_single_table(PlannerInfo *root, RelOptInfo *rel)
{
	const Hint *first = NULL;
	ListCell *cell;

	foreach (cell, statement_hints->hints)
	{
		const Hint *hint = lfirst(cell);
		Relids relids;

		if (!hint_is_in_force(hint) || hint->kind != HINT_ROW_COUNT ||
		    list_length(hint->relations) > 1 ||
		    !names_locate(root, linitial(hint->relations), &relids) ||
		    !bms_equal(relids, rel->relids))
			continue;
		first = first != NULL ? first : hint;
		outcome_of(hint)->tables_reached = 1;
		if (hint->rows != first->rows)
			obstruct(hint, "an earlier hint gives another row count");
	}
	if (first == NULL)
		return NULL;
	return scan_with_known_rows(estimate_scan(root, rel, NULL, 0), clamp_row_est(first->rows));
}

/* HINT_UNKNOWN stands for every kind. */
static void
obstruct_hints_on(PlannerInfo *root, Relids relids, HintKind kind, const char *reason)
{
	ListCell *cell;

	foreach (cell, statement_hints != NULL ? statement_hints->hints : NIL)
	{
		const Hint *hint = lfirst(cell);
		bool is_concerned = hint_is_in_force(hint) && (kind == HINT_UNKNOWN || kind == hint->kind);
		const Relids *located = is_concerned ? locate_names(root, hint) : NULL;
		Relids named = located != NULL ? union_of(located, all_names(hint)) : NULL;

		if (kind == HINT_MAPJOIN ? bms_equal(named, bms_intersect(relids, root->all_baserels))
		                         : bms_overlap(named, relids))
			obstruct(hint, reason);
	}
}

void
hints_note_obstacle(PlannerInfo *root, Relids relids, const char *reason)
{
	obstruct_hints_on(root, relids, HINT_UNKNOWN, reason);
}

void
hints_note_refusal(PlannerInfo *root, Relids relids, bool is_build_side)
{
	obstruct_hints_on(root, relids, is_build_side ? HINT_MAPJOIN : HINT_STREAMTABLE,
	                  "PostgreSQL cannot perform the join in that way");
}
