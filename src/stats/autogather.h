/* Keeps statistics current as a side effect of loads and of ANALYZE. */
#ifndef CBO_STATS_AUTOGATHER_H
#define CBO_STATS_AUTOGATHER_H

/* Installs the hooks. */
extern void autogather_init(void);

#endif
