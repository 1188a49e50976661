/* Runs a query so that it can change nothing, and sums up its rows. */
#ifndef CBO_EXPLAIN_TRIAL_RUN_H
#define CBO_EXPLAIN_TRIAL_RUN_H

typedef struct TrialRun
{
	double milliseconds; /* planning included */
	uint64 rows;
	uint64 checksum; /* of the rows in any order, with floating-point numbers rounded */
} TrialRun;

/* In the active snapshot. The caller is connected to SPI. */
extern TrialRun run_read_only(const char *query);

#endif
