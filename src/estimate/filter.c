/* Runs a table's filters, all together, on a sample of its rows. */
#include "postgres.h"

#include "common/hashfn.h"
#include "optimizer/optimizer.h"

#include "estimate/filter.h"
#include "estimate/integer_range.h"
#include "estimate/predicate.h"

/* Examined whatever the budget: enough to tell a common value from a rare one. */
#define FIRST_BATCH_ROWS 256

/* A whole sample can be the whole table, which is worth overspending by this factor. */
#define FINISHING_ALLOWANCE 2.0

/* Nanoseconds to look up one row's answer, and to call a predicate apart from its own work. */
#define ROW_COST 1.0
#define CALL_COST 10.0

typedef enum Answer
{
	ANSWER_NO,
	ANSWER_YES,
	ANSWER_UNKNOWN
} Answer;

typedef struct Test
{
	Predicate *predicate;
	int ncolumns;
	const SampleColumn **columns;
	uint8 *answers; /* of a predicate on one column: an Answer for each code */
	bool is_range;
	IntegerRange range;
} Test;

typedef struct FilterRun
{
	Filter *filter;
	RelSample *sample;
	int available;
	double budget;
	double spent;
	Predicate *running; /* to blame for an error */
} FilterRun;

static int
compare_cost(const ListCell *a, const ListCell *b)
{
	double first = ((const Predicate *) lfirst(a))->cost;
	double second = ((const Predicate *) lfirst(b))->cost;

	return (first > second) - (first < second);
}

Filter *
filter_create(PlannerInfo *root, const RelOptInfo *rel, List *restrictions)
{
	Filter *filter = palloc0(sizeof(Filter));
	ListCell *cell;

	foreach (cell, restrictions)
	{
		RestrictInfo *restriction = lfirst(cell);

		/* In a branch of a LATERAL UNION ALL, a filter may read another relation's columns. */
		Predicate *predicate = bms_is_subset(restriction->clause_relids, rel->relids)
		                           ? predicate_create(root, restriction)
		                           : NULL;
		ListCell *var;

		if (predicate == NULL)
		{
			filter->unsampled = lappend(filter->unsampled, lfirst(cell));
			continue;
		}
		filter->predicates = lappend(filter->predicates, predicate);
		foreach (var, predicate->vars)
			filter->attnums = bms_add_member(filter->attnums, lfirst_node(Var, var)->varattno);
	}
	list_sort(filter->predicates, compare_cost);
	return filter;
}

/* A value too wide to sample passes as often as PostgreSQL expects any value to. */
static bool
guess(const Test *test, int row)
{
	Predicate *predicate = test->predicate;
	Selectivity share =
	    clause_selectivity(predicate->root, (Node *) predicate->source, 0, JOIN_INNER, NULL);

	return murmurhash32(row + 1) < share * PG_UINT32_MAX;
}

static Answer
evaluate(FilterRun *run, const Test *test, int row)
{
	Predicate *predicate = test->predicate;

	for (int i = 0; i < test->ncolumns; i++)
	{
		uint16 code = test->columns[i]->codes[row];

		if (code == SAMPLE_CODE_TOO_WIDE)
			return ANSWER_UNKNOWN;
		predicate->nulls[i] = code == SAMPLE_CODE_NULL;
		predicate->values[i] = code == SAMPLE_CODE_NULL ? 0 : test->columns[i]->values[code];
	}
	run->spent += CALL_COST + predicate->cost;
	return predicate_holds(predicate) ? ANSWER_YES : ANSWER_NO;
}

/* Keeps, in place, those of the rows that pass. */
static int
apply_test(FilterRun *run, const Test *test, uint16 *rows, int nrows)
{
	const uint16 *codes = test->columns[0]->codes;
	uint8 *answers = test->answers;
	int kept = 0;

	run->running = test->predicate;
	run->spent += nrows * ROW_COST;
	if (test->is_range)
		return integer_range_apply(test->range, test->columns[0],
		                           linitial_node(Var, test->predicate->vars)->vartype, rows, nrows);
	for (int i = 0; i < nrows; i++)
	{
		uint16 row = rows[i];
		Answer answer = answers != NULL ? answers[codes[row]] : ANSWER_UNKNOWN;

		if (unlikely(answer == ANSWER_UNKNOWN))
		{
			answer = evaluate(run, test, row);
			if (answers != NULL)
				answers[codes[row]] = answer;
			if (answer == ANSWER_UNKNOWN)
				answer = guess(test, row) ? ANSWER_YES : ANSWER_NO;
		}
		rows[kept] = row;
		kept += (int) answer;
	}
	return kept;
}

