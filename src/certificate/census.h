/* Finds the rows, counts and bounds that a snapshot sees in tables, reading only what it must. */
#ifndef CBO_CERTIFICATE_CENSUS_H
#define CBO_CERTIFICATE_CENSUS_H

#include "nodes/pg_list.h"

#include "certificate/certificate.h"

typedef enum CensusPurpose
{
	CENSUS_FOR_QUERY,
	CENSUS_FOR_STORING /* not a read that serializable isolation must know of */
} CensusPurpose;

typedef struct ZoneCounts
{
	int64 total;
	int64 trusted_by_map;
	int64 trusted_by_pages;
	int64 scanned;
} ZoneCounts;

typedef struct CensusTable
{
	Certificate *certificate;
	uint64 *map_stamps;
	uint8 *states; /* ZoneState, by zone */
	bool is_renewed;
	double rows_per_page; /* an estimate; negative until it is needed */

	/* Once the census is complete. */
	int64 rows;
	uint64 fingerprint;
} CensusTable;

typedef struct Census
{
	CensusPurpose purpose;
	ZoneReader reader;
	int ncolumns;
	List *tables; /* CensusTable */
	double pages;
	double pages_in_doubt;
	ZoneCounts zones;

	/* Of all tables, once the census is complete. */
	int64 rows;
	ZoneValues *values; /* by column */
} Census;

/* All of it lives in the current memory context. The snapshot is a registered or active MVCC one.
 */
extern Census *census_create(Snapshot snapshot, int ncolumns, CensusPurpose purpose);

/* The table has zones and stays open. Its columns correspond to those of the other tables. */
extern CensusTable *census_add_table(Census *census, Relation relation, CertifiedColumn *columns);

extern double census_estimate_rows(Census *census);

/*
 * Will completing the census take less than the alternative, which takes so many nanoseconds in so
 * many processes? If not, spends a small share of that time on renewing zones, so that a later
 * census may.
 */
extern bool census_beats(Census *census, double alternative_time, int processes);

extern void census_complete(Census *census);

#endif
