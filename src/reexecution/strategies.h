/* The settings of re-execution that need parsing: its strategies, and the overlay. */
#ifndef CBO_REEXECUTION_STRATEGIES_H
#define CBO_REEXECUTION_STRATEGIES_H

extern void reexecution_settings_define(void);

extern bool strategy_reoptimizes(void);

/* False also while the overlay is empty. */
extern bool strategy_overlays(void);

/* Applies the overlay, if that is a strategy, until overlay_end() or an error. */
extern int overlay_begin(void);
extern void overlay_end(int level);

#endif
