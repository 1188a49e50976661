/*
 * Decides, every few hundred rows of a scan, which of its filters are worth making and testing.
 *
 * A filter that does not pay pauses, for longer each time, and then tries again: in a table that is
 * stored in the order of the key, the rows that it can remove may all come late.
 */
#include "postgres.h"

#include "executor/hashjoin.h"

#include "runtime/filter_state.h"
#include "settings.h"

/* Rows that a filter is judged on, and the bounds of a pause in such trials. */
#define TRIAL_ROWS 512
#define FORCED_TRIAL_ROWS 4
#define FIRST_PAUSE_TRIALS 8
#define LONGEST_PAUSE_TRIALS 128

/* Rows between two looks at a join that is still fetching its first probe row. */
#define WAITING_ROWS 64

/* Nanoseconds to test one key, and those that a removed row saves. */
#define TEST_INTEGER 6.0
#define TEST_HASHED 35.0
#define SAVED_BY_SCAN 45.0
#define SAVED_BY_JOIN 50.0
#define SAVED_BY_SPILL 150.0

/*
 * Reading a key costs about a quarter of what a probe row does. With this many probe rows for each
 * key a useless filter is hardly felt, and with the second a selective one pays.
 */
#define ROWS_PER_KEY_IF_DOUBTFUL 16.0
#define ROWS_PER_KEY_IF_SELECTIVE 0.5

/* A LIMIT may end the scan early, so this many rows for each key must really have come. */
#define ROWS_PER_KEY_SEEN (1.0 / 16)

static int64
trial_rows(void)
{
	return cbo_force_rewrites ? FORCED_TRIAL_ROWS : TRIAL_ROWS;
}

void
scan_filter_settle_counts(ScanFilter *filter)
{
	filter->source->counts.rows_tested += (double) filter->tested;
	filter->source->counts.rows_removed += (double) filter->removed;
	filter->total_removed += (double) filter->removed;
	filter->tested = 0;
	filter->removed = 0;
}

static bool
is_worth_reading(const ScanFilter *filter)
{
	double keys = filter->source->join->hj_HashTable->totalTuples;
	double seen = filter->set->rows_seen;
	double rows_per_key =
	    filter->source->is_selective ? ROWS_PER_KEY_IF_SELECTIVE : ROWS_PER_KEY_IF_DOUBTFUL;

	if (cbo_force_rewrites || filter->target.is_grouped)
		return true;
	return seen + TRIAL_ROWS >= keys * ROWS_PER_KEY_SEEN &&
	       Max(seen, filter->target.expected_rows) >= keys * rows_per_key;
}

static bool
has_paid(const ScanFilter *filter)
{
	double saved = SAVED_BY_SCAN + (SAVED_BY_JOIN * filter->target.joins_between);
	double spent = 0;

	if (filter->source->join->hj_HashTable->nbatch > 1)
		saved += SAVED_BY_SPILL;
	for (int i = 0; i < filter->set->nkeys; i++)
		spent += filter->readers[i].width != 0 ? TEST_INTEGER : TEST_HASHED;
	return (1 - filter->pass_rate) * saved >= spent;
}

static void
judge(ScanFilter *filter)
{
	filter->pass_rate = 1 - ((double) filter->removed / (double) filter->tested);
	scan_filter_settle_counts(filter);
	if (filter->target.is_grouped || has_paid(filter))
	{
		filter->pause = 0;
		return;
	}
	filter->pause = Min(Max(filter->pause * 2, FIRST_PAUSE_TRIALS), LONGEST_PAUSE_TRIALS);
	filter->wakes_at = filter->scan->rows_seen + (filter->pause * trial_rows());
}

static bool
should_test(ScanFilter *filter)
{
	KeySet *set = filter->set;

	if (set->kind == KEYS_UNREAD && is_worth_reading(filter))
		key_set_read(set);
	if (set->kind == KEYS_UNREAD)
		set->rows_seen += TRIAL_ROWS;
	if (set->kind == KEYS_UNREAD || set->kind == KEYS_UNUSABLE)
		return false;
	if (filter->tested >= trial_rows())
		judge(filter);
	return filter->scan->rows_seen >= filter->wakes_at;
}

/* The filter that passes the fewest rows goes first. */
static void
activate(ScanFilter *filter)
{
	for (ScanFilter **place = filter->scan->active[filter->stage];; place++)
	{
		ScanFilter *other = *place;

		if (other == NULL)
		{
			place[0] = filter;
			place[1] = NULL;
			return;
		}
		if (filter->pass_rate < other->pass_rate)
		{
			*place = filter;
			filter = other;
		}
	}
}

void
filtered_scan_review(FilteredScan *scan)
{
	int64 rows = trial_rows();
	ListCell *cell;

	for (int stage = 0; stage < FILTER_STAGES; stage++)
		scan->active[stage][0] = NULL;
	foreach (cell, scan->filters)
	{
		ScanFilter *filter = lfirst(cell);

		if (filter->set == NULL)
			continue;
		if (!filter_source_is_ready(filter->source))
			rows = cbo_force_rewrites ? 1 : WAITING_ROWS;
		else if (should_test(filter))
			activate(filter);
	}
	scan->next_review = scan->rows_seen + rows;
}
