/* Puts in words the arithmetic behind an estimate, for EXPLAIN. */
#include "postgres.h"

#include <math.h>

#include "lib/stringinfo.h"

#include "estimate/arithmetic.h"
#include "estimate/containment.h"
#include "settings.h"

/* A factor this close to 1 is rounding. */
#define NEGLIGIBLE 0.02

static bool
is_near(double a, double b)
{
	return fabs(a - b) <= NEGLIGIBLE * Max(a, b) + 0.5;
}

char *
scan_arithmetic(const ScanEstimate *scan)
{
	const RelSample *sample = scan->sample;
	double rows = Max(scan->table_rows, 1);

	if (scan->rel->baserestrictinfo == NIL)
		return NULL;
	if (sample == NULL || sample->is_prefiltered || sample->nrows == 0 || scan->leaves != NIL)
		return psprintf("%.0f rows * %.3g that pass", rows, scan->rows / rows);

	double sampled = rows * sample->npassing / sample->nrows;

	if (is_near(sampled, scan->rows) || sample->npassing == 0)
		return sample->npassing > 0 || sample->rate >= 1
		           ? psprintf("%.0f rows * %d / %d sampled rows that pass", rows, sample->npassing,
		                      sample->nrows)
		           : psprintf("%.0f rows * %.3g by statistics, as none of %d sampled rows passes",
		                      rows, scan->rows / rows, sample->nrows);
	return psprintf("%.0f rows * %d / %d sampled rows that pass * %.3g by statistics", rows,
	                sample->npassing, sample->nrows, scan->rows / sampled);
}

static void
add_formula(StringInfo text, JoinKind kind, const Forecast *forecast, double right_rows)
{
	if (kind == JOIN_KIND_INNER)
	{
		double keys = right_rows * forecast->condition_selectivity / Max(forecast->fanout, 1e-300);

		appendStringInfo(text, " * %.0f rows", right_rows);
		if (keys > 1 + NEGLIGIBLE)
			appendStringInfo(text, keys < 1e15 ? " / %.0f keys" : " / %.3g keys", keys);
		if (forecast->condition_selectivity < 1)
			appendStringInfo(text, " * %.3g for other conditions", forecast->condition_selectivity);
		return;
	}
	if (kind == JOIN_KIND_SEMI)
		appendStringInfo(text, " * %.3g that find a match", forecast->match_rate);
	else if (kind == JOIN_KIND_ANTI || forecast->keeps_unmatched)
		appendStringInfo(text, " * %.3g that find no match", 1 - forecast->match_rate);
	else
		appendStringInfo(text, " * (%.3g matches + %.3g without one)", forecast->fanout,
		                 1 - forecast->match_rate);
	if (kind != JOIN_KIND_SEMI && forecast->result_selectivity < 1)
		appendStringInfo(text, " * %.3g for filters", forecast->result_selectivity);
}

static const char *
cause_of_correction(JoinEstimator *estimator, JoinKind kind, RelSet set, double rows)
{
	if (!is_near(rows, estimate_join_rows(estimator, set)))
		return "an override";
	if (cbo_estimator != ESTIMATOR_SKETCH)
		return cbo_estimator == ESTIMATOR_HIVE ? "Hive's formula" : "PostgreSQL's selectivities";
	if (strcmp(estimate_join_source(estimator, set), "joined samples") == 0)
		return "joined samples";
	return kind == JOIN_KIND_FULL ? "the right side's unmatched rows" : "the other tables' keys";
}

char *
join_arithmetic(const JoinProblem *problem, JoinEstimator *estimator, JoinKind kind, RelSet left,
                RelSet right, double rows)
{
	JoinStep step = {right, relset_count(right) == 1 ? relset_next(right, -1) : -1, kind};
	double left_rows = estimate_join_rows(estimator, left);
	double right_rows = estimate_join_rows(estimator, right);
	Forecast forecast = forecast_step(problem, left, &step, right_rows);
	double by_formula = left_rows * forecast_growth(&forecast, kind);
	StringInfoData text;

	initStringInfo(&text);
	appendStringInfo(&text, "%.0f rows", left_rows);
	add_formula(&text, kind, &forecast, right_rows);
	if (!is_near(Max(by_formula, 1), rows) && by_formula > 0)
		appendStringInfo(&text, " * %.3g by %s", rows / by_formula,
		                 cause_of_correction(estimator, kind, relset_union(left, right), rows));
	return text.data;
}
