/*
 * Applies the rewrites, and chooses among them by planning the statement with and without.
 *
 * The choice is greedy: each rewrite starts from the best form so far. It is first tried at all the
 * places where it is legal, and then, if that moved the cost, with each place toggled, for as long
 * as planning repays.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/planmain.h"

#include "compat.h"
#include "estimate/units.h"
#include "hints/hints.h"
#include "rewrite/rewrite.h"
#include "search/search.h"
#include "settings.h"
#include "statement/effort.h"
#include "statement/planning.h"
#include "statement/record.h"

/* In the order of application, but those that never lose all go first. */
static const Rewrite *const rewrites[] = {
    &join_elimination_rewrite, &cte_column_rewrite,
    &cte_filter_rewrite,       &join_inference_rewrite,
    &limit_pushdown_rewrite,   &decorrelation_rewrite,
    &not_in_rewrite,           &semi_join_rewrite,
    &complement_rewrite,       NULL,
};

/* However slow the statement, one rewrite has it planned at most this many times. */
#define MOST_PLANNINGS_PER_REWRITE 8

/*
 * The shares of cbo.planning_budget that searches may have used before a rewrite's first trial, and
 * before a further one. The gap keeps one rewrite's many trials from shutting out the next.
 */
#define BUDGET_FOR_FIRST_TRIALS 0.9
#define BUDGET_FOR_FURTHER_TRIALS 0.5

/* Estimates err, so a rewrite must bring the cost below this share of what it was. */
#define CLEARLY_CHEAPER 0.7

/*
 * The same, where the gain is in doubt. Index probes for all rows cost up to some hundred times one
 * scan, so a greater gain means that each row scans, and a few such rows repay the rewrite.
 */
#define FAR_CHEAPER 0.003

/* A rewrite that leaves the cost below this multiple is unlikely to hide a gain behind a loss. */
#define CLEARLY_DEARER 1.2

/* About the nanoseconds that planning takes for each entry of the range table. */
#define PLANNING_TIME_PER_RELATION 40e3

/* However dear the base form, trials end at this share of the best form's time. */
#define MOST_EFFORT_SHARE 0.15

/* A set of rewrites, or of the places where one is legal. Later places share the last bit. */
typedef uint32 Choices;

#define MOST_CHOICES 32
#define ALL_CHOICES PG_UINT32_MAX

StaticAssertDecl(lengthof(rewrites) <= MOST_CHOICES, "too many rewrites for a set of choices");

typedef struct Change
{
	const char *name;
	const char *detail;
} Change;

/* One form of the statement. */
typedef struct Form
{
	Query *query; /* not yet planned */
	List *changes;
	List *relations; /* OIDs that the changes rely on */
	List *items;     /* PlanInvalItems that they rely on */
	bool gain_is_doubtful;
	bool gain_is_understated;
	PlannedStmt *plan;
	RecordMark first_note;
	RecordMark end_of_notes;
} Form;

typedef struct RewritePass
{
	const Rewrite *rewrite;
	Form *form;
	int variant;
	Choices wanted_places;
	int places;
} RewritePass;

typedef struct Contest
{
	planner_hook_type planner;
	const char *query_string;
	int cursor_options;
	ParamListInfo params;
	const PlannedStmt *original;
	Form best;
	int original_grants;
	double original_sampling;
	int extra_plannings;

	/* Of the rewrite that is being tried. */
	List *tried_queries;
	bool has_moved_cost;
} Contest;

static void
note_candidates(QueryLevel *level, void *context)
{
	Choices *candidates = context;

	for (int i = 0; rewrites[i] != NULL; i++)
	{
		if (*rewrites[i]->is_enabled && rewrites[i]->might_apply(level))
			*candidates |= (Choices) 1 << i;
	}
}

static Choices
candidate_rewrites(Query *query)
{
	Choices candidates = 0;

	/* The commonest statement of all has nothing to rewrite, and no time to spare. */
	if (list_length(query->rtable) == 1 && !query->hasSubLinks &&
	    linitial_node(RangeTblEntry, query->rtable)->rtekind == RTE_RELATION)
		return 0;
	visit_query_levels(&(QueryLevel){.query = query}, note_candidates, &candidates);
	return candidates;
}

