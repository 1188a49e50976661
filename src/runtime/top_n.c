/*
 * Tests rows on their way up to a bounded sort.
 *
 * A sort with a bound of N returns at most its N first rows. A row is dropped only if N rows that
 * the sort has already been given come before all that it could lead to, so the sort would have
 * discarded those. top_n_trace.c says why that may be done below a join.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "executor/executor.h"

#include "runtime/filter_state.h"
#include "runtime/first_call.h"
#include "trees/plan_nodes.h"
#include "runtime/statement_filters.h"
#include "runtime/top_n.h"
#include "runtime/top_n_leaders.h"
#include "runtime/top_n_pages.h"
#include "settings.h"
#include "stats/stats.h"

/* A sort of fewer rows is over before the filter could repay its setup. */
#define UNWATCHED_ROWS 100

/* A test pauses unless it removes this many of the rows that it is judged on. */
#define TRIAL_TESTS 512
#define LEAST_REMOVED 32

/*
 * Where rows come worst first, each is a new leader and none is removed. The leaders are judged
 * after this many times N changes, which rows in random order bring with several removed for each.
 */
#define TRIAL_BOUNDS 4

/* The bounds of a pause, in trials. */
#define FIRST_PAUSE 4
#define LONGEST_PAUSE 128

/* Work that is left off, for longer each time, while it does not pay. */
typedef struct Trial
{
	int64 rows;
	int64 removed;
	int64 pause;
	int64 idle_rows;
} Trial;

typedef struct TopN
{
	PlanState *sort;
	bool is_set_up;
	bool is_reading; /* the sort is between the first row of its input and the last */
	Leaders leaders;
	PageBound *page_bound; /* or NULL */
	Trial changes;
} TopN;

typedef struct Checkpoint
{
	TopN *filter;
	const KeyedNode *place;
	ExecProcNodeMtd next;
	Trial tests;
} Checkpoint;

/* 0 if there is none. */
static int64
bound_of(const PlanState *sort)
{
	if (IsA(sort, SortState))
		return ((const SortState *) sort)->bounded ? ((const SortState *) sort)->bound : 0;

	const IncrementalSortState *incremental = (const IncrementalSortState *) sort;

	return incremental->bounded ? incremental->bound : 0;
}

static inline Checkpoint *
checkpoint_at(const PlanState *node)
{
	return statement_filters_known(node->state)->checkpoints[node->plan->plan_node_id];
}

static Checkpoint *
add_checkpoint(TopN *filter, PlanState *node, ExecProcNodeMtd wrapper)
{
	StatementFilters *statement = statement_filters_of(node->state);
	Checkpoint *checkpoint = palloc0(sizeof(Checkpoint));
	int id = node->plan->plan_node_id;

	if (id >= statement->nnodes)
	{
		int nnodes = 2 * (id + 1);
		Checkpoint **by_node = (Checkpoint **) palloc0(sizeof(Checkpoint *) * nnodes);

		for (int i = 0; i < statement->nnodes; i++)
			by_node[i] = statement->checkpoints[i];
		statement->checkpoints = by_node;
		statement->nnodes = nnodes;
	}
	statement->checkpoints[id] = checkpoint;
	checkpoint->filter = filter;
	checkpoint->next = plan_wrap_node(node, wrapper);
	return checkpoint;
}

static inline bool
is_idle(Trial *trial)
{
	if (trial->idle_rows == 0)
		return false;
	trial->idle_rows--;
	return true;
}

static void
judge(Trial *trial, bool has_paid)
{
	trial->pause = has_paid ? 0 : Min(Max(trial->pause * 2, FIRST_PAUSE), LONGEST_PAUSE);
	trial->idle_rows = trial->pause * trial->rows;
	trial->rows = 0;
	trial->removed = 0;
}

/* A sort leaves this counter unused, and the leader adds up its workers'. */
static inline void
count_removed(TopN *filter, int64 rows)
{
	filter->changes.removed += rows;
	InstrCountFiltered1(filter->sort, (double) rows);
}

static void
follow_leaders(TopN *filter)
{
	if (filter->page_bound != NULL)
		count_removed(filter, page_bound_update(filter->page_bound, &filter->leaders));
}

static inline bool
removes(Checkpoint *checkpoint, TupleTableSlot *row)
{
	TopN *filter = checkpoint->filter;
	Trial *tests = &checkpoint->tests;
	bool is_outranked = leaders_outrank(&filter->leaders, checkpoint->place, row);

	if (is_outranked)
	{
		tests->removed++;
		count_removed(filter, 1);
	}
	if (unlikely(++tests->rows == TRIAL_TESTS))
		judge(tests, tests->removed >= LEAST_REMOVED);
	return is_outranked;
}

