/*
 * Tells whether two snapshots see exactly the same rows in a table, mostly without reading it.
 *
 * Nothing here checks privileges or writes to a table, and all of it works on a standby and in
 * parallel mode. Under SERIALIZABLE it counts as a read of the whole table. The caller has locked
 * the tables, and has registered the snapshot or made it active.
 */
#ifndef CBO_CERTIFICATE_WITNESS_H
#define CBO_CERTIFICATE_WITNESS_H

#include "utils/relcache.h"
#include "utils/snapshot.h"

/*
 * The rows of one table, without its partitions or children. Has no padding and may be stored as
 * bytes. It outlasts vacuum, freezing, row locks, rolled-back writes, restarts and failover, but
 * not a rewrite that moves rows. It says nothing of the table's definition.
 */
typedef struct Witness
{
	int64 rows;
	uint64 fingerprint;
} Witness;

typedef struct WitnessedTable
{
	Relation table;
	Witness witness;
} WitnessedTable;

typedef enum WitnessVerdict
{
	WITNESS_SAME_ROWS,
	WITNESS_OTHER_ROWS,
	WITNESS_TOO_COSTLY
} WitnessVerdict;

/* Heap tables and materialized views can. Unlogged and temporary ones are read whole each time. */
extern bool witness_is_possible(Relation table);

/*
 * The rows that an MVCC snapshot sees, those of its own transaction included. Reads the parts of
 * the table that changed since any session last looked, and spares the next one that work.
 */
extern Witness witness_take(Relation table, Snapshot snapshot);

/*
 * Does the snapshot see the witnessed rows in all these tables? Gives up if finding out would take
 * longer than the caller's alternative, in nanoseconds, which may be INFINITY. It has then spent a
 * small share of that time, on work that later calls need not repeat.
 */
extern WitnessVerdict witness_check(const WitnessedTable *tables, int ntables, Snapshot snapshot,
                                    double alternative_time);

#endif
