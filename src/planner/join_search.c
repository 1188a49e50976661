/*
 * Plans one join problem: estimates and searches, for as long as the query is worth it.
 *
 * The first round uses formulas and a quick search, to learn what the query costs. Each further
 * round spends a small share of the best plan's cost on samples and on a wider search.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "utils/memutils.h"

#include "compat.h"
#include "estimate/containment.h"
#include "estimate/known_rows.h"
#include "estimate/observed_rows.h"
#include "estimate/units.h"
#include "hints/hints.h"
#include "monitor/activity.h"
#include "monitor/missing_stats.h"
#include "monitor/warnings.h"
#include "planner/access_cost.h"
#include "planner/aggregate_placement.h"
#include "planner/bucket_aggregate.h"
#include "planner/bucket_join.h"
#include "planner/conditional_paths.h"
#include "planner/early_stop.h"
#include "planner/group_sizes.h"
#include "planner/join_paths.h"
#include "planner/join_search.h"
#include "planner/ordered_scan.h"
#include "planner/parallel_rival.h"
#include "planner/problem_builder.h"
#include "planner/reasons.h"
#include "planner/scan_paths.h"
#include "runtime/map_join.h"
#include "search/search.h"
#include "statement/effort.h"
#include "statement/planning.h"
#include "statement/record.h"

/* Up to this many relations the exact search is as quick as any. */
#define TRIVIAL_RELS 5

/* However cheap the query, a search may take this many steps for each of its relations. */
#define FREE_STEPS_PER_REL 600

/* Formulas can overrate a query a thousandfold, so the budget grows no faster than this. */
#define FIRST_BUDGET_PER_REL 200e3
#define BUDGET_GROWTH 10.0

/* A further round must bring this many times the last one's budget. */
#define WORTHWHILE_GROWTH 3.0

/* Nanoseconds for a row that an index fetches for a hot key. */
#define HOT_FETCH_COST 400.0

/* Nanoseconds that each further relation of a wide join may hide. */
#define RISK_PER_REL 2e6
#define MOST_RISKY_RELS 15

/* A filter on a table without statistics may let through rows that cost this many times its scan.
 */
#define UNKNOWN_TABLE_RISK 4.0

/* The clock ends a search that has taken this many times its budget. */
#define CLOCK_SLACK 4.0

typedef struct Round
{
	JoinProblem *problem;
	JoinEstimator *estimator;
	CostModel model;
	SearchRequest request;
	SearchResult result;
	List *proposals;
	Placement *placement; /* if grouping early is better still */
	double expected_time;
	instr_time started;
} Round;

static double
rows_of_set(void *context, RelSet set)
{
	return estimate_join_rows(((Round *) context)->estimator, set);
}

static double
rows_of_probe(void *context, RelSet outer, int rel, const Probe *probe)
{
	const ProbeSource *source = probe->handle;

	if (source->keys == 0)
		return probe->fetched_rows;
	return estimate_fetches(((Round *) context)->estimator, outer, rel, source->keys) *
	       source->selectivity;
}

static double
doubt_of_set(void *context, RelSet set)
{
	return estimate_join_doubt(((Round *) context)->estimator, set);
}

static void *
allocate(void *context, size_t size)
{
	return MemoryContextAllocHuge(CurrentMemoryContext, size);
}

static double
seconds_since(instr_time start)
{
	instr_time now;

	INSTR_TIME_SET_CURRENT(now);
	INSTR_TIME_SUBTRACT(now, start);
	return INSTR_TIME_GET_DOUBLE(now);
}

static bool
is_out_of_time(void *context)
{
	CHECK_FOR_INTERRUPTS();
	return (current_planning()->search_seconds + seconds_since(((Round *) context)->started)) *
	           1000 >
	       CLOCK_SLACK * cbo_planning_budget;
}

static int64
budget_steps(void)
{
	return (int64) (cbo_planning_budget * 1e6 / SEARCH_STEP_NANOSECONDS);
}

