/* Brings a table's stored certificate up to date. */
#ifndef CBO_CERTIFICATE_REFRESH_H
#define CBO_CERTIFICATE_REFRESH_H

#include "utils/relcache.h"

/*
 * Has vacuum made much of the table all-visible since its certificate was stored? Reads only that
 * and the visibility map. False if the table is gone, locked, or cannot be certified.
 */
extern bool certificate_wants_refresh(Oid relid);

/*
 * Certifies the table and the columns that have statistics, reading only the zones that changed,
 * and stores what differs from the stored. Does nothing for a table without statistics, or one that
 * cannot be certified. If more than cbo.full_scan_limit has changed, stores only what queries have
 * found. It runs built-in functions only. pause(), which may be NULL, is called after
 * each page with no buffer locked, and may sleep or raise an error.
 *
 * The caller has locked the table as stats/store.h requires. Unless it has also gathered the table
 * in this transaction, it keeps that lock to the end.
 */
extern void certificate_refresh(Relation table, void (*pause)(void));

#endif
