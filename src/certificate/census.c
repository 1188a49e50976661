/*
 * Takes each zone on the cheapest evidence that it has: the visibility map, then its pages' LSNs,
 * then its rows. What it learns on the way is shared with later queries.
 */
#include "postgres.h"

#include <math.h>

#include "access/xact.h"
#include "common/pg_prng.h"
#include "miscadmin.h"
#include "optimizer/plancat.h"
#include "storage/bufmgr.h"
#include "storage/predicate.h"
#include "utils/datum.h"

#include "certificate/census.h"

/* Nanoseconds, on the high side. Reading a page's rows hashes all of it. */
#define CHECK_PAGE_TIME 300.0
#define SCAN_PAGE_TIME 2400.0
#define SCAN_ROW_TIME 5.0
#define SCAN_VALUE_TIME 15.0
#define SCAN_BOUND_TIME 6.0

/* Work that the alternative does as well, and that counts only as far as its workers share it. */
#define FETCH_PAGE_TIME 1500.0
#define COMPARE_BY_REFERENCE_TIME 30.0
#define COLLATE_TIME 150.0

/* What a query that cannot use the certificates spends on them, as a share of its own time. */
#define RENEWAL_SHARE 0.04

/* The zones yet to be checked are presumed changed, with the weight of this many checks. */
#define PRESUMED_FAILURES 3

/* The server reads a table larger than this share of shared_buffers without caching it. */
#define BULK_READ_SHARE 0.25

typedef enum ZoneState
{
	ZONE_KNOWN,
	ZONE_TO_CHECK,
	ZONE_TO_SCAN
} ZoneState;

typedef struct Doubt
{
	CensusTable *table;
	int zone;
} Doubt;

/* The work that is left, in nanoseconds. */
typedef struct Outlook
{
	double fetch_time; /* for each page */
	double row_time;

	double certain;
	double if_checks_fail;
	double spent;
	int ndoubts;
	Doubt *doubts;
} Outlook;

Census *
census_create(Snapshot snapshot, int ncolumns, CensusPurpose purpose)
{
	Census *census = palloc0(sizeof(Census));

	if (snapshot->snapshot_type != SNAPSHOT_MVCC)
		elog(ERROR, "a census needs an MVCC snapshot");
	census->purpose = purpose;
	census->ncolumns = ncolumns;
	census->values = palloc0(ncolumns * sizeof(ZoneValues));
	zone_reader_init(&census->reader, snapshot);
	census->reader.reports_conflicts = purpose == CENSUS_FOR_QUERY && IsolationIsSerializable();
	return census;
}

static bool
has_wanted_values(const Certificate *certificate, int zone)
{
	for (int i = 0; i < certificate->ncolumns; i++)
	{
		const ZoneValues *values = &certificate->values[i][zone];

		if (values->fingerprint != certificate->zones[zone].fingerprint)
			return false;
		for (Bound bound = 0; values->count > 0 && bound < NBOUNDS; bound++)
		{
			if (certificate->columns[i].wanted[bound] && !values->has_bound[bound])
				return false;
		}
	}
	return true;
}

static ZoneState
first_state(const Census *census, const CensusTable *table, int number)
{
	const Zone *zone = &table->certificate->zones[number];
	uint64 map_stamp = table->map_stamps[number];

	if (!zone_is_settled_for(&census->reader, zone) ||
	    !has_wanted_values(table->certificate, number))
		return ZONE_TO_SCAN;

	/* A cleared bit means a write, which the pages would only confirm. */
	if (zone->map_stamp != NO_STAMP && map_stamp == NO_STAMP)
		return ZONE_TO_SCAN;
	if (zone->map_stamp != NO_STAMP && map_stamp == zone->map_stamp)
		return ZONE_KNOWN;
	return zone->page_stamp != NO_STAMP ? ZONE_TO_CHECK : ZONE_TO_SCAN;
}

static double
zone_pages(const CensusTable *table, int zone)
{
	BlockRange blocks = certificate_zone_blocks(table->certificate, zone);

	return blocks.end - blocks.first;
}

