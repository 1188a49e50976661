/* A column as a certificate counts and orders it. */
#ifndef CBO_CERTIFICATE_COLUMN_H
#define CBO_CERTIFICATE_COLUMN_H

#include "access/attnum.h"
#include "fmgr.h"
#include "utils/relcache.h"

#include "stats/value_type.h"

typedef enum Bound
{
	BOUND_MIN,
	BOUND_MAX
} Bound;

#define NBOUNDS 2

typedef struct CertifiedColumn
{
	AttrNumber attnum;
	int16 length;
	bool by_value;
	Oid ordered_as;  /* the type that min() and max() take it for, or InvalidOid */
	bool is_integer; /* ordered as a signed one, so that no function need be called */
	Oid collation;

	/* A hash of all but the rows that its count and bounds depend on. Never 0. */
	uint64 meaning;

	bool wanted[NBOUNDS];
	FmgrInfo choose[NBOUNDS]; /* the transition functions of the wanted aggregates */
} CertifiedColumn;

/* The server's own min() or max() for exactly this type, if certificates can serve it. */
extern Oid bound_aggregate(Oid type, Bound bound);

/* The type that min() and max() take a column of this type for, or InvalidOid. */
extern Oid bound_input_type(Oid column_type);

/* At first only the column's count is wanted. */
extern void certified_column_init(CertifiedColumn *column, Relation table, AttrNumber attnum,
                                  Oid ordered_as, Oid collation);
extern void certified_column_want(CertifiedColumn *column, Bound bound);

/*
 * The bound of two values, of which "earlier" comes first in the table. Being the aggregate's own
 * step, it breaks ties between equal values that look different as a serial scan does.
 */
static inline Datum
certified_column_choose(CertifiedColumn *column, Bound bound, Datum earlier, Datum later)
{
	if (column->is_integer)
	{
		bool rises =
		    value_as_integer(column->length, earlier) < value_as_integer(column->length, later);

		return rises == (bound == BOUND_MIN) ? earlier : later;
	}
	return FunctionCall2Coll(&column->choose[bound], column->collation, earlier, later);
}

#endif
