/*
 * Quantiles of weighted points. A sample's values weigh as often as they occur. To merge several
 * lists of quantiles, sort all of their points together, weighted by sketch_quantile_weight().
 */
#ifndef CBO_SKETCH_QUANTILES_H
#define CBO_SKETCH_QUANTILES_H

#include <stdint.h>

typedef struct WeightedPoint
{
	uintptr_t value;
	double weight;
} WeightedPoint;

/* How many of a list's rows its quantile at this position stands for. */
extern double sketch_quantile_weight(int position, int nquantiles, double rows);

/* Picks two or more values, evenly spaced by weight, from the first point to the last. */
extern void sketch_quantiles_pick(const WeightedPoint *sorted, int npoints, uintptr_t *quantiles,
                                  int nquantiles);

#endif
