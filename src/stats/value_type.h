/* How to measure, hash and order the values of a column, whatever its type. */
#ifndef CBO_STATS_VALUE_TYPE_H
#define CBO_STATS_VALUE_TYPE_H

#include "access/detoast.h"
#include "fmgr.h"
#include "utils/sortsupport.h"

#include "compat.h"
#include "sketch/quantiles.h"

/* Wider values are counted but never kept. ANALYZE draws the same line. */
#define MAX_KEPT_WIDTH 1024

/* What it takes for two values to be equal, where that is known without calling the type. */
typedef enum ValueClass
{
	VALUE_INTEGER, /* also dates, times and booleans */
	VALUE_FLOAT,
	VALUE_BYTES,
	VALUE_PADDED_BYTES,
	VALUE_NUMERIC,
	VALUE_OTHER
} ValueClass;

typedef struct ValueType
{
	ValueClass class;
	int16 length;
	bool by_value;
	Oid collation;
	bool hashable;
	bool ordered;
	FmgrInfo hash;
	FmgrInfo extended_hash; /* fn_oid is invalid if there is none */
	Oid less_than;
	SortSupportData order; /* prepared on first use */
} ValueType;

/* The type keeps what it needs later in the current memory context. */
extern void value_type_init(ValueType *type, Oid type_id, Oid collation);

/* Has it a compiled hash function, that does not call that of an element or a field? */
extern bool value_hash_is_plain(const ValueType *type);

/* Hashes by the type's default hash operator class. */
extern void value_family_hashes(ValueType *type, const Datum *values, int count, uint32 *hashes);

extern uint64 value_hash_bytes(const char *bytes, Size size, uint32 seed);

/*
 * The hash that sketches count, of a value that is neither compressed nor external. Values that the
 * hash family takes as equal agree, even across its types; a type without one is hashed as bytes.
 */
extern uint64 value_sketch_hash(ValueType *type, Datum value);

extern int value_compare(ValueType *type, Datum a, Datum b);
extern void value_sort_points(ValueType *type, WeightedPoint *points, int npoints);

/* A copy that is neither toasted nor packed. */
extern Datum value_copy(const ValueType *type, Datum value);

static inline int64
value_as_integer(int length, Datum value)
{
	if (length == sizeof(int32))
		return DatumGetInt32(value);
	return length == sizeof(int64) ? DatumGetInt64(value) : DatumGetInt16(value);
}

static inline bool
value_is_toasted(int length, Datum value)
{
	return length == -1 && (VARATT_IS_EXTERNAL(DatumGetPointer(value)) ||
	                        VARATT_IS_COMPRESSED(DatumGetPointer(value)));
}

/* In bytes, uncompressed and without a header. */
static inline Size
value_width(int length, Datum value)
{
	if (length > 0)
		return length;
	if (length != -1)
		return strlen(DatumGetCString(value));
	if (value_is_toasted(length, value))
		return toast_raw_datum_size(value) - VARHDRSZ;
	return VARSIZE_ANY_EXHDR(DatumGetPointer(value));
}

#endif
