/* Quantiles of weighted points. */
#include "sketch/quantiles.h"

double
sketch_quantile_weight(int position, int nquantiles, double rows)
{
	if (nquantiles == 1)
		return rows;

	double interval = rows / (nquantiles - 1);

	return position == 0 || position == nquantiles - 1 ? interval / 2 : interval;
}

void
sketch_quantiles_pick(const WeightedPoint *sorted, int npoints, uintptr_t *quantiles,
                      int nquantiles)
{
	double total = 0;
	double passed = 0;
	int point = 0;

	for (int i = 0; i < npoints; i++)
		total += sorted[i].weight;
	for (int i = 0; i < nquantiles - 1; i++)
	{
		double rank = total * i / (nquantiles - 1);

		while (point < npoints - 1 && passed + sorted[point].weight < rank)
			passed += sorted[point++].weight;
		quantiles[i] = sorted[point].value;
	}
	quantiles[nquantiles - 1] = sorted[npoints - 1].value;
}
