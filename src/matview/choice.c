/*
 * Chooses among the views and the tables, by planning the statement over each.
 *
 * Levels are taken from the outside in, and each keeps the view that lowers the statement's cost
 * most. Careful planning of the tables could take longer than reading a view, so they are first
 * planned roughly, and again only if no view wins by far.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "estimate/units.h"
#include "hints/hints.h"
#include "matview/certify.h"
#include "matview/execution.h"
#include "matview/freshness.h"
#include "matview/locks.h"
#include "matview/match.h"
#include "matview/matview.h"
#include "matview/trial.h"
#include "matview/usage.h"
#include "rewrite/aggregate_safety.h"
#include "rewrite/rewrite.h"
#include "settings.h"
#include "statement/effort.h"
#include "statement/planning.h"
#include "statement/record.h"
#include "trees/query_levels.h"

#define MOST_TRIALS_PER_LEVEL 4
#define MOST_TRIALS 32

/* A view must bring the cost below this share, to pay for its check. */
#define CHEAPER_WITH_VIEW 0.9

/* Careful planning is unlikely to bring the tables' cost below this share of the rough plan's. */
#define DECISIVELY_CHEAPER 0.2

/* About the nanoseconds of one more planning. */
#define TRIAL_TIME 100e3

typedef struct Attempt
{
	PlannedStmt *plan;
	RecordMark first_note;
	RecordMark end_of_notes;
} Attempt;

typedef struct Candidate
{
	ViewUse use; /* first, so that a list of candidates is one of uses */
	Offer *offer;
	Match *match;
	Freshness freshness;
} Candidate;

typedef struct Choice
{
	planner_hook_type planner;
	Query *statement; /* takes on the winners */
	const char *query_string;
	int cursor_options;
	ParamListInfo params;

	List *tables;
	bool locks_rows;
	List *offers;
	const char **reasons; /* for EXPLAIN, why each offer was not used; otherwise NULL */

	Query *original; /* set once a view has matched */
	Attempt over_tables;
	Attempt best;
	List *winners; /* Candidates */
	int trials;
	bool obstacle_may_pass;
	List *missed_views;
} Choice;

static Cost
cost_of(const Attempt *attempt)
{
	return attempt->plan->planTree->total_cost;
}

static void
discard(const Attempt *attempt)
{
	record_discard(attempt->first_note, attempt->end_of_notes);
}

static Attempt
plan_attempt(const Choice *choice, Query *expendable)
{
	Attempt attempt = {.first_note = record_mark()};

	attempt.plan = rewrite_and_plan(choice->planner, expendable, choice->query_string,
	                                choice->cursor_options, choice->params);
	attempt.end_of_notes = record_mark();
	return attempt;
}

/* Without an identifier, pg_stat_statements does not count a further planning. */
static Attempt
plan_again(const Choice *choice, Query *query)
{
	Query *copy = copyObject(query);

	copy->queryId = 0;

	Attempt attempt = plan_attempt(choice, copy);

	attempt.plan->queryId = query->queryId;
	return attempt;
}

static void
plan_tables_roughly(Choice *choice)
{
	Planning *planning = current_planning();
	int64 steps_spent = planning->steps_spent;

	choice->original = copyObject(choice->statement);
	planning->is_rough = true;
	choice->best = choice->over_tables = plan_attempt(choice, copyObject(choice->original));
	planning->is_rough = false;
	planning->steps_spent = steps_spent;
}

static void
note_reason(Choice *choice, const Offer *offer, const char *reason, bool has_matched)
{
	ListCell *cell;

	foreach (cell, choice->reasons != NULL ? choice->offers : NIL)
		if (lfirst(cell) == offer && (has_matched || !choice->reasons[foreach_current_index(cell)]))
			choice->reasons[foreach_current_index(cell)] = reason;
}

static bool
meets_obstacle(Choice *choice, const Offer *offer, Freshness freshness)
{
	if (freshness.obstacle == NULL)
		return false;
	note_reason(choice, offer, freshness.obstacle, true);
	choice->obstacle_may_pass |= freshness.may_pass;
	choice->missed_views = list_append_unique_oid(choice->missed_views, offer->view);
	return true;
}

/* The likeliest first: those that leave the fewest tables, and then the smallest. */
static int
compare_candidates(const ListCell *a_cell, const ListCell *b_cell)
{
	const Candidate *a = lfirst(a_cell);
	const Candidate *b = lfirst(b_cell);
	int more_tables = bms_num_members(b->match->covered) - bms_num_members(a->match->covered);
	int64 more_rows = a->offer->certificate->view.rows - b->offer->certificate->view.rows;

	if (more_tables != 0)
		return more_tables;
	return more_rows != 0 ? (more_rows > 0) - (more_rows < 0)
	                      : (a->offer->view > b->offer->view) - (a->offer->view < b->offer->view);
}