static void
start_test(FilterRun *run, Predicate *predicate, Test *test)
{
	ListCell *cell;

	*test = (Test){.predicate = predicate,
	               .columns = palloc(sizeof(SampleColumn *) * list_length(predicate->vars))};
	foreach (cell, predicate->vars)
		test->columns[test->ncolumns++] = run->sample->columns[lfirst_node(Var, cell)->varattno];
	test->is_range = integer_range_of(predicate->source->clause, &test->range);
	if (test->is_range)
		return;
	run->running = predicate;
	predicate_start(predicate);
	if (test->ncolumns == 1)
	{
		test->answers = palloc(test->columns[0]->ncodes);
		memset(test->answers, ANSWER_UNKNOWN, test->columns[0]->ncodes);
	}
}

/* Narrows an earlier range on the same column, if there is one, instead of testing twice. */
static bool
merge_range(Test *earlier, int count, const Test *test)
{
	for (int i = 0; test->is_range && i < count; i++)
		if (earlier[i].is_range && earlier[i].columns[0] == test->columns[0])
		{
			earlier[i].range.low = Max(earlier[i].range.low, test->range.low);
			earlier[i].range.high = Min(earlier[i].range.high, test->range.high);
			return true;
		}
	return false;
}

/* Each batch is as large as the rest of the budget allows, at the last batch's cost per row. */
static void
run_batches(void *arg)
{
	FilterRun *run = arg;
	RelSample *sample = run->sample;
	Test *tests = palloc(sizeof(Test) * list_length(run->filter->predicates));
	int ntests = 0;
	ListCell *cell;
	uint16 *passing = palloc(sizeof(uint16) * (run->available + 1));
	int batch = Min(FIRST_BATCH_ROWS, run->available);

	foreach (cell, run->filter->predicates)
	{
		start_test(run, lfirst(cell), &tests[ntests]);
		if (!merge_range(tests, ntests, &tests[ntests]))
			ntests++;
	}
	sample->nrows = 0;
	sample->npassing = 0;
	sample->passing = passing;
	while (batch > 0)
	{
		uint16 *rows = passing + sample->npassing;
		double spent_before = run->spent;
		int kept = batch;

		for (int i = 0; i < batch; i++)
			rows[i] = sample->nrows + i;
		for (int i = 0; i < ntests; i++)
			kept = apply_test(run, &tests[i], rows, kept);
		sample->nrows += batch;
		sample->npassing += kept;

		double affordable = (run->budget - run->spent) * batch / (run->spent - spent_before);

		int remaining = run->available - sample->nrows;

		if (affordable * FINISHING_ALLOWANCE >= remaining)
			batch = remaining;
		else
			batch = affordable < FIRST_BATCH_ROWS ? 0 : (int) affordable;
	}
}

static void
give_up_on(Filter *filter, Predicate *predicate)
{
	filter->predicates = list_delete_ptr(filter->predicates, predicate);
	filter->unsampled = lappend(filter->unsampled, predicate->source);
}

static bool
has_columns(const Predicate *predicate, const RelSample *sample)
{
	ListCell *cell;

	foreach (cell, predicate->vars)
		if (sample->columns[lfirst_node(Var, cell)->varattno] == NULL)
			return false;
	return true;
}

void
filter_run(Filter *filter, RelSample *sample, int available, double budget)
{
	bool can_fail = false;
	ListCell *cell;

	foreach (cell, list_copy(filter->predicates))
	{
		if (!has_columns(lfirst(cell), sample))
			give_up_on(filter, lfirst(cell));
		else if (((Predicate *) lfirst(cell))->can_fail)
			can_fail = true;
	}
	while (filter->predicates != NIL)
	{
		FilterRun run = {filter, sample, available, budget, 0, linitial(filter->predicates)};

		if (!can_fail)
		{
			run_batches(&run);
			return;
		}
		if (run_trapping_errors(run_batches, &run))
			return;
		give_up_on(filter, run.running);
	}
	sample->nrows = available;
	sample->npassing = available;
	sample->passing = NULL;
}
