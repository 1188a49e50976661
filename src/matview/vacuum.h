/* Spares the first query after a VACUUM the reading of the pages that it has marked. */
#ifndef CBO_MATVIEW_VACUUM_H
#define CBO_MATVIEW_VACUUM_H

#include "nodes/pg_list.h"

/* For the VacuumRelations of a VACUUM that has just finished; NIL stands for the database. */
extern void vacuum_recheck_views(const List *vacuumed);

#endif