static List *
find_candidates(Choice *choice, const QueryBlock *block)
{
	Demand *demand = screen_describe_level(block);
	List *candidates = NIL;
	ListCell *cell;

	foreach (cell, choice->offers)
	{
		Offer *offer = lfirst(cell);

		if (offer->supply == NULL)
		{
			note_reason(choice, offer, offer->definition->flaw, true);
			choice->obstacle_may_pass |= OidIsValid(offer->definition->locked);
			continue;
		}

		bool passes = screen_passes(offer->supply, demand);

		if (!passes && choice->reasons == NULL)
			continue;

		Match *match = match_view(block, offer->definition, offer->joins);

		if (match->result == NULL || !passes)
			note_reason(choice, offer,
			            match->result == NULL ? match->failure
			                                  : "its filters or columns do not fit",
			            false);
		else if (!meets_obstacle(choice, offer, freshness_at_a_glance(offer, match->used)))
		{
			Candidate *candidate = palloc(sizeof(Candidate));

			*candidate = (Candidate){.use = {offer, match->used}, .offer = offer, .match = match};
			candidates = lappend(candidates, candidate);
		}
	}
	list_sort(candidates, compare_candidates);
	return candidates;
}

static pg_noinline void
plan_over_views(const Choice *choice, const List *candidates, Attempt *attempt)
{
	const List *outer = trial_set_views(candidates);

	PG_TRY();
	{
		*attempt = plan_again(choice, choice->statement);
	}
	PG_FINALLY();
	{
		trial_set_views(outer);
	}
	PG_END_TRY();
}

static bool
beats(const Attempt *attempt, const Attempt *rival, double margin)
{
	int disabled = compat_disabled_nodes(attempt->plan->planTree);
	int rival_disabled = compat_disabled_nodes(rival->plan->planTree);

	return disabled != rival_disabled ? disabled < rival_disabled
	                                  : cost_of(attempt) < margin * cost_of(rival);
}

/* Makes the candidate's plan the best, if it is. The view stays locked only then. */
static bool
try_candidate(Choice *choice, Query *level, Candidate *candidate, bool is_first)
{
	ResourceOwner locks = lock_scope_begin();
	Query before = *level;
	Attempt attempt;

	candidate->freshness =
	    freshness_check(candidate->offer, candidate->use.tables,
	                    freshness_time_worth(cost_of(&choice->over_tables)), true);
	if (meets_obstacle(choice, candidate->offer, candidate->freshness))
	{
		lock_scope_end(locks, false);
		return false;
	}

	Relation view = relation_open(candidate->offer->view, NoLock);

	match_attach_view(candidate->match, view);
	relation_close(view, NoLock);
	choice->trials++;
	*level = *candidate->match->result;
	plan_over_views(choice, lappend(list_copy(choice->winners), candidate), &attempt);

	bool wins = (is_first && cbo_force_rewrites) ||
	            beats(&attempt, &choice->best, is_first ? CHEAPER_WITH_VIEW : 1);

	*level = before;
	lock_scope_end(locks, wins);
	if (!wins || choice->best.plan != choice->over_tables.plan)
		discard(wins ? &choice->best : &attempt);
	if (wins)
		choice->best = attempt;
	return wins;
}

static bool
is_worth_a_trial(const Choice *choice, int level_trials)
{
	return choice->trials < MOST_TRIALS && level_trials < MOST_TRIALS_PER_LEVEL &&
	       (cbo_force_rewrites || cost_of(&choice->best) * NANOSECONDS_PER_COST_UNIT >
	                                  TRIAL_TIME * (level_trials > 0 ? 10 : 1));
}

static void
choose_for_level(Choice *choice, Query *level)
{
	QueryBlock *block = level->rtable != NIL ? block_of(copyObject(level), choice->params) : NULL;
	Candidate *winner = NULL;
	int earlier_trials = choice->trials;
	ListCell *cell;

	if (block == NULL)
		return;
	block->is_nested = level != choice->statement;
	block->may_feed_sets = block->is_nested && some_level(choice->statement, has_grouping_sets);
	foreach (cell, find_candidates(choice, block))
	{
		Candidate *candidate = lfirst(cell);

		if (choice->original == NULL)
			plan_tables_roughly(choice);
		note_reason(choice, candidate->offer, "it would not make the query cheaper", true);
		if (is_worth_a_trial(choice, choice->trials - earlier_trials) &&
		    try_candidate(choice, level, candidate, winner == NULL))
			winner = candidate;
	}
	if (winner == NULL)
		return;
	*level = *winner->match->result;
	choice->winners = lappend(choice->winners, winner);
}

static bool
choose_for_levels(Node *node, Choice *choice)
{
	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, choose_for_levels, choice);
	CHECK_FOR_INTERRUPTS();
	choose_for_level(choice, (Query *) node);
	return query_tree_walker((Query *) node, choose_for_levels, choice, QTW_IGNORE_JOINALIASES);
}

static const char *
name_of(const Offer *offer)
{
	const char *name = get_rel_name(offer->view);

	return name != NULL ? quote_identifier(name) : "?";
}