static CostModel
cost_model(Round *round, bool has_samples)
{
	return (CostModel){.extended =
	                       cbo_costmodel_extended || round->problem->graph.directives != NULL,
	                   .avoid_hash = !enable_hashjoin,
	                   .avoid_merge = !enable_mergejoin,
	                   .avoid_loop = !enable_nestloop,
	                   .avoid_material = !enable_material,
	                   .can_memoize = enable_memoize,
	                   .can_hash_left_of_semi = COMPAT_HAS_RIGHT_SEMI_JOIN,
	                   .can_hash_left_of_anti = COMPAT_HAS_RIGHT_ANTI_JOIN,
	                   .hash_memory = (double) get_hash_memory_limit(),
	                   .join_memory = map_join_memory(1),
	                   .map_join_shortfall = Max(map_join_memory(1) - map_join_threshold(1), 0),
	                   .can_hash_buckets = cbo_bucket_mapjoin,
	                   .can_merge_buckets = cbo_sortmerge_join,
	                   .random_page_cost = random_page_nanoseconds(),
	                   .buffer_pages = NBuffers,
	                   .probe_rows = has_samples ? rows_of_probe : NULL,
	                   .doubt = has_samples ? doubt_of_set : NULL,
	                   .context = round};
}

/* Under the row-count model a tree's cost is no time; a hash join's price for each row makes it
 * one. */
static double
time_of(const Round *round, const JoinTree *tree)
{
	double scans = 0;

	if (round->model.extended)
		return fmod(tree->cost, AVOIDED_METHOD);
	for (int i = 0; i < round->problem->graph.nrels; i++)
		scans += fmod(round->problem->graph.rels[i].scan_cost, AVOIDED_METHOD);
	return Min(scans, tree->cost * JOINED_ROW_COST * 10) + tree->cost * JOINED_ROW_COST;
}

/* Spends "sampling" nanoseconds on estimates. Returns NULL if the search found no tree. */
static Round *
run_round(JoinProblem *problem, double sampling, int64 wanted_steps, SearchOutcome *outcome)
{
	Planning *planning = current_planning();
	Round *round = palloc0(sizeof(Round));
	double nrels = problem->graph.nrels;
	double expected_sets = Min(pow(2, Min(nrels, 30)), 4 * nrels * nrels);

	INSTR_TIME_SET_CURRENT(round->started);
	round->problem = problem;
	round->estimator = join_estimator_create(problem, sampling, expected_sets);
	round->model = cost_model(round, sampling > 0);
	describe_access(problem);

	/* Joins of partitions choose their own sides, whatever hints say. */
	if (problem->graph.directives == NULL)
		describe_buckets(problem);

	int steps_per_set =
	    (int) (join_estimator_set_cost(round->estimator) / SEARCH_STEP_NANOSECONDS) + 1;

	round->request = (SearchRequest){.graph = &problem->graph,
	                                 .model = &round->model,
	                                 .left_deep = cbo_join_shape == JOIN_SHAPE_LEFT_DEEP,
	                                 .exhaustive_limit = cbo_exhaustive_limit,
	                                 .max_steps = Max(budget_steps() - planning->steps_spent, 0),
	                                 .steps_per_set = steps_per_set,
	                                 .context = round,
	                                 .rows = rows_of_set,
	                                 .allocate = allocate,
	                                 .should_stop = is_out_of_time};
	round->request.wanted_steps = Min(wanted_steps, round->request.max_steps / 2);
	round->result = hints_search(problem, &round->request);
	planning->steps_spent += round->result.steps;
	planning->tally.is_over_budget |= round->result.outcome == SEARCH_OVER_BUDGET;
	*outcome = round->result.outcome;
	if (round->result.outcome == SEARCH_FOUND)
	{
		Proposal *best = palloc0(sizeof(Proposal));

		best->tree = round->result.tree;
		round->expected_time = time_of(round, best->tree);
		round->proposals = list_make1(best);

		Proposal *rival = propose_early_stop(problem, round->estimator, &round->request, best->tree,
		                                     &round->expected_time);

		if (rival != NULL)
			round->proposals = lappend(round->proposals, rival);
		round->placement =
		    choose_aggregate_placement(problem, &round->request, best->tree, &round->expected_time);
	}
	planning->search_seconds += seconds_since(round->started);
	return round->result.outcome == SEARCH_FOUND ? round : NULL;
}

