/* Re-execution: stops a query whose estimates prove far off, plans it again, and starts over. */
#ifndef CBO_REEXECUTION_REEXECUTION_H
#define CBO_REEXECUTION_REEXECUTION_H

/* After the planner's hooks, and before EXPLAIN's. */
extern void reexecution_init(void);

#endif