static void
apply_to_level(QueryLevel *level, void *context)
{
	RewritePass *pass = context;

	level->pass = pass;
	level->variant = pass->variant;
	if (pass->rewrite->might_apply(level))
		pass->rewrite->apply(level);
}

/* Returns the number of places where the rewrite was legal. */
static int
apply_rewrite(const Rewrite *rewrite, Form *form, int variant, Choices wanted_places)
{
	RewritePass pass = {rewrite, form, variant, wanted_places, 0};

	visit_query_levels(&(QueryLevel){.query = form->query}, apply_to_level, &pass);
	return Min(pass.places, MOST_CHOICES);
}

bool
rewrite_accept(QueryLevel *level, const char *detail)
{
	RewritePass *pass = level->pass;
	int place = Min(pass->places, MOST_CHOICES - 1);

	pass->places++;
	if ((pass->wanted_places & ((Choices) 1 << place)) == 0)
		return false;

	Change *change = palloc(sizeof(Change));

	*change = (Change){pass->rewrite->name, detail != NULL ? pstrdup(detail) : NULL};
	pass->form->changes = lappend(pass->form->changes, change);
	return true;
}

void
rewrite_trust_gain(QueryLevel *level)
{
	level->pass->form->gain_is_understated = true;
}

void
rewrite_doubt_gain(QueryLevel *level)
{
	level->pass->form->gain_is_doubtful = true;
}

void
rewrite_depend_on_relation(QueryLevel *level, Oid relid)
{
	level->pass->form->relations = list_append_unique_oid(level->pass->form->relations, relid);
}

void
rewrite_depend_on_item(QueryLevel *level, PlanInvalItem *item)
{
	level->pass->form->items = lappend(level->pass->form->items, item);
}

static void
plan_form(const Contest *contest, Form *form, Query *expendable)
{
	form->first_note = record_mark();
	form->plan = contest->planner(expendable, contest->query_string, contest->cursor_options,
	                              contest->params);
	form->end_of_notes = record_mark();
	hints_close_attempt(form->plan);
}

static Cost
cost_of(const Contest *contest, const Form *form)
{
	const Plan *top = form->plan->planTree;
	double fraction = (contest->cursor_options & CURSOR_OPT_FAST_PLAN) ? cursor_tuple_fraction : 1;

	return top->startup_cost + fraction * (top->total_cost - top->startup_cost);
}

/* A rewrite's first trial is not charged for the trials of the rewrites before it. */
static bool
repays_planning(const Contest *contest, const Form *rival)
{
	bool is_first = contest->tried_queries == NIL;
	int plannings = is_first ? 1 : contest->extra_plannings + 1;
	double budget_share = is_first ? BUDGET_FOR_FIRST_TRIALS : BUDGET_FOR_FURTHER_TRIALS;
	double expected_time = cost_of(contest, rival) * NANOSECONDS_PER_COST_UNIT;
	double best_time = cost_of(contest, &contest->best) * NANOSECONDS_PER_COST_UNIT;
	double planning_time = list_length(contest->original->rtable) * PLANNING_TIME_PER_RELATION;
	double search_time = (double) current_planning()->steps_spent * SEARCH_STEP_NANOSECONDS;

	return list_length(contest->tried_queries) < MOST_PLANNINGS_PER_REWRITE &&
	       search_time <= cbo_planning_budget * 1e6 * budget_share &&
	       planning_time * plannings <
	           Min(expected_time * EFFORT_SHARE, best_time * MOST_EFFORT_SHARE);
}

