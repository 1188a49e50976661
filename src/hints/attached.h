/* Hints that an administrator has attached to query ids. */
#ifndef CBO_HINTS_ATTACHED_H
#define CBO_HINTS_ATTACHED_H

#include "nodes/parsenodes.h"

/* The longest text of hints, attached or in one comment. */
#define HINTS_MAX_BYTES 32768

extern void attached_hints_init(void);

/* A copy of the text, or NULL. The extension must exist. */
extern const char *attached_hints_for(const Query *query);

#endif