CensusTable *
census_add_table(Census *census, Relation relation, CertifiedColumn *columns)
{
	CensusTable *table = palloc0(sizeof(CensusTable));

	/*
	 * Later writers meet this lock. Earlier ones that the snapshot does not see have left a zone
	 * without a matching stamp, and its scan reports them.
	 */
	if (census->reader.reports_conflicts)
		PredicateLockRelation(relation, census->reader.snapshot);

	Certificate *certificate =
	    certificate_load(relation, columns, census->ncolumns, census->purpose == CENSUS_FOR_QUERY);

	table->certificate = certificate;
	table->map_stamps = zone_map_stamps(relation, certificate->nblocks, certificate->zone_blocks);
	table->states = palloc(certificate->nzones);
	table->rows_per_page = -1;
	for (int i = 0; i < certificate->nzones; i++)
	{
		table->states[i] = first_state(census, table, i);
		if (table->states[i] == ZONE_KNOWN)
			census->zones.trusted_by_map++;
		else
			census->pages_in_doubt += zone_pages(table, i);
	}
	census->pages += certificate->nblocks;
	census->zones.total += certificate->nzones;
	census->tables = lappend(census->tables, table);
	if (census->reader.strategy == NULL && census->pages_in_doubt > NBuffers * BULK_READ_SHARE)
		census->reader.strategy = GetAccessStrategy(BAS_BULKREAD);
	return table;
}

static double
rows_per_page(CensusTable *table)
{
	if (table->rows_per_page < 0)
	{
		BlockNumber pages;
		double rows;
		double all_visible;

		estimate_rel_size(table->certificate->table, NULL, &pages, &rows, &all_visible);
		table->rows_per_page = rows / Max(pages, 1);
	}
	return table->rows_per_page;
}

double
census_estimate_rows(Census *census)
{
	double rows = 0;
	ListCell *cell;

	foreach (cell, census->tables)
	{
		CensusTable *table = lfirst(cell);

		for (int i = 0; i < table->certificate->nzones; i++)
		{
			const Zone *zone = &table->certificate->zones[i];

			rows += zone->rows > 0 || table->states[i] != ZONE_TO_SCAN
			            ? (double) zone->rows
			            : zone_pages(table, i) * rows_per_page(table);
		}
	}
	return rows;
}

static void
check_zone(Census *census, CensusTable *table, int number)
{
	Certificate *certificate = table->certificate;
	Zone *zone = &certificate->zones[number];
	uint64 old_map_stamp = zone->map_stamp;

	if (zone_check_pages(&census->reader, certificate->table,
	                     certificate_zone_blocks(certificate, number), table->map_stamps[number],
	                     zone))
	{
		table->states[number] = ZONE_KNOWN;
		table->is_renewed |= zone->map_stamp != old_map_stamp;
		census->zones.trusted_by_pages++;
		return;
	}

	/* The next census need not find that out again. */
	zone->map_stamp = NO_STAMP;
	zone->page_stamp = NO_STAMP;
	table->states[number] = ZONE_TO_SCAN;
	table->is_renewed = true;
}

/* If the rows are the same, the bounds that were not wanted this time still hold. */
static void
replace_values(const CertifiedColumn *column, ZoneValues *old, const ZoneValues *new)
{
	bool same_rows = old->fingerprint == new->fingerprint;

	old->fingerprint = new->fingerprint;
	old->count = new->count;
	for (Bound bound = 0; bound < NBOUNDS; bound++)
	{
		if (column->wanted[bound] || !same_rows)
		{
			old->bounds[bound] = new->bounds[bound];
			old->has_bound[bound] = new->has_bound[bound];
		}
	}
}

static Zone
read_zone(Census *census, CensusTable *table, int number, int ncolumns)
{
	Certificate *certificate = table->certificate;
	ZoneValues *values = palloc(ncolumns * sizeof(ZoneValues));
	Zone zone =
	    zone_scan(&census->reader, certificate->table, certificate_zone_blocks(certificate, number),
	              table->map_stamps[number], certificate->columns, ncolumns, values);

	for (int i = 0; i < ncolumns; i++)
		replace_values(&certificate->columns[i], &certificate->values[i][number], &values[i]);
	pfree(values);
	return zone;
}

static void
scan_zone(Census *census, CensusTable *table, int number)
{
	Certificate *certificate = table->certificate;
	Zone *zone = &certificate->zones[number];
	Zone old = *zone;

	/* Vacuum moves LSNs and leaves the rows, which their fingerprint alone can show. */
	bool may_be_same = census->purpose == CENSUS_FOR_STORING &&
	                   table->map_stamps[number] != NO_STAMP && old.rows > 0 &&
	                   has_wanted_values(certificate, number);

	if (may_be_same)
		*zone = read_zone(census, table, number, 0);
	if (!may_be_same || !has_wanted_values(certificate, number))
		*zone = read_zone(census, table, number, certificate->ncolumns);
	table->is_renewed |= zone->page_stamp != NO_STAMP || zone->map_stamp != NO_STAMP ||
	                     old.page_stamp != NO_STAMP || old.map_stamp != NO_STAMP;
	table->states[number] = ZONE_KNOWN;
	census->zones.scanned++;
}

