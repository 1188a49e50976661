/* The SQL type cbo.hll. */
#ifndef CBO_STATS_HLL_TYPE_H
#define CBO_STATS_HLL_TYPE_H

#include "sketch/hll.h"

extern Datum stats_hll_datum(const Hll *hll);

#endif
