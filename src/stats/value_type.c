/*
 * Hashes and orders values of any type.
 *
 * Sketches cannot simply count the server's 64-bit hashes: int8 and timestamp are folded to 32 bits
 * before hashing, and numeric loses its sign, so that distinct values would be counted as one.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "port/pg_bswap.h"
#include "utils/datum.h"
#include "utils/float.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "sketch/mix.h"
#include "stats/value_type.h"

/* The header of a numeric on disk, which pg_upgrade keeps from changing. */
#define NUMERIC_FORM_MASK 0xC000
#define NUMERIC_FORM_NEGATIVE 0x4000
#define NUMERIC_FORM_SHORT 0x8000
#define NUMERIC_FORM_SPECIAL 0xC000
#define NUMERIC_SHORT_NEGATIVE 0x2000
#define NUMERIC_SHORT_WEIGHT_SIGN 0x0040
#define NUMERIC_SHORT_WEIGHT 0x003F

static ValueClass
classify(Oid base_type, Oid collation)
{
	switch (base_type)
	{
		case BOOLOID:
		case INT2OID:
		case INT4OID:
		case INT8OID:
		case DATEOID:
		case TIMEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return VALUE_INTEGER;
		case FLOAT4OID:
		case FLOAT8OID:
			return VALUE_FLOAT;
		case NUMERICOID:
			return VALUE_NUMERIC;
		case BYTEAOID:
		case UUIDOID:
			return VALUE_BYTES;
		case TEXTOID:
		case VARCHAROID:
		case BPCHAROID:
			if (collation != DEFAULT_COLLATION_OID && !get_collation_isdeterministic(collation))
				return VALUE_OTHER;
			return base_type == BPCHAROID ? VALUE_PADDED_BYTES : VALUE_BYTES;
		default:
			return VALUE_OTHER;
	}
}

void
value_type_init(ValueType *type, Oid type_id, Oid collation)
{
	Oid base_type = getBaseType(type_id);
	TypeCacheEntry *entry =
	    lookup_type_cache(base_type, TYPECACHE_LT_OPR | TYPECACHE_HASH_PROC_FINFO |
	                                     TYPECACHE_HASH_EXTENDED_PROC_FINFO);

	memset(type, 0, sizeof(*type));
	type->length = entry->typlen;
	type->by_value = entry->typbyval;
	type->collation = OidIsValid(collation) ? collation : entry->typcollation;
	type->class = classify(base_type, type->collation);
	type->hashable = OidIsValid(entry->hash_proc);
	if (type->hashable)
		fmgr_info_copy(&type->hash, &entry->hash_proc_finfo, CurrentMemoryContext);
	if (OidIsValid(entry->hash_extended_proc))
		fmgr_info_copy(&type->extended_hash, &entry->hash_extended_proc_finfo,
		               CurrentMemoryContext);
	type->ordered = OidIsValid(entry->lt_opr);
	type->less_than = entry->lt_opr;
	type->order.ssup_cxt = CurrentMemoryContext;
	type->order.ssup_collation = type->collation;
}

bool
value_hash_is_plain(const ValueType *type)
{
	Oid function = type->hash.fn_oid;

	if (!type->hashable || function == F_HASH_ARRAY || function == F_HASH_RECORD ||
	    function == F_HASH_RANGE || function == F_HASH_MULTIRANGE)
		return false;
	if (function < FirstNormalObjectId)
		return true;

	HeapTuple tuple = SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(function));
	Oid language =
	    HeapTupleIsValid(tuple) ? ((Form_pg_proc) GETSTRUCT(tuple))->prolang : InvalidOid;

	return language == ClanguageId || language == INTERNALlanguageId;
}

static uint32
family_hash(ValueType *type, Datum value)
{
	return DatumGetUInt32(FunctionCall1Coll(&type->hash, type->collation, value));
}

