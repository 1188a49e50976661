/* Every difference between the supported servers, 15 to 18, lives here. */
#ifndef CBO_COMPAT_H
#define CBO_COMPAT_H

#if PG_VERSION_NUM < 150000 || PG_VERSION_NUM >= 190000
#error "pg_cbo supports PostgreSQL 15 to 18"
#endif

/* ---- Storage and catalogs ---- */

/* ---- Planner ---- */

/* ---- EXPLAIN ---- */

#endif
