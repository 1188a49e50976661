/*
 * Prices a page read out of order by where the query's tables are likely to be.
 *
 * The default random_page_cost is a disk's. For data in memory it makes PostgreSQL scan tables that
 * it should probe. A value that anyone has configured is left alone.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "optimizer/optimizer.h"

#include "compat.h"
#include "estimate/units.h"
#include "planner/page_cost.h"
#include "settings.h"

/* Multiples of seq_page_cost, for a page in shared buffers and for one in the kernel's cache. */
#define BUFFERED_PAGE_COST 1.1
#define CACHED_PAGE_COST 2.0

/* Past this many tables, most are partitions, which a query seldom names twice. */
#define MAX_REMEMBERED_TABLES 100

static bool
page_costs_are_default(void)
{
	static const struct config_generic *random_cost;
	static const struct config_generic *sequential_cost;

	if (sequential_cost == NULL)
	{
		random_cost = cbo_find_setting("random_page_cost");
		sequential_cost = cbo_find_setting("seq_page_cost");
	}
	return random_cost->source == PGC_S_DEFAULT && sequential_cost->source == PGC_S_DEFAULT;
}

double
page_miss_rate(const Planning *planning)
{
	return planning->table_pages > NBuffers ? 1 - NBuffers / planning->table_pages : 0;
}

static double
cached_share(const Planning *planning)
{
	return Max(Min(effective_cache_size / Max(planning->table_pages, 1), 1),
	           1 - page_miss_rate(planning));
}

void
page_cost_add_table(Planning *planning, Oid relid, const RelOptInfo *rel)
{
	if (list_member_oid(planning->tables, relid))
		return;
	if (list_length(planning->tables) < MAX_REMEMBERED_TABLES)
	{
		MemoryContext caller = MemoryContextSwitchTo(planning->context);

		planning->tables = lappend_oid(planning->tables, relid);
		MemoryContextSwitchTo(caller);
	}
	planning->table_pages += rel->pages;
	if (!cbo_costmodel_extended || !page_costs_are_default())
		return;

	double buffered = 1 - page_miss_rate(planning);
	double cached = cached_share(planning);

	random_page_cost = buffered * BUFFERED_PAGE_COST + (cached - buffered) * CACHED_PAGE_COST +
	                   (1 - cached) * planning->user_settings.random_page_cost;
}

void
page_cost_share_among_workers(const Planning *planning, const RelOptInfo *rel)
{
	Path *scan = rel->partial_pathlist != NIL ? linitial(rel->partial_pathlist) : NULL;

	/* Only the cheapest path is lowered, which keeps the list in order. */
	if (scan == NULL || scan->pathtype != T_SeqScan || !cbo_costmodel_extended ||
	    OidIsValid(rel->reltablespace) || !page_costs_are_default())
		return;
	scan->total_cost -= rel->pages * seq_page_cost * cached_share(planning) *
	                    (1 - 1 / workers_speedup(scan->parallel_workers));
}
