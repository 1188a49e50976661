/* Bounds the index probes that PostgreSQL prepares when very many tables share one key. */
#ifndef CBO_PLANNER_PROBE_SOURCES_H
#define CBO_PLANNER_PROBE_SOURCES_H

#include "nodes/pathnodes.h"

/* To be called for each base relation when PostgreSQL has made its paths. */
extern void limit_probe_sources(PlannerInfo *root, RelOptInfo *finished);

#endif