/* For a zone that was just scanned, whose wanted bounds are copies of its own. */
static void
drop_wide_bounds(CensusTable *table, int zone)
{
	Certificate *certificate = table->certificate;

	for (int i = 0; i < certificate->ncolumns; i++)
	{
		const CertifiedColumn *column = &certificate->columns[i];
		ZoneValues *values = &certificate->values[i][zone];

		for (Bound bound = 0; !column->by_value && bound < NBOUNDS; bound++)
		{
			if (!values->has_bound[bound] ||
			    datumGetSize(values->bounds[bound], false, column->length) <= MAX_BOUND_BYTES)
				continue;
			pfree(DatumGetPointer(values->bounds[bound]));
			values->has_bound[bound] = false;
			table->states[zone] = ZONE_TO_SCAN;
		}
	}
}

static void
share_renewals(const Census *census)
{
	ListCell *cell;

	foreach (cell, census->tables)
	{
		const CensusTable *table = lfirst(cell);

		if (table->is_renewed)
			certificate_share(table->certificate);
	}
}

static double
check_time(const Outlook *outlook, Doubt doubt)
{
	return zone_pages(doubt.table, doubt.zone) * (CHECK_PAGE_TIME + outlook->fetch_time);
}

static double
scan_time(const Outlook *outlook, Doubt doubt)
{
	const Certificate *certificate = doubt.table->certificate;
	double pages = zone_pages(doubt.table, doubt.zone);
	double rows = (double) certificate->zones[doubt.zone].rows;

	if (rows == 0)
		rows = pages * rows_per_page(doubt.table);
	return pages * (SCAN_PAGE_TIME + outlook->fetch_time) + rows * outlook->row_time;
}

static ZoneState
state_of(Doubt doubt)
{
	return doubt.table->states[doubt.zone];
}

/* With a sign of -1, takes the doubt out of the outlook. */
static void
count_doubt(Outlook *outlook, Doubt doubt, int sign)
{
	if (state_of(doubt) == ZONE_TO_CHECK)
	{
		outlook->certain += sign * check_time(outlook, doubt);
		outlook->if_checks_fail += sign * scan_time(outlook, doubt);
	}
	else if (state_of(doubt) == ZONE_TO_SCAN)
		outlook->certain += sign * scan_time(outlook, doubt);
}

static double
row_time(const Certificate *certificate, double handicap)
{
	double time = SCAN_ROW_TIME;

	for (int i = 0; i < certificate->ncolumns; i++)
	{
		const CertifiedColumn *column = &certificate->columns[i];
		int nbounds = column->wanted[BOUND_MIN] + column->wanted[BOUND_MAX];
		double compare_time = (column->by_value ? 0 : COMPARE_BY_REFERENCE_TIME) +
		                      (OidIsValid(column->collation) ? COLLATE_TIME : 0);

		time += SCAN_VALUE_TIME + nbounds * (SCAN_BOUND_TIME + compare_time * handicap);
	}
	return time;
}

/* In random order, so that a few tell of the rest, and busy zones do not get all the renewals. */
static Outlook
survey_doubts(const Census *census, int processes)
{
	double handicap = 1 - 1.0 / processes;
	Size most = census->zones.total - census->zones.trusted_by_map;
	Outlook outlook = {.doubts = palloc_extended(most * sizeof(Doubt), MCXT_ALLOC_HUGE)};
	ListCell *cell;

	if (census->pages > NBuffers * BULK_READ_SHARE)
		outlook.fetch_time = FETCH_PAGE_TIME * handicap;
	outlook.row_time = row_time(((CensusTable *) linitial(census->tables))->certificate, handicap);
	foreach (cell, census->tables)
	{
		CensusTable *table = lfirst(cell);

		for (int zone = 0; zone < table->certificate->nzones; zone++)
		{
			if (table->states[zone] == ZONE_KNOWN)
				continue;

			uint64 place = pg_prng_uint64_range(&pg_global_prng_state, 0, outlook.ndoubts);

			outlook.doubts[outlook.ndoubts++] = outlook.doubts[place];
			outlook.doubts[place] = (Doubt){table, zone};
			count_doubt(&outlook, outlook.doubts[place], 1);
		}
	}
	return outlook;
}

