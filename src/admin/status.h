/* Whether pg_cbo plans this session and new ones. */
#ifndef CBO_ADMIN_STATUS_H
#define CBO_ADMIN_STATUS_H

extern void cbo_status_init(void);

#endif
