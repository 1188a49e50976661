/* Writes the certificates of offered views: at each REFRESH, and when a view is offered. */
#ifndef CBO_MATVIEW_CERTIFY_H
#define CBO_MATVIEW_CERTIFY_H

#include "matview/definition.h"

extern void certify_init(void);

/* While a view is being filled or verified, queries must read the tables themselves. */
extern bool certify_is_running(void);

/* As definition_of, but waits for the locks that the view's query would. The view is locked. */
extern const Definition *certify_wait_for_definition(Oid relid);

/* Why the view's query does not see all of its tables' rows, or NULL. */
extern const char *certify_hidden_rows(Oid view, const Definition *definition);

/*
 * Runs the view's query, and certifies the view if it holds that result. Returns why it did not, or
 * NULL. The caller holds SHARE UPDATE EXCLUSIVE on the view.
 */
extern const char *certify_by_comparing(Oid view);

#endif