/* The time that formulas may have missed: errors compound, and a filter may pick a hot key. */
static double
unseen_risk(const JoinProblem *problem, double result_rows)
{
	double risk = Min(Max(problem->graph.nrels - TRIVIAL_RELS, 0), MOST_RISKY_RELS) * RISK_PER_REL;
	double skew = 1;

	for (int i = 0; i < problem->graph.nrels; i++)
	{
		const ProblemRel *rel = &problem->rels[i];
		double worst = 0;

		relset_foreach (neighbor, problem->graph.rels[i].hash_neighbors)
		{
			KeyMask keys = keys_joining(rel, relset_of(neighbor));

			if (keys == 0 || (keys & (keys - 1)) != 0)
				continue;
			worst = Max(worst, rel->keys[keymask_next(keys, -1)]->max_frequency);
			skew = Max(skew, rel->keys[keymask_next(keys, -1)]->skew);
		}
		if (rel->info->rtekind == RTE_RELATION && rel->info->baserestrictinfo != NIL &&
		    strcmp(rel->scan->source, "postgres") == 0)
			risk += Min(problem->graph.rels[i].scan_cost, RISK_PER_REL) * UNKNOWN_TABLE_RISK;
		risk += worst * problem_rel_pass_rate(rel) * HOT_FETCH_COST;
	}
	return risk + result_rows * skew * JOINED_ROW_COST;
}

static int64
steps_worth(const JoinProblem *problem, double time)
{
	double free_steps = (double) FREE_STEPS_PER_REL * problem->graph.nrels;

	if (problem->graph.nrels <= cbo_exhaustive_limit)
		return budget_steps();
	return (int64) Min(Max(time / SEARCH_STEP_NANOSECONDS, free_steps), budget_steps());
}

static Round *
search_in_rounds(JoinProblem *problem, SearchOutcome *outcome)
{
	int nrels = problem->graph.nrels;
	Round *best = run_round(problem, 0, nrels <= TRIVIAL_RELS ? budget_steps() : 0, outcome);
	double limit = FIRST_BUDGET_PER_REL * nrels * Max(cbo_sampling_effort, 1);
	double spent = 0;
	SearchOutcome ignored;

	while (best != NULL)
	{
		double worth = sampling_budget(
		    best->expected_time + (spent == 0 ? unseen_risk(problem, best->result.tree->rows) : 0));
		double budget = worth > 0 ? Min(Max(worth, current_planning()->sampling_floor), limit) : 0;

		if (budget <= spent * WORTHWHILE_GROWTH)
			break;
		budget = planning_grant_sampling(budget);
		if (budget <= spent)
			break;

		Round *next = run_round(problem, budget, steps_worth(problem, budget), &ignored);

		if (next == NULL)
			break;
		best = next;
		spent = budget;
		limit = budget * BUDGET_GROWTH;
	}
	if (best != NULL && spent == 0 && best->result.strategy != SEARCH_EXACT)
	{
		Round *wider = run_round(
		    problem, 0, steps_worth(problem, best->expected_time * EFFORT_SHARE), &ignored);

		best = wider != NULL ? wider : best;
	}
	return best;
}

static List *
final_proposals(Round *round)
{
	SearchRequest request = round->request;

	INSTR_TIME_SET_CURRENT(round->started);
	request.max_steps = Max(budget_steps() - current_planning()->steps_spent, 0);
	request.wanted_steps = Min(request.wanted_steps, request.max_steps / 2);

	Proposal *rival =
	    propose_parallel_rival(round->problem, &request, round->result.tree, round->expected_time);

	current_planning()->search_seconds += seconds_since(round->started);
	return rival != NULL ? lappend(round->proposals, rival) : round->proposals;
}

static void
size_groups_of_join(const Round *round)
{
	const JoinProblem *problem = round->problem;

	for (int rel = 0; rel < problem->graph.nrels; rel++)
	{
		const uint16 *rows;
		int nrows = 0;

		if (grouping_columns(problem->root, problem->rels[rel].info) != NULL)
			nrows = estimate_surviving_rows(round->estimator, round->result.tree->set, rel, &rows);
		if (nrows > 0)
			size_groups(problem->root, problem->rels[rel].scan, rows, nrows);
	}
}

