/* Runs the queries that a certificate rests on, with the active snapshot. */
#ifndef CBO_MATVIEW_MEASURE_H
#define CBO_MATVIEW_MEASURE_H

#include "matview/view_certificate.h"

/* Finds which of the view's joins lose or repeat no rows. The leaves are already witnessed. */
extern void measure_joins(const Definition *definition, ViewCertificate *certificate);

/* Does the view hold the very rows that its query returns? */
extern bool measure_view_is_current(Relation view);

#endif
