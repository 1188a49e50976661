/* An owner's offer of a view, and what an owner may offer. */
#ifndef CBO_MATVIEW_TERMS_H
#define CBO_MATVIEW_TERMS_H

#include "matview/definition.h"

#define NOT_OFFERED (-1)

/* The microseconds of staleness that the view's offer allows, or NOT_OFFERED. */
extern int64 terms_read(Oid view);
extern void terms_write(Oid view, int64 staleness);

extern Oid owner_of_relation(Oid relid);

/* Could the view's owner anyway change the rows of its tables, and make their readers run code? */
extern bool terms_owner_is_trusted(Oid view, const Definition *definition);

/* Why the view cannot be offered on these terms as things stand, or NULL. */
extern const char *terms_flaw(Oid view, const Definition *definition, int64 staleness);

#endif
