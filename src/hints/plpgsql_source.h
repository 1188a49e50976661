/* Hints that PL/pgSQL drops: those before the first word of a query. */
#ifndef CBO_HINTS_PLPGSQL_SOURCE_H
#define CBO_HINTS_PLPGSQL_SOURCE_H

#include "nodes/pg_list.h"

/* The body of the innermost DO block that is running, or NULL. */
extern const char *running_do_block;

extern void plpgsql_source_init(void);

/* If PL/pgSQL is having this text planned, the insides of the hint comments before it: strings. */
extern List *plpgsql_leading_hints(const char *text);

#endif