void
value_family_hashes(ValueType *type, const Datum *values, int count, uint32 *hashes)
{
	if (type->class != VALUE_OTHER)
	{
		for (int i = 0; i < count; i++)
			hashes[i] = family_hash(type, values[i]);
		return;
	}

	/* An unknown function may be slow, and may not free what it allocates. */
	MemoryContext scratch =
	    AllocSetContextCreate(CurrentMemoryContext, "pg_cbo hashing", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);

	for (int i = 0; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		hashes[i] = family_hash(type, values[i]);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

/* Little-endian, so that machines agree. */
static inline uint64
read_word(const char *bytes)
{
	uint64 word;

	memcpy(&word, bytes, sizeof(word));
#ifdef WORDS_BIGENDIAN
	word = pg_bswap64(word);
#endif
	return word;
}

/* Mixes in two words a step, of which only the first waits for the step before. */
uint64
value_hash_bytes(const char *bytes, Size size, uint32 seed)
{
	uint64 hash = sketch_mix((uint64) seed << 32 ^ size);
	const Size word = sizeof(uint64);
	uint64 tail = 0;
	Size at = 0;

	if (size < word)
	{
		for (; at < size; at++)
			tail = tail << 8 | (uint8) bytes[at];
		return sketch_mix(hash ^ tail);
	}
	for (; at + 2 * word < size; at += 2 * word)
		hash = sketch_mix(hash ^ read_word(bytes + at)) + sketch_mix(read_word(bytes + at + word));
	if (at + word < size)
		hash = sketch_mix(hash ^ read_word(bytes + at));
	return sketch_mix(hash ^ read_word(bytes + size - word));
}

static uint64
hash_image(const ValueType *type, Datum value)
{
	if (type->by_value)
		return sketch_mix(value);

	const char *bytes = DatumGetPointer(value);
	Size size = value_width(type->length, value);

	if (type->length == -1)
		bytes = VARDATA_ANY(bytes);
	if (type->class == VALUE_PADDED_BYTES)
		while (size > 0 && bytes[size - 1] == ' ')
			size--;
	return value_hash_bytes(bytes, size, 0);
}

static uint64
hash_float(double number)
{
	uint64 bits;

	if (number == 0)
		return sketch_mix(0);
	if (isnan(number))
		return sketch_mix(PG_UINT64_MAX);
	memcpy(&bits, &number, sizeof(bits));
	return sketch_mix(bits);
}

/* Stored digits have no leading or trailing zeros, so only the display scale must be left out. */
static uint64
hash_decimal(Datum value)
{
	const char *digits = VARDATA_ANY(DatumGetPointer(value));
	const char *end = digits + VARSIZE_ANY_EXHDR(DatumGetPointer(value));
	uint16 header;
	int16 weight;
	bool negative;

	memcpy(&header, digits, sizeof(header));
	digits += sizeof(header);
	if ((header & NUMERIC_FORM_MASK) == NUMERIC_FORM_SPECIAL)
		return sketch_mix(header);
	if ((header & NUMERIC_FORM_MASK) == NUMERIC_FORM_SHORT)
	{
		negative = (header & NUMERIC_SHORT_NEGATIVE) != 0;
		weight = (int16) ((header & NUMERIC_SHORT_WEIGHT) - (header & NUMERIC_SHORT_WEIGHT_SIGN));
	}
	else
	{
		negative = (header & NUMERIC_FORM_MASK) == NUMERIC_FORM_NEGATIVE;
		memcpy(&weight, digits, sizeof(weight));
		digits += sizeof(weight);
	}
	return value_hash_bytes(digits, end - digits, (uint32) (uint16) weight << 1 | negative);
}

uint64
value_sketch_hash(ValueType *type, Datum value)
{
	switch (type->class)
	{
		case VALUE_INTEGER:
			return sketch_mix(value_as_integer(type->length, value));
		case VALUE_FLOAT:
			return hash_float(type->length == sizeof(float4) ? DatumGetFloat4(value)
			                                                 : DatumGetFloat8(value));
		case VALUE_NUMERIC:
			return hash_decimal(value);
		case VALUE_BYTES:
		case VALUE_PADDED_BYTES:
			return hash_image(type, value);
		case VALUE_OTHER:
			break;
	}
	if (OidIsValid(type->extended_hash.fn_oid))
		return sketch_mix(DatumGetUInt64(
		    FunctionCall2Coll(&type->extended_hash, type->collation, value, UInt64GetDatum(0))));
	return type->hashable ? sketch_mix(family_hash(type, value)) : hash_image(type, value);
}

int
value_compare(ValueType *type, Datum a, Datum b)
{
	if (type->order.comparator == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(type->order.ssup_cxt);

		PrepareSortSupportFromOrderingOp(type->less_than, &type->order);
		MemoryContextSwitchTo(caller);
	}
	return type->order.comparator(a, b, &type->order);
}

static int
compare_points(const void *a, const void *b, void *type)
{
	return value_compare(type, ((const WeightedPoint *) a)->value,
	                     ((const WeightedPoint *) b)->value);
}

void
value_sort_points(ValueType *type, WeightedPoint *points, int npoints)
{
	qsort_interruptible(points, npoints, sizeof(WeightedPoint), compare_points, type);
}

Datum
value_copy(const ValueType *type, Datum value)
{
	if (type->length == -1)
		return PointerGetDatum(PG_DETOAST_DATUM_COPY(value));
	return datumCopy(value, type->by_value, type->length);
}
