/*
 * The background updater. A launcher takes the databases in turn, and starts a worker in each, one
 * at a time. The launcher runs only while some database needs it; sessions start it on demand.
 */
#ifndef CBO_UPDATER_UPDATER_H
#define CBO_UPDATER_UPDATER_H

#include "access/xact.h"

typedef enum AutoAnalyze
{
	AUTO_ANALYZE_NONE,
	AUTO_ANALYZE_EXISTING,
	AUTO_ANALYZE_ALL
} AutoAnalyze;

extern int cbo_auto_analyze;         /* AutoAnalyze */
extern int cbo_auto_analyze_naptime; /* s */

extern TimestampTz updater_next_announcement;

/* Defines the settings, so comes before their prefix is reserved. */
extern void updater_init(void);
extern void updater_announce_database(void);

/* For statements in a database that has the extension: sees to it that the updater comes here. */
static inline void
updater_notice_statement(void)
{
	if (unlikely(GetCurrentStatementStartTimestamp() >= updater_next_announcement))
		updater_announce_database();
}

/* Whether the updater serves this database, in words, and what to do if not (or NULL). */
extern bool updater_status(const char **detail, const char **remedy);

#endif
