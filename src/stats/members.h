/* The partitions that a roll-up was made from. */
#ifndef CBO_STATS_MEMBERS_H
#define CBO_STATS_MEMBERS_H

#include "utils/relcache.h"

#include "stats/stats.h"
#include "stats/store.h"

/* A sampled row names its member in 16 bits. */
#define MAX_MEMBERS PG_UINT16_MAX

typedef struct Member
{
	Oid relid;
	TimestampTz gathered_at;
	double rows;
} Member;

typedef struct Members
{
	int count;
	Member *members;      /* in order of OID; none is empty */
	double rate;          /* a row's chance to be in the sample */
	double replaced_rows; /* of members gathered anew, since the roll-up was last made afresh */
	int natts;
	double *ndv_sums; /* [natts]: the sum of the members' distinct counts */
	int sample_rows;
	uint16 *origins; /* [sample_rows]: the member that each sampled row is from */
} Members;

/* The position of the partition among the members, or -1. */
extern int members_find(const Members *members, Oid relid);

extern void members_write(Relation parent, TimestampTz gathered_at, const Members *members);

/* From the cache. NULL if they cannot be read. */
extern const Members *members_of(const TableStats *rollup);

/* Is every member still a partition? The values of one that has left must not be used. */
extern bool members_are_attached(const TableStats *rollup);

/* The partitions, at any depth, that store rows, in order of OID. Takes no locks. */
extern List *leaf_partitions(Oid parent);

#endif
