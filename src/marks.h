/*
 * An owner's choices about a relation or constraint, kept as the last lines of its comment:
 * "[pg_cbo: NAME]" or "[pg_cbo: NAME, TERMS]". Being the server's own, a comment follows renames,
 * survives dumps and upgrades, goes with its object, and is in no publication. The owner can also
 * write a mark by hand, so it proves nothing but the owner's wish.
 */
#ifndef CBO_MARKS_H
#define CBO_MARKS_H

#include "utils/snapshot.h"

extern void marks_init(void);

/* The terms, which may be empty, or NULL if there is no such mark. No snapshot means the latest. */
extern const char *mark_read(Oid catalog, Oid object, const char *name, Snapshot snapshot);

/* NULL terms remove the mark. Plans that depend on the object are remade. */
extern void mark_write(Oid catalog, Oid object, const char *name, const char *terms);

#endif
