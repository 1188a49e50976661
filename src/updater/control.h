/* What sessions, the launcher and its worker tell each other. */
#ifndef CBO_UPDATER_CONTROL_H
#define CBO_UPDATER_CONTROL_H

#include "datatype/timestamp.h"
#include "postmaster/bgworker.h"

#define MAX_CALLS 32

/* A session's word that its database needs the updater. */
typedef struct Call
{
	Oid database;
	bool is_urgent; /* there is work that should not wait for the next visit */
} Call;

typedef struct Calls
{
	int count;
	bool overflowed; /* any database may have called */
	Call items[MAX_CALLS];
} Calls;

typedef enum VisitOutcome
{
	VISIT_DONE,       /* also if the worker failed */
	VISIT_UNFINISHED, /* the database's turn was over */
	VISIT_NOT_NEEDED
} VisitOutcome;

typedef struct VisitReport
{
	VisitOutcome outcome;
	long survey_ms; /* the time that it took to find out what to do */
} VisitReport;

typedef struct UpdaterState
{
	bool lacks_slot; /* at the last attempt to start a process */
	VisitReport report;
} UpdaterState;

/* Comes before the functions below, none of which can fail. */
extern void control_attach(void);

/* Starts the launcher if there is none. Does nothing if not attached. */
extern void control_call(Oid database, bool is_urgent);

extern UpdaterState control_state(void);
extern void control_report(VisitReport report);

extern BackgroundWorker control_describe_launcher(void);
extern bool control_start_worker(Oid database, BackgroundWorkerHandle **handle);

/* For the launcher. The first fails if there is another, the second if a call is waiting. */
extern bool control_become_launcher(void);
extern bool control_resign(void);
extern Calls control_take_calls(void);

#endif
