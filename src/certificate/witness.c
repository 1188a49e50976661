/* A witness is the sum of the zones' fingerprints, and so does not depend on how long they are. */
#include "postgres.h"

#include "utils/memutils.h"

#include "certificate/census.h"
#include "certificate/witness.h"

bool
witness_is_possible(Relation table)
{
	return table_has_zones(table);
}

static MemoryContext
create_context(void)
{
	return AllocSetContextCreate(CurrentMemoryContext, "pg_cbo witness", ALLOCSET_DEFAULT_SIZES);
}

static CensusTable *
add_table(Census *census, Relation table)
{
	if (!witness_is_possible(table))
		elog(ERROR, "the rows of this relation can have no witness");
	return census_add_table(census, table, NULL);
}

Witness
witness_take(Relation table, Snapshot snapshot)
{
	MemoryContext context = create_context();
	MemoryContext caller = MemoryContextSwitchTo(context);
	Census *census = census_create(snapshot, 0, CENSUS_FOR_QUERY);
	const CensusTable *counted = add_table(census, table);

	census_complete(census);

	Witness witness = {counted->rows, counted->fingerprint};

	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return witness;
}

static WitnessVerdict
compare_rows(const WitnessedTable *tables, int ntables, Snapshot snapshot, double alternative_time)
{
	Census *census = census_create(snapshot, 0, CENSUS_FOR_QUERY);

	for (int i = 0; i < ntables; i++)
		add_table(census, tables[i].table);
	if (!census_beats(census, alternative_time, 1))
		return WITNESS_TOO_COSTLY;
	census_complete(census);
	for (int i = 0; i < ntables; i++)
	{
		const CensusTable *counted = list_nth(census->tables, i);

		if (counted->rows != tables[i].witness.rows ||
		    counted->fingerprint != tables[i].witness.fingerprint)
			return WITNESS_OTHER_ROWS;
	}
	return WITNESS_SAME_ROWS;
}

WitnessVerdict
witness_check(const WitnessedTable *tables, int ntables, Snapshot snapshot, double alternative_time)
{
	MemoryContext context = create_context();
	MemoryContext caller = MemoryContextSwitchTo(context);
	WitnessVerdict verdict = compare_rows(tables, ntables, snapshot, alternative_time);

	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return verdict;
}