static const char *
reason_to_stand_aside(List *inputs)
{
	ListCell *cell;

	if (list_length(inputs) > RELSET_CAPACITY)
		return psprintf("the join has more than %d relations", RELSET_CAPACITY);
	foreach (cell, inputs)
	{
		const RelOptInfo *rel = lfirst(cell);
		ListCell *later;

		for_each_from (later, inputs, foreach_current_index(cell) + 1)
		{
			const RelOptInfo *other = lfirst(later);

			if (OidIsValid(rel->serverid) && rel->serverid == other->serverid)
				return "a foreign server may perform part of the join";
		}
	}
	return NULL;
}

static Relids
relids_of(List *inputs)
{
	Relids relids = NULL;
	ListCell *cell;

	foreach (cell, inputs)
		relids = bms_add_members(relids, ((RelOptInfo *) lfirst(cell))->relids);
	return relids;
}

static RelOptInfo *
stand_aside(PlannerInfo *root, List *inputs, const char *reason)
{
	record_stood_aside(root, relids_of(inputs), reason);
	monitor_count_fallback(reason);
	hints_note_obstacle(root, relids_of(inputs), reason);
	return NULL;
}

static void
record_round(const Round *round, const RelOptInfo *join, int64 steps)
{
	static const char *const strategy_names[] = {
	    [SEARCH_EXACT] = "exact", [SEARCH_LINEARIZED] = "linearized", [SEARCH_GREEDY] = "greedy"};
	SearchNote note = {.relids = join->relids,
	                   .nrels = round->problem->graph.nrels,
	                   .strategy = strategy_names[round->result.strategy],
	                   .steps = steps,
	                   .budget_steps = budget_steps()};
	ListCell *cell;

	if (record_wants_reasons())
	{
		foreach (cell, round->placement == NULL ? round->proposals : NIL)
			record_join_arithmetic(round->problem, round->estimator,
			                       ((Proposal *) lfirst(cell))->tree);
		find_runner_up(round->problem, &round->request, &round->result, round->placement != NULL,
		               &note);
	}
	record_search(round->problem->root, &note);
}

RelOptInfo *
plan_join(PlannerInfo *root, List *inputs)
{
	const char *reason = reason_to_stand_aside(inputs);
	int64 steps_before = current_planning()->steps_spent;
	SearchOutcome outcome;
	ListCell *cell;

	if (reason != NULL)
		return stand_aside(root, inputs, reason);
	foreach (cell, inputs)
	{
		warn_of_missing_statistics(root, lfirst(cell));
		if (!hints_are_on_trial())
			missing_stats_note(root, lfirst(cell));
	}

	JoinProblem *problem = problem_build(root, inputs);

	for (int i = 0; i < problem->graph.nrels; i++)
	{
		ProblemRel *rel = &problem->rels[i];

		if (rel->scan->leaves != NIL)
			continue;
		rel->columns = bms_add_members(rel->columns, grouping_columns(root, rel->info));
		reprice_scan_paths(root, rel->scan);
	}

	hints_apply(problem);

	Round *round = search_in_rounds(problem, &outcome);

	if (round == NULL)
		return stand_aside(root, inputs,
		                   outcome == SEARCH_OVER_BUDGET ? "the search exceeded cbo.planning_budget"
		                                                 : "the search found no legal join order");
	for (int i = 0; i < problem->graph.nrels; i++)
	{
		apply_scan_estimate(root, corrected_scan(problem, i));
		charge_for_late_matches(root, problem->rels[i].scan);
	}

	RelOptInfo *join = round->placement != NULL
	                       ? apply_aggregate_placement(round->placement, round->estimator)
	                       : NULL;

	if (join == NULL)
		join = build_join_paths(problem, round->estimator, final_proposals(round));
	if (join == NULL)
		return stand_aside(root, inputs, "PostgreSQL could not build the chosen join order");
	if (problem->graph.directives == NULL)
		add_conditional_branches(problem, round->estimator, join);
	if (compat_rel_is_topmost(root, join))
	{
		size_groups_of_join(round);
		consider_bucket_aggregation(root, join);
	}
	if (record_is_active())
		record_round(round, join, current_planning()->steps_spent - steps_before);
	return join;
}
