/* Every difference between the supported servers, 15 to 18, lives behind this header. */
#ifndef CBO_COMPAT_H
#define CBO_COMPAT_H

#if PG_VERSION_NUM < 150000 || PG_VERSION_NUM >= 190000
#error "pg_cbo supports PostgreSQL 15 to 18"
#endif

#include "compat/executor.h"
#include "compat/explain.h"
#include "compat/planner.h"
#include "compat/query.h"
#include "compat/settings.h"
#include "compat/storage.h"

#endif
