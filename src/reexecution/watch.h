/* Counts the rows that go into a plan's joins, and raises the alarm when they are far too many. */
#ifndef CBO_REEXECUTION_WATCH_H
#define CBO_REEXECUTION_WATCH_H

#include "executor/execdesc.h"

typedef enum InputRole
{
	INPUT_PROBES, /* of a hash join */
	INPUT_BUILD,
	INPUT_LOOP_OUTER,
	INPUT_LOOP_STORED, /* goes into a nested loop's Materialize */
	INPUT_LOOP_INNER   /* of all loops together, and so not the size of any relation */
} InputRole;

typedef struct WatchedInput
{
	ExecProcNodeMtd next_row;
	int64 rows;
	int64 next_check;
	bool is_done;
	InputRole role;
	PlanState *node;
	double expected_rows;
	double wanted_share; /* of those, before a LIMIT above is to stop it */
	double row_cost;     /* nanoseconds that each row causes */
	double fitting_rows; /* of a build side that was planned to fit in memory; otherwise 0 */
} WatchedInput;

typedef enum WatchOrder
{
	WATCH_CARRY_ON,
	WATCH_NO_MORE, /* carry on, with no further alarm */
	WATCH_STOP
} WatchOrder;

typedef struct Watch Watch;

typedef struct Alarm
{
	const Watch *watch;
	const WatchedInput *input; /* the one that has cost most beyond its estimate */
	bool is_out_of_memory;
	bool is_late; /* the input is within its estimate, but a LIMIT should have stopped it */
	bool can_stop;
	double work; /* nanoseconds so far, by the counts */
} Alarm;

typedef WatchOrder (*AlarmHandler)(const Alarm *alarm, void *context);

/*
 * Watches a plan that has started and is about to run to its end. There is no alarm until the extra
 * work exceeds "allowance" nanoseconds; with 0, any extra row raises one. On WATCH_STOP the plan
 * ends as if it had no more rows. Returns NULL if it has no join to watch.
 */
extern Watch *watch_begin(QueryDesc *query, double allowance, AlarmHandler handler, void *context);

/* Must follow the run, however it ends. Accepts NULL. */
extern void watch_end(Watch *watch);

/* NULL if the node's rows are not counted. */
extern const WatchedInput *watched_input(const Watch *watch, const PlanState *node);

/* The node's inputs that run at most once. */
extern List *single_run_inputs(PlanState *node);

#endif
