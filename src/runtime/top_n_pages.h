/* Lets a sequential scan test a top-N filter's first key a page at a time. */
#ifndef CBO_RUNTIME_TOP_N_PAGES_H
#define CBO_RUNTIME_TOP_N_PAGES_H

#include "runtime/filter_state.h"
#include "runtime/top_n_leaders.h"

/* NULL unless the key is an integer column of such a scan. Call it before nodes are wrapped. */
extern PageBound *page_bound_create(const PlanState *sort);

/* Follows the leaders. Returns the rows that the bound has removed since the last call. */
extern int64 page_bound_update(PageBound *bound, const Leaders *leaders);

#endif
