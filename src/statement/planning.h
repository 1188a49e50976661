/* The state of one call of the planner. Calls nest when planning runs a function. */
#ifndef CBO_STATEMENT_PLANNING_H
#define CBO_STATEMENT_PLANNING_H

#include "nodes/pathnodes.h"
#include "portability/instr_time.h"

/* The server's settings that pg_cbo changes while it plans. */
#define BORROWED_SETTINGS(X)                                                                       \
	X(int, from_collapse_limit)                                                                    \
	X(int, join_collapse_limit)                                                                    \
	X(double, random_page_cost)                                                                    \
	X(double, parallel_setup_cost)                                                                 \
	X(double, parallel_tuple_cost)                                                                 \
	X(double, hash_mem_multiplier)                                                                 \
	X(bool, enable_hashjoin)                                                                       \
	X(bool, enable_mergejoin)                                                                      \
	X(bool, enable_nestloop)                                                                       \
	X(bool, enable_material)                                                                       \
	X(bool, enable_parallel_hash)                                                                  \
	X(bool, enable_partitionwise_join)                                                             \
	X(bool, enable_partitionwise_aggregate)

#define BORROWED_FIELD(type, name) type name;
#define BORROWED_INDEX(type, name) BORROWED_##name,

typedef struct BorrowedSettings
{
	BORROWED_SETTINGS(BORROWED_FIELD)
} BorrowedSettings;

typedef enum BorrowedSetting
{
	BORROWED_SETTINGS(BORROWED_INDEX) BORROWED_SETTING_COUNT
} BorrowedSetting;

/* What befell one statement. Its rewrites may have it planned several times; it counts once. */
typedef struct StatementTally
{
	bool is_timed;
	bool is_over_budget;
	instr_time started;
	List *fallback_reasons;   /* strings, each once */
	List *missing_statistics; /* the keys that monitor/missing_stats.c has counted */
} StatementTally;

typedef struct Planning
{
	struct Planning *outer;
	bool is_active;
	MemoryContext context;
	BorrowedSettings user_settings;
	BorrowedSettings outer_settings; /* as an enclosing call had changed them */
	const struct guc_stack *saved_values[BORROWED_SETTING_COUNT]; /* the newest, at the start */

	bool is_rough; /* without samples, and without trials of rewrites */
	int64 steps_spent;
	double search_seconds;
	double sampling_granted; /* nanoseconds */
	int sampling_grants;
	double sampling_floor;   /* what a join of a trial is worth at least, or 0 */
	double sampling_ceiling; /* what that may reach during a rewrite's trial; otherwise 0 */

	StatementTally tally;

	List *tables; /* OIDs of those seen so far */
	double table_pages;
	List *warned_tables;
	List *column_statistics;
	struct JoinCapture *capture;
	List *state_joins; /* see planner/aggregate_combine.c */
} Planning;

extern void planning_init(void);

/* NULL outside the planner, and where pg_cbo stands aside. */
extern Planning *current_planning(void);

/* Is any statement being planned, by pg_cbo or not? */
extern bool planning_is_under_way(void);

extern void planning_begin(Planning *planning, bool is_active);
extern void planning_end(Planning *planning);

/* Has anyone given the setting a value, even its default? Then that value wins over pg_cbo. */
extern bool planning_user_has_set(BorrowedSetting setting);

/* The nanoseconds that the statement can still spare for samples, of those wanted. */
extern double planning_grant_sampling(double wanted);

#endif