static TupleTableSlot *
next_row_below(PlanState *node)
{
	Checkpoint *checkpoint = checkpoint_at(node);

	for (;;)
	{
		TupleTableSlot *row = checkpoint->next(node);

		if (TupIsNull(row) || checkpoint->filter->leaders.last == NULL ||
		    is_idle(&checkpoint->tests) || !removes(checkpoint, row))
			return row;
	}
}

static bool
sorting_has_effects(const PlanState *sort)
{
	Bitmapset *without_effects = NULL;

	return subplans_have_effects(sort->state, &without_effects) ||
	       plan_has_effects(outerPlanState(sort), &without_effects);
}

/* A row is tested at the lowest node that has each further key. */
static void
set_up(Checkpoint *input)
{
	TopN *filter = input->filter;
	MemoryContext caller = MemoryContextSwitchTo(filter->sort->state->es_query_cxt);
	List *places = sorting_has_effects(filter->sort) ? NIL : top_n_trace_keys(filter->sort);

	filter->is_set_up = true;
	if (places != NIL)
	{
		input->place = linitial(places);
		leaders_init(&filter->leaders, filter->sort, input->place);
	}
	for (int i = 1; i < list_length(places); i++)
	{
		const KeyedNode *place = list_nth(places, i);

		if (i + 1 == list_length(places) ||
		    ((const KeyedNode *) list_nth(places, i + 1))->nkeys < place->nkeys)
			add_checkpoint(filter, place->node, next_row_below)->place = place;
	}
	MemoryContextSwitchTo(caller);
}

/* The bound may differ each time that the sort is run. */
static pg_noinline void
start_reading(Checkpoint *input)
{
	TopN *filter = input->filter;

	if (!filter->is_set_up)
		set_up(input);
	filter->is_reading = true;
	if (input->place != NULL)
		leaders_restart(&filter->leaders, bound_of(filter->sort));
	if (filter->leaders.heap == NULL)
		filter->changes.idle_rows = PG_INT64_MAX;
}

/* A Sort reads its input to the end, so this comes between any two of its runs. */
static void
finish_reading(TopN *filter)
{
	if (filter->leaders.heap != NULL)
		leaders_restart(&filter->leaders, 0);
	follow_leaders(filter);
	filter->is_reading = false;
	filter->changes = (Trial){.idle_rows = cbo_force_rewrites ? 0 : UNWATCHED_ROWS};
}

static TupleTableSlot *
next_row_to_sort(PlanState *node)
{
	Checkpoint *checkpoint = checkpoint_at(node);
	TopN *filter = checkpoint->filter;
	Trial *changes = &filter->changes;
	TupleTableSlot *row;

	do
	{
		row = checkpoint->next(node);
		if (TupIsNull(row))
			finish_reading(filter);
		if (TupIsNull(row) || is_idle(changes))
			return row;
		if (unlikely(!filter->is_reading))
			start_reading(checkpoint);
	} while (filter->leaders.last != NULL && removes(checkpoint, row));
	if (filter->leaders.heap == NULL)
		return row;
	leaders_add(&filter->leaders, row);
	follow_leaders(filter);
	if (++changes->rows >= Max(TRIAL_BOUNDS * filter->leaders.heap->bh_space, UNWATCHED_ROWS))
		judge(changes, changes->removed >= changes->rows);
	return row;
}

/* Only now is the bound known, and a parallel join has replaced its own function. */
static void
attach(void *context)
{
	TopN *filter = context;

	if (bound_of(filter->sort) == 0)
		return;

	MemoryContext caller = MemoryContextSwitchTo(filter->sort->state->es_query_cxt);

	finish_reading(filter);
	add_checkpoint(filter, outerPlanState(filter->sort), next_row_to_sort);
	MemoryContextSwitchTo(caller);
}

/* A worker's top node has no parent, and is told its bound by the leader. */
static bool
may_set_bound(const PlanState *parent)
{
	if (parent == NULL)
		return IsParallelWorker();
	return IsA(parent, LimitState) || IsA(parent, ResultState) || IsA(parent, SubqueryScanState) ||
	       IsA(parent, GatherMergeState) || IsA(parent, MergeAppendState);
}

void
top_n_watch_sort(PlanState *sort, const PlanState *parent)
{
	if (!may_set_bound(parent) || !stats_available())
		return;

	TopN *filter = palloc0(sizeof(TopN));

	filter->sort = sort;
	filter->page_bound = page_bound_create(sort);
	before_first_call(sort, attach, filter);
}

double
top_n_rows_removed(const PlanState *node)
{
	bool is_sort = IsA(node, SortState) || IsA(node, IncrementalSortState);

	return is_sort && node->instrument != NULL ? node->instrument->nfiltered1 : 0;
}

List *
top_n_reached_nodes(const PlanState *sort)
{
	List *nodes = NIL;
	ListCell *cell;

	foreach (cell, top_n_trace_keys(sort))
		nodes = lappend(nodes, ((KeyedNode *) lfirst(cell))->node);
	return nodes;
}
