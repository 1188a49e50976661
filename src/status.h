/* Whether pg_cbo plans this session and new ones. */
#ifndef CBO_STATUS_H
#define CBO_STATUS_H

extern void cbo_status_init(void);

#endif