static void
take_step(Census *census, Outlook *outlook, Doubt doubt)
{
	count_doubt(outlook, doubt, -1);
	if (state_of(doubt) == ZONE_TO_CHECK)
	{
		outlook->spent += check_time(outlook, doubt);
		check_zone(census, doubt.table, doubt.zone);
	}
	else
	{
		outlook->spent += scan_time(outlook, doubt);
		scan_zone(census, doubt.table, doubt.zone);
		drop_wide_bounds(doubt.table, doubt.zone);
	}
	count_doubt(outlook, doubt, 1);
}

static double
time_left(const Outlook *outlook, double failures, double checks)
{
	return outlook->certain + outlook->if_checks_fail * failures / Max(checks, 1);
}

/*
 * Checks zones until it is clear whether the rest is worth doing. That may take longer than a
 * renewal as long as it looks so, since the checks are then part of the answer.
 */
static bool
probe(Census *census, Outlook *outlook, double alternative_time)
{
	int checks = 0;
	int failures = 0;

	for (int i = 0; outlook->certain <= alternative_time; i++)
	{
		if (i == outlook->ndoubts || time_left(outlook, failures + PRESUMED_FAILURES,
		                                       checks + PRESUMED_FAILURES) <= alternative_time)
			return true;
		if (time_left(outlook, failures, checks) > alternative_time &&
		    outlook->spent > alternative_time * RENEWAL_SHARE)
			return false;
		if (state_of(outlook->doubts[i]) != ZONE_TO_CHECK)
			continue;
		take_step(census, outlook, outlook->doubts[i]);
		checks++;
		failures += state_of(outlook->doubts[i]) != ZONE_KNOWN;
	}
	return false;
}

/* A check that would leave the zone's stamps as they are is of no use to the next census. */
static bool
can_renew(Doubt doubt)
{
	return doubt.table->certificate->can_be_kept &&
	       (state_of(doubt) == ZONE_TO_SCAN ||
	        (state_of(doubt) == ZONE_TO_CHECK && doubt.table->map_stamps[doubt.zone] != NO_STAMP));
}

static void
renew_some(Census *census, Outlook *outlook, double budget)
{
	for (int i = 0; i < outlook->ndoubts; i++)
	{
		Doubt doubt = outlook->doubts[i];

		if (can_renew(doubt) && state_of(doubt) == ZONE_TO_CHECK &&
		    outlook->spent + check_time(outlook, doubt) <= budget)
			take_step(census, outlook, doubt);
		if (can_renew(doubt) && state_of(doubt) == ZONE_TO_SCAN &&
		    outlook->spent + scan_time(outlook, doubt) <= budget)
			take_step(census, outlook, doubt);
	}
	share_renewals(census);
}

bool
census_beats(Census *census, double alternative_time, int processes)
{
	if (census->pages_in_doubt == 0 || isinf(alternative_time))
		return true;

	Outlook outlook = survey_doubts(census, processes);
	bool beats = probe(census, &outlook, alternative_time);

	if (!beats)
		renew_some(census, &outlook, alternative_time * RENEWAL_SHARE);
	pfree(outlook.doubts);
	return beats;
}

static void
count_zone(Census *census, CensusTable *table, int zone)
{
	Certificate *certificate = table->certificate;

	if (table->states[zone] == ZONE_TO_CHECK)
		check_zone(census, table, zone);

	bool must_scan = table->states[zone] == ZONE_TO_SCAN;

	if (must_scan)
		scan_zone(census, table, zone);
	table->rows += certificate->zones[zone].rows;
	table->fingerprint += certificate->zones[zone].fingerprint;
	for (int i = 0; i < census->ncolumns; i++)
		zone_values_add(&census->reader, &certificate->columns[i], &census->values[i],
		                &certificate->values[i][zone]);
	if (must_scan)
		drop_wide_bounds(table, zone);
}

/* In the order of a serial scan, which decides ties. */
void
census_complete(Census *census)
{
	ListCell *cell;

	foreach (cell, census->tables)
	{
		CensusTable *table = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		for (int zone = 0; zone < table->certificate->nzones; zone++)
			count_zone(census, table, zone);
		census->rows += table->rows;
	}
	share_renewals(census);
}