static void
explain_choice(const Choice *choice)
{
	List *used = NIL;
	ListCell *cell;

	foreach (cell, choice->winners)
	{
		const Candidate *winner = lfirst(cell);
		int64 age = (GetCurrentTimestamp() - winner->offer->certificate->as_of) / USECS_PER_SEC;

		used = lappend(used, winner->offer);
		record_rewrite("materialized view", winner->freshness.is_by_allowance
		                                        ? psprintf("%s, with data " INT64_FORMAT " s old",
		                                                   name_of(winner->offer), age)
		                                        : name_of(winner->offer));
	}
	foreach (cell, choice->offers)
	{
		const char *reason = choice->reasons[foreach_current_index(cell)];

		if (!list_member_ptr(used, lfirst(cell)))
			record_unused_view(name_of(lfirst(cell)),
			                   reason != NULL
			                       ? reason
			                       : "the query locks rows, calls a volatile function or "
			                         "has a lateral item");
	}
}

static bool
views_are_unchanged(const Choice *choice)
{
	ListCell *cell;

	foreach (cell, choice->winners)
		if (!((Candidate *) lfirst(cell))->offer->is_valid)
			return false;
	return true;
}

static void
settle(Choice *choice)
{
	Attempt *tables = &choice->over_tables;
	bool was_cheap = sampling_budget(cost_of(tables) * NANOSECONDS_PER_COST_UNIT) == 0 &&
	                 !cbo_force_rewrites && cbo_estimator == ESTIMATOR_SKETCH;
	bool has_winner = choice->winners != NIL;
	bool is_valid = has_winner && views_are_unchanged(choice);

	if (!was_cheap &&
	    !(is_valid && (cbo_force_rewrites || beats(&choice->best, tables, DECISIVELY_CHEAPER))))
	{
		discard(tables);
		*tables = plan_again(choice, choice->original);
		is_valid = is_valid && beats(&choice->best, tables, CHEAPER_WITH_VIEW);
	}
	if (has_winner)
		discard(is_valid ? tables : &choice->best);
	if (!is_valid)
		choice->winners = NIL;
}

static void
attach_winners(const Choice *choice)
{
	PlannedStmt *plan = choice->best.plan;
	ListCell *cell;
	ListCell *call;

	foreach (cell, choice->winners)
		foreach (call, ((Candidate *) lfirst(cell))->match->replaced_calls)
			plan->invalItems = lappend(plan->invalItems, dependency_on_privileges(lfirst(call)));
	execution_attach(choice->over_tables.plan, plan, choice->winners);
}

static void
note_tables(QueryLevel *level, void *context)
{
	Choice *choice = context;
	ListCell *cell;

	choice->locks_rows |= level->query->rowMarks != NIL;
	foreach (cell, level->query->rtable)
		if (lfirst_node(RangeTblEntry, cell)->rtekind == RTE_RELATION)
			choice->tables = lappend_oid(choice->tables, lfirst_node(RangeTblEntry, cell)->relid);
}

/* WHERE CURRENT OF needs a cursor to scan the table itself. */
static bool
might_serve_current_of(const Choice *choice)
{
	const Query *query = choice->statement;

	return (choice->cursor_options & CURSOR_OPT_FAST_PLAN) && !query->hasAggs &&
	       query->groupClause == NIL && query->distinctClause == NIL;
}

static PlannedStmt *
plan_with_offers(Choice *choice)
{
	ListCell *cell;

	if (record_is_active())
		choice->reasons = (const char **) palloc0(list_length(choice->offers) * sizeof(char *));
	if (!choice->locks_rows)
		choose_for_levels((Node *) choice->statement, choice);
	if (choice->original != NULL)
		settle(choice);
	else
		choice->over_tables = plan_attempt(choice, choice->statement);
	if (choice->reasons != NULL)
		explain_choice(choice);
	if (choice->winners != NIL)
		attach_winners(choice);
	else
		choice->over_tables.plan->transientPlan |= choice->obstacle_may_pass;
	foreach (cell, choice->winners == NIL && choice->reasons == NULL ? choice->missed_views : NIL)
		usage_count(lfirst_oid(cell), false);
	return choice->over_tables.plan;
}

PlannedStmt *
matview_plan(planner_hook_type planner, Query *parse, const char *query_string, int cursor_options,
             ParamListInfo params)
{
	if (!cbo_materializedview_rewriting || parse->commandType != CMD_SELECT || !offers_exist())
		return rewrite_and_plan(planner, parse, query_string, cursor_options, params);

	Choice choice = {planner, parse, query_string, cursor_options, .params = params};

	/* Hints speak of the tables. */
	if (!parse->hasModifyingCTE && !certify_is_running() && ActiveSnapshotSet() &&
	    !hints_name_tables() && !might_serve_current_of(&choice))
	{
		visit_query_levels(&(QueryLevel){.query = parse}, note_tables, &choice);
		choice.offers = offers_over(choice.tables);
	}
	return choice.offers != NIL ? plan_with_offers(&choice) : plan_attempt(&choice, parse).plan;
}

void
matview_init(void)
{
	offers_init();
	certify_init();
	execution_init();
	trial_init();
}
