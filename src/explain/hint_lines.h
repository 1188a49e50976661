/* How EXPLAIN shows what became of a hint. */
#ifndef CBO_EXPLAIN_HINT_LINES_H
#define CBO_EXPLAIN_HINT_LINES_H

#include "statement/record.h"

struct ExplainState;

extern char *hint_as_line(const HintNote *hint, const struct ExplainState *es);

/* For the structured formats. The item is a HintNote. */
extern void hint_properties(struct ExplainState *es, const void *item);

#endif
