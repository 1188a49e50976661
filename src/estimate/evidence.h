/* Weighs what a sample showed against what a formula expected. */
#ifndef CBO_ESTIMATE_EVIDENCE_H
#define CBO_ESTIMATE_EVIDENCE_H

typedef struct Verdict
{
	double rows;
	double prior_share; /* how much of it rests on the formula, from 0 to 1 */
} Verdict;

/*
 * "observed" is the sample's unbiased count, in which each hit stood for "grain" rows; a grain of
 * 0 means that it saw everything.
 */
extern Verdict weigh_evidence(double observed, double grain, double prior);

#endif
