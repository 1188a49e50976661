/* The cost model: what a join of two inputs costs, and by which algorithm. */
#ifndef CBO_SEARCH_COST_H
#define CBO_SEARCH_COST_H

#include "search/graph.h"

/* The price of what the user switched off. It leaves enough precision to rank plans that pay it. */
#define AVOIDED_METHOD 1e17

/* Bytes that a hash table needs for each row beyond its own: tuple header, link and bucket. */
#define HASH_ROW_OVERHEAD 48

typedef enum JoinMethod
{
	METHOD_SCAN,
	METHOD_ANY, /* the row-count model leaves the algorithm to the server */
	METHOD_HASH,
	METHOD_MERGE,
	METHOD_PROBE,
	METHOD_LOOP
} JoinMethod;

typedef struct JoinTree
{
	RelSet set;
	RelSet hash_neighbors; /* the union over its relations */
	RelSet lateral;        /* relations outside it that it reads */
	double rows;
	double width;
	double cost;    /* of the whole tree */
	double speedup; /* of the joins that it streams into, if workers share it; otherwise 0 */
	int rel;        /* of a scan, otherwise -1 */
	JoinMethod method;
	JoinKind kind;
	const struct JoinTree *outer; /* streams; for a hash join, the probe side */
	const struct JoinTree *inner;
	bool deduplicates;   /* a semi-join, run as an inner join to its distinct right side */
	bool by_bucket;      /* partition by partition, and so are all the joins below it */
	const Probe *probe;  /* of METHOD_PROBE; NULL if it probes a join of several relations */
	double probe_rows;   /* that one probe fetches */
	double spared_share; /* of METHOD_HASH: of the outer scan's cost, by the runtime filter */
} JoinTree;

/* A legal join of two disjoint inputs. */
typedef struct JoinPair
{
	JoinKind kind;
	const JoinTree *left; /* the preserved side, unless the join is inner */
	const JoinTree *right;
	bool can_deduplicate;  /* semi-join: may run as an inner join to the distinct right side */
	bool must_deduplicate; /* semi-join: legal only in that way */
} JoinPair;

typedef struct CostModel
{
	bool extended;    /* false: a join costs the rows of its inputs, as in Hive */
	bool is_parallel; /* costs are elapsed time with workers, and the search is no longer exact */

	bool avoid_hash;
	bool avoid_merge;
	bool avoid_loop;     /* and probes */
	bool avoid_material; /* a nested loop runs its inner side again for each outer row */
	bool can_memoize;
	bool can_hash_left_of_semi; /* the executor can build on a semi-join's preserved side */
	bool can_hash_left_of_anti;
	double hash_memory;        /* bytes; 0 for no limit */
	double join_memory;        /* bytes beyond which a hash join goes in batches; 0 for no limit */
	double map_join_shortfall; /* by which the threshold of map joins lies below join_memory */
	bool can_hash_buckets;
	bool can_merge_buckets;
	double random_page_cost; /* of touching a page for the first time, out of order */
	double buffer_pages;     /* that stay in memory once they are touched */

	/* Optional: rows that a probe fetches for the average row of this very outer input. */
	double (*probe_rows)(void *context, RelSet outer, int rel, const Probe *probe);

	/* Optional: a factor of 1 or more, by which the set's rows should be expected to be too low. */
	double (*doubt)(void *context, RelSet set);
	void *context;
} CostModel;

/* Fills in the scan of one relation. */
extern void cost_scan(const CostModel *model, const JoinGraph *graph, int rel, JoinTree *scan);

/*
 * Makes "best" the join of the pair if that is cheaper than best->cost, and says whether it was.
 * The caller has set best's set, hash_neighbors, lateral, rows and width, and starts its cost at
 * infinity. The result depends only on the inputs' sets and never falls as their costs rise, so
 * dynamic programming is exact.
 *
 * Pruning relies on two more rules: a join costs at least those of its inputs that probes cannot
 * replace, and an inner join's cost does not fall as its rows rise.
 */
extern bool cost_join(const CostModel *model, const JoinGraph *graph, const JoinPair *pair,
                      JoinTree *best);

/* The same, among the algorithms that stream pair->left and keep its order. */
extern bool cost_ordered_join(const CostModel *model, const JoinGraph *graph, const JoinPair *pair,
                              JoinTree *best);

extern double cost_of_sort(double rows);

#endif
