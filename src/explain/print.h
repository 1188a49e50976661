/* The CBO section of EXPLAIN's output. docs/explain.md describes its lines and keys. */
#ifndef CBO_EXPLAIN_PRINT_H
#define CBO_EXPLAIN_PRINT_H

#include "commands/explain.h"

#include "explain/section.h"

/* Follows PostgreSQL's own plan, whose names for the tables it uses. "note" may be NULL. */
extern void explain_print_section(struct ExplainState *es, const Section *section);

#endif