static bool
checks_are_among(const PlannedStmt *plan, const PlannedStmt *other)
{
	ListCell *cell;

	foreach (cell, compat_permission_checks(plan))
	{
		const CompatPermissionCheck *check = lfirst(cell);
		bool is_found = check->requiredPerms == 0;
		ListCell *other_cell;

		foreach (other_cell, compat_permission_checks(other))
		{
			const CompatPermissionCheck *twin = lfirst(other_cell);

			is_found = is_found || (twin->relid == check->relid &&
			                        twin->requiredPerms == check->requiredPerms &&
			                        twin->checkAsUser == check->checkAsUser &&
			                        bms_equal(twin->selectedCols, check->selectedCols));
		}
		if (!is_found)
			return false;
	}
	return true;
}

/*
 * A subquery that constant folding removes is never checked, and a rewrite can change what is
 * folded. So the permission checks are compared, too.
 */
static bool
beats_best(const Contest *contest, const Form *base, const Form *form)
{
	if (!checks_are_among(form->plan, contest->original) ||
	    !checks_are_among(contest->original, form->plan))
		return false;
	if (!hints_fare_as_well(form->plan, contest->best.plan))
		return false;
	if (cbo_force_rewrites)
		return true;

	double usual_margin = form->gain_is_understated ? 1 : CLEARLY_CHEAPER;
	double margin = form->gain_is_doubtful ? FAR_CHEAPER : usual_margin;

	return compat_disabled_nodes(form->plan->planTree) <=
	           compat_disabled_nodes(contest->best.plan->planTree) &&
	       cost_of(contest, form) < margin * cost_of(contest, base) &&
	       cost_of(contest, form) < cost_of(contest, &contest->best);
}

/* A form that is dearer than its base would take more samples than the statement is worth. */
static void
plan_trial(const Contest *contest, const Form *base, Form *form)
{
	Planning *planning = current_planning();
	double worth = sampling_budget(cost_of(contest, base) * NANOSECONDS_PER_COST_UNIT);

	planning->sampling_ceiling = planning->sampling_granted +
	                             Max(Max(contest->original_sampling, worth), LEAST_SAMPLING_BUDGET);
	/* With less sampling than the original had, a trial would lose or win by its errors. */
	planning->sampling_floor = contest->original_sampling / Max(contest->original_grants, 1);
	plan_form(contest, form, copyObject(form->query));
	planning->sampling_floor = 0;
	planning->sampling_ceiling = 0;
}

/* Plans "base" rewritten at some places, and keeps the result if it is the best so far. */
static bool
try_places(Contest *contest, const Form *base, const Rewrite *rewrite, int variant,
           Choices wanted_places, int *places)
{
	Form form = {.query = copyObject(base->query),
	             .changes = list_copy(base->changes),
	             .relations = list_copy(base->relations),
	             .items = list_copy(base->items)};

	*places = apply_rewrite(rewrite, &form, variant, wanted_places);
	if (list_length(form.changes) == list_length(base->changes))
		return false;

	/* Without an identifier, pg_stat_statements does not count a further planning. */
	form.query->queryId = 0;
	if (list_member(contest->tried_queries, form.query))
		return false;
	contest->extra_plannings++;
	contest->tried_queries = lappend(contest->tried_queries, form.query);
	plan_trial(contest, base, &form);
	contest->has_moved_cost |= cost_of(contest, &form) < CLEARLY_CHEAPER * cost_of(contest, base) ||
	                           cost_of(contest, &form) > CLEARLY_DEARER * cost_of(contest, base);

	bool wins = beats_best(contest, base, &form);
	const Form *loser = wins ? &contest->best : &form;

	record_discard(loser->first_note, loser->end_of_notes);
	if (wins)
		contest->best = form;
	return wins;
}

static void
try_rewrite(Contest *contest, const Rewrite *rewrite)
{
	Form base = contest->best;
	Choices best_places = 0;
	int best_variant = 0;
	int places = 0;
	int found;

	/* An early form must not end the trials by beating a cost that was overstated. */
	for (int variant = 0; variant <= rewrite->extra_variants && repays_planning(contest, &base);
	     variant++)
	{
		bool wins = try_places(contest, &base, rewrite, variant, ALL_CHOICES, &found);

		if (wins || variant == 0)
			places = found;
		if (wins)
		{
			best_places = ALL_CHOICES;
			best_variant = variant;
		}
	}
	if (places < 2 || !contest->has_moved_cost)
		return;
	for (int place = 0; place < places && repays_planning(contest, &contest->best); place++)
	{
		Choices toggled = best_places ^ ((Choices) 1 << place);

		if (try_places(contest, &base, rewrite, best_variant, toggled, &found))
			best_places = toggled;
	}
}

