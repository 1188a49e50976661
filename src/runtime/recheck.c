/*
 * Keeps PostgreSQL 18 from losing rows when it rechecks a concurrently updated one.
 *
 * Its recheck borrows the main plan's pruning states, which read the main plan's parameters. Below
 * a sort or a hash table those belong to another outer row, so a probe of a partitioned table looks
 * in the wrong partition. pg_cbo may choose such a plan where PostgreSQL would not.
 *
 * The plan's nodes hold their states by now, and only a recheck reads the list again. It gets
 * copies that prune nothing more, which is always right, and cheap with one row for each table.
 */
#include "postgres.h"

#include "executor/execPartition.h"

#include "runtime/recheck.h"

void
recheck_without_pruning(EState *estate)
{
#if PG_VERSION_NUM >= 180000
	ListCell *cell;

	foreach (cell, estate->es_part_prune_states)
	{
		const PartitionPruneState *shared = lfirst(cell);

		if (!shared->do_exec_prune)
			continue;

		PartitionPruneState *idle = MemoryContextAllocZero(estate->es_query_cxt, sizeof(*idle));

		idle->do_initial_prune = shared->do_initial_prune;
		lfirst(cell) = idle;
	}
#endif
}
