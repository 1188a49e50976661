/* The CBO option of EXPLAIN. */
#ifndef CBO_EXPLAIN_OPTION_H
#define CBO_EXPLAIN_OPTION_H

#include "explain/section.h"

/* Call it after pg_cbo's planner hook is installed: the record must start before that runs. */
extern void explain_option_init(void);

typedef void (*SectionObserver)(const struct ExplainState *es, const Section *section,
                                void *context);

/* As explain_output(), but each CBO section goes to the observer and is not printed. */
extern List *explain_observed(const char *command, SectionObserver observer, void *context);

#endif
