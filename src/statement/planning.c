/* The state of one call of the planner. */
#include "postgres.h"

#include <limits.h>

#include "miscadmin.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/planmain.h"

#include "compat.h"
#include "settings.h"
#include "statement/planning.h"
#include "statement/record.h"
#include "stats/stats.h"

/* Large enough for any query, and small enough to add to. */
#define LIFTED_COLLAPSE_LIMIT (INT_MAX / 2)

/*
 * Once a statement's parts have been granted this many times cbo.planning_budget for samples, each
 * further one gets only a small budget.
 */
#define SAMPLING_BUDGETS_PER_STATEMENT 6
#define LATE_SAMPLING_BUDGET 100e3

/*
 * A new worker has cold caches and must map every page that it reads, and it repeats the inner
 * sides of joins: the default parallel_setup_cost pays for the fork alone.
 */
#define WORKER_START_FACTOR 3.0

/*
 * A row passes from a worker to the leader in about a quarter of what the default says. With true
 * row counts the default would rule out most plans that gather many rows.
 */
#define WORKER_ROW_FACTOR 0.25

static Planning *innermost;

Planning *
current_planning(void)
{
	return innermost != NULL && innermost->is_active ? innermost : NULL;
}

bool
planning_is_under_way(void)
{
	return innermost != NULL;
}

#define READ_SETTING(type, name) name,
#define WRITE_SETTING(type, name) name = settings->name;
#define DESCRIBE_SETTING(type, name) {#name, offsetof(BorrowedSettings, name), sizeof(type)},

static BorrowedSettings
read_settings(void)
{
	return (BorrowedSettings){BORROWED_SETTINGS(READ_SETTING)};
}

static void
write_settings(const BorrowedSettings *settings)
{
	BORROWED_SETTINGS(WRITE_SETTING)
}

static const struct
{
	const char *name;
	size_t offset;
	size_t size;
} borrowed[] = {BORROWED_SETTINGS(DESCRIBE_SETTING)};

static const struct config_generic *server_settings[BORROWED_SETTING_COUNT];

void
planning_init(void)
{
	for (int i = 0; i < BORROWED_SETTING_COUNT; i++)
		server_settings[i] = cbo_find_setting(borrowed[i].name);
}

bool
planning_user_has_set(BorrowedSetting setting)
{
	return server_settings[setting]->source != PGC_S_DEFAULT;
}

/* For a function's queries: the user's settings, except those that the function has set itself. */
static void
return_settings(const Planning *enclosing)
{
	BorrowedSettings current = read_settings();
	BorrowedSettings wanted = enclosing->user_settings;

	for (int i = 0; i < BORROWED_SETTING_COUNT; i++)
		if (server_settings[i]->stack != enclosing->saved_values[i])
			memcpy((char *) &wanted + borrowed[i].offset, (char *) &current + borrowed[i].offset,
			       borrowed[i].size);
	write_settings(&wanted);
}

/*
 * If a function that planning ran has set one of these, the server saved pg_cbo's value as the one
 * to go back to when the transaction ends. It must be the value that the setting has again now.
 */
static void
correct_saved_values(const Planning *planning)
{
	for (int i = 0; i < BORROWED_SETTING_COUNT; i++)
	{
		const struct config_generic *setting = server_settings[i];

		for (GucStack *saved = setting->stack; saved != NULL && saved != planning->saved_values[i];
		     saved = saved->prev)
		{
			if (setting->vartype == PGC_BOOL)
				saved->prior.val.boolval = *((const struct config_bool *) setting)->variable;
			else if (setting->vartype == PGC_INT)
				saved->prior.val.intval = *((const struct config_int *) setting)->variable;
			else
				saved->prior.val.realval = *((const struct config_real *) setting)->variable;
		}
	}
}

void
planning_begin(Planning *planning, bool is_active)
{
	*planning = (Planning){.outer = innermost,
	                       .is_active = is_active,
	                       .context = CurrentMemoryContext,
	                       .outer_settings = read_settings()};
	if (current_planning() != NULL)
		return_settings(innermost);
	planning->user_settings = read_settings();
	innermost = planning;
	record_planner_enter();
	if (!is_active)
		return;
	stats_hold();
	for (int i = 0; i < BORROWED_SETTING_COUNT; i++)
		planning->saved_values[i] = server_settings[i]->stack;

	/* A limit of 1 is how a user dictates the order. */
	if (from_collapse_limit > 1)
		from_collapse_limit = LIFTED_COLLAPSE_LIMIT;
	if (join_collapse_limit > 1)
		join_collapse_limit = LIFTED_COLLAPSE_LIMIT;
	if (cbo_costmodel_extended && !planning_user_has_set(BORROWED_parallel_setup_cost))
		parallel_setup_cost *= WORKER_START_FACTOR;
	if (cbo_costmodel_extended && !planning_user_has_set(BORROWED_parallel_tuple_cost))
		parallel_tuple_cost *= WORKER_ROW_FACTOR;
}

void
planning_end(Planning *planning)
{
	innermost = planning->outer;
	if (planning->is_active || current_planning() != NULL)
		write_settings(&planning->outer_settings);
	if (planning->is_active)
	{
		correct_saved_values(planning);
		stats_release();
	}
	record_planner_leave();
}

double
planning_grant_sampling(double wanted)
{
	Planning *planning = current_planning();

	if (planning->is_rough)
		return 0;
	if (planning->sampling_ceiling > 0)
		wanted = Min(wanted, Max(planning->sampling_ceiling - planning->sampling_granted, 0));
	if (planning->sampling_granted > SAMPLING_BUDGETS_PER_STATEMENT * 1e6 * cbo_planning_budget)
		return Min(wanted, LATE_SAMPLING_BUDGET);
	planning->sampling_granted += wanted;
	planning->sampling_grants++;
	return wanted;
}
