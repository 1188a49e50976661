/* Rules out most views for a query level in well under a microsecond each. */
#ifndef CBO_MATVIEW_SCREEN_H
#define CBO_MATVIEW_SCREEN_H

#include "matview/block.h"
#include "matview/view_certificate.h"

typedef struct Supply Supply;
typedef struct Demand Demand;

extern Supply *screen_describe_view(const Definition *definition, const JoinFacts *joins);
extern Demand *screen_describe_level(const QueryBlock *block);

/* False only if the view cannot match. */
extern bool screen_passes(const Supply *supply, const Demand *demand);

#endif
