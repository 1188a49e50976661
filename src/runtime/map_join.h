/* The threshold between a map join, which hashes in one batch, and a shuffle join. */
#ifndef CBO_RUNTIME_MAP_JOIN_H
#define CBO_RUNTIME_MAP_JOIN_H

/* Has the user moved the threshold away from the server's hash memory? */
extern bool map_join_is_tuned(void);

/* The bytes that all the copies of a map join's hash table may take together. */
extern double map_join_threshold(int copies);

/* The bytes that each copy may take before the join goes in batches. */
extern double map_join_memory(int copies);

/* Is a hash table of this size over the threshold, and yet too small to be split into batches? */
extern bool map_join_is_refused(double bytes, int copies);

/* The hash_mem_multiplier under which the server allows a hash table this many bytes. */
extern double hash_multiplier_for(double bytes);

#endif
