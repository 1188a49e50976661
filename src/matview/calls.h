/* What the result of a view's expressions depends on, other than the rows. */
#ifndef CBO_MATVIEW_CALLS_H
#define CBO_MATVIEW_CALLS_H

#include "nodes/pg_list.h"

/* Sets of the settings that can change the result of a built-in function. */
#define SETTINGS_OF_TIME_ZONE 1
#define SETTINGS_OF_FORMAT 2

typedef struct Calls
{
	List *functions; /* OIDs */
	int settings;
	bool has_user_code; /* that a role other than a superuser may have written */
} Calls;

/* Adds an expression's calls. Returns why its result cannot be stored, or NULL. */
extern const char *calls_collect(Calls *calls, Node *expression);

/* Changes when one of the functions, or one that it calls, is redefined. */
extern uint64 calls_hash_functions(const Calls *calls);

/* Of the present values of the settings that the calls depend on. */
extern uint64 calls_hash_settings(const Calls *calls);

#endif
