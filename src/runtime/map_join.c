/* The threshold between a map join, which hashes in one batch, and a shuffle join. */
#include "postgres.h"

#include "miscadmin.h"

#include "runtime/map_join.h"
#include "settings.h"

/* The least work_mem. Batches smaller than this would each cost more than they hold. */
#define LEAST_JOIN_MEMORY (64 * 1024.0)

bool
map_join_is_tuned(void)
{
	return cbo_mapjoin_size >= 0 || !cbo_auto_convert_join;
}

double
map_join_threshold(int copies)
{
	if (!cbo_auto_convert_join)
		return 0;
	return cbo_mapjoin_size >= 0 ? cbo_mapjoin_size * 1024.0
	                             : (double) get_hash_memory_limit() * copies;
}

double
map_join_memory(int copies)
{
	if (!cbo_auto_convert_join || cbo_mapjoin_size < 0)
		return (double) get_hash_memory_limit();
	return Max(map_join_threshold(copies) / copies, LEAST_JOIN_MEMORY);
}

bool
map_join_is_refused(double bytes, int copies)
{
	return bytes * copies > map_join_threshold(copies) && bytes <= map_join_memory(copies);
}

double
hash_multiplier_for(double bytes)
{
	return bytes / (work_mem * 1024.0);
}