static void
force_rewrite(Contest *contest, const Rewrite *rewrite)
{
	Form base = contest->best;
	int variant = Min(cbo_force_variant, rewrite->extra_variants);
	int places;

	while (variant >= 0 && !try_places(contest, &base, rewrite, variant, ALL_CHOICES, &places))
		variant--;
}

/* Whatever would have made the original plan stale makes this one stale. */
static void
inherit_from_original(PlannedStmt *plan, const PlannedStmt *original)
{
	plan->queryId = original->queryId;
	plan->relationOids = list_concat_unique_oid(plan->relationOids, original->relationOids);
	plan->invalItems = list_concat(plan->invalItems, original->invalItems);
	plan->dependsOnRole |= original->dependsOnRole;
	plan->transientPlan |= original->transientPlan;
}

/* WHERE CURRENT OF finds a cursor's row only in a plan that neither joins nor reorders. */
static bool
might_serve_current_of(const Plan *plan)
{
	check_stack_depth();
	switch (nodeTag(plan))
	{
		case T_Limit:
		case T_Result:
			return plan->lefttree != NULL && might_serve_current_of(plan->lefttree);
		case T_SubqueryScan:
			return might_serve_current_of(((const SubqueryScan *) plan)->subplan);
		case T_Append:
		case T_BitmapHeapScan:
		case T_CustomScan:
		case T_ForeignScan:
		case T_IndexOnlyScan:
		case T_IndexScan:
		case T_SampleScan:
		case T_SeqScan:
		case T_TidRangeScan:
		case T_TidScan:
			return true;
		default:
			return false;
	}
}

static void
hold_contest(Contest *contest, Choices candidates)
{
	Query *parse = contest->best.query;

	contest->best.query = copyObject(parse);
	plan_form(contest, &contest->best, parse);
	contest->original = contest->best.plan;
	contest->original_sampling = current_planning()->sampling_granted;
	contest->original_grants = current_planning()->sampling_grants;
	if ((contest->cursor_options & CURSOR_OPT_FAST_PLAN) &&
	    might_serve_current_of(contest->original->planTree))
		return;
	for (int i = 0; rewrites[i] != NULL; i++)
	{
		contest->tried_queries = NIL;
		contest->has_moved_cost = false;
		if (candidates & ((Choices) 1 << i))
			(cbo_force_rewrites ? force_rewrite : try_rewrite)(contest, rewrites[i]);
	}
	if (contest->best.plan != contest->original)
		inherit_from_original(contest->best.plan, contest->original);
}

PlannedStmt *
rewrite_and_plan(planner_hook_type planner, Query *parse, const char *query_string,
                 int cursor_options, ParamListInfo params)
{
	Contest contest = {planner, query_string, cursor_options, params, .best = {.query = parse}};
	Form *best = &contest.best;
	Choices candidates = candidate_rewrites(parse);
	ListCell *cell;

	for (int i = 0; candidates != 0 && rewrites[i] != NULL; i++)
	{
		if (rewrites[i]->never_loses && (candidates & ((Choices) 1 << i)))
		{
			apply_rewrite(rewrites[i], best, 0, ALL_CHOICES);
			candidates &= ~((Choices) 1 << i);
		}
	}
	if (candidates != 0 && !current_planning()->is_rough)
		hold_contest(&contest, candidates);
	else
		plan_form(&contest, best, parse);

	best->plan->relationOids = list_concat_unique_oid(best->plan->relationOids, best->relations);
	best->plan->invalItems = list_concat(best->plan->invalItems, best->items);
	foreach (cell, best->changes)
		record_rewrite(((Change *) lfirst(cell))->name, ((Change *) lfirst(cell))->detail);
	return best->plan;
}
