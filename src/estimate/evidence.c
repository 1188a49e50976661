/* Weighs what a sample showed against what a formula expected. */
#include "postgres.h"

#include "estimate/evidence.h"

/* The formula counts for as much as this many hits. */
#define PRIOR_HITS 1.0

/* Statistics are of the past, so that even a complete sample never proves a result empty. */
#define FEWEST_ROWS 0.5

Verdict
weigh_evidence(double observed, double grain, double prior)
{
	Verdict verdict = {observed, 0};

	prior = Max(prior, 1e-30);
	if (grain > 0)
	{
		/* The posterior mean of a Poisson count under a gamma prior. */
		double pseudo_rows = PRIOR_HITS * grain;
		double posterior = (observed + pseudo_rows) / (1 + pseudo_rows / prior);

		/* Formulas err by orders of magnitude, which a gamma prior denies: a few hits overrule. */
		double repeats = Max(observed / grain - 1, 0);
		double trust = repeats * repeats / (repeats * repeats + 2);

		verdict.rows = trust * observed + (1 - trust) * posterior;
		verdict.prior_share = pseudo_rows / (observed + pseudo_rows);
	}
	if (observed <= 0)
		verdict.prior_share = 1;
	verdict.rows = Max(verdict.rows, Min(prior, FEWEST_ROWS));
	return verdict;
}
