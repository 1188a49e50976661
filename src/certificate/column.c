/* What a column's count and bounds depend on, besides its rows. */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "certificate/column.h"
#include "sketch/mix.h"

typedef struct CollationVersion
{
	Oid collation;
	uint64 hash;
	struct CollationVersion *next;
} CollationVersion;

/* A process keeps the libraries that it has loaded, so their versions hold for its lifetime. */
static CollationVersion *collation_versions;

Oid
bound_aggregate(Oid type, Bound bound)
{
	/* Comparing arrays and rows runs their parts' functions, which may be anyone's. */
	if (!OidIsValid(type) || type == ANYARRAYOID || type == RECORDOID)
		return InvalidOid;

	Oid aggregate = GetSysCacheOid3(
	    PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(bound == BOUND_MIN ? "min" : "max"),
	    PointerGetDatum(buildoidvector(&type, 1)), ObjectIdGetDatum(PG_CATALOG_NAMESPACE));

	return aggregate < FirstGenbkiObjectId ? aggregate : InvalidOid;
}

Oid
bound_input_type(Oid column_type)
{
	Oid type = lookup_type_cache(column_type, TYPECACHE_BTREE_OPFAMILY)->btree_opintype;

	return OidIsValid(bound_aggregate(type, BOUND_MIN)) ? type : InvalidOid;
}

static uint64
hash_library_version(Oid collation)
{
	bool is_default = collation == DEFAULT_COLLATION_OID;
	LOCAL_FCINFO(call, 1);
	FmgrInfo function;

	fmgr_info(is_default ? F_PG_DATABASE_COLLATION_ACTUAL_VERSION : F_PG_COLLATION_ACTUAL_VERSION,
	          &function);
	InitFunctionCallInfoData(*call, &function, 1, InvalidOid, NULL, NULL);
	call->args[0] = (NullableDatum){ObjectIdGetDatum(is_default ? MyDatabaseId : collation), false};

	Datum version = FunctionCallInvoke(call);

	if (call->isnull)
		return 0;

	char *name = TextDatumGetCString(version);

	return value_hash_bytes(name, strlen(name), 0);
}

static uint64
collation_version(Oid collation)
{
	if (!OidIsValid(collation))
		return 0;
	for (const CollationVersion *known = collation_versions; known != NULL; known = known->next)
	{
		if (known->collation == collation)
			return known->hash;
	}

	uint64 hash = hash_library_version(collation);
	CollationVersion *version = MemoryContextAlloc(TopMemoryContext, sizeof(CollationVersion));

	*version = (CollationVersion){collation, hash, collation_versions};
	collation_versions = version;
	return hash;
}

/*
 * Rows older than a column take its value from the catalog. After an ADD COLUMN that was rolled
 * back, the next one gets the same number, and may give the same rows another value.
 */
static uint64
hash_missing_value(TupleDesc columns, AttrNumber attnum)
{
	Form_pg_attribute attribute = TupleDescAttr(columns, attnum - 1);
	bool isnull;
	Datum value = getmissingattr(columns, attnum, &isnull);

	if (isnull)
		return 0;

	Size size = datumEstimateSpace(value, false, attribute->attbyval, attribute->attlen);
	char *bytes = palloc(size);
	char *end = bytes;

	datumSerialize(value, false, attribute->attbyval, attribute->attlen, &end);
	return value_hash_bytes(bytes, size, 0);
}

static bool
is_ordered_as_integer(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID || type == DATEOID ||
	       type == TIMEOID || type == TIMESTAMPOID || type == TIMESTAMPTZOID;
}

void
certified_column_init(CertifiedColumn *column, Relation table, AttrNumber attnum, Oid ordered_as,
                      Oid collation)
{
	Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(table), attnum - 1);

	/* A new type (int to oid), collation or version of its library can reorder the same bytes. */
	uint64 facts[] = {attnum,
	                  attribute->atttypid,
	                  ordered_as,
	                  collation,
	                  OidIsValid(ordered_as) ? collation_version(collation) : 0,
	                  hash_missing_value(RelationGetDescr(table), attnum)};

	*column = (CertifiedColumn){.attnum = attnum,
	                            .length = attribute->attlen,
	                            .by_value = attribute->attbyval,
	                            .ordered_as = ordered_as,
	                            .is_integer = is_ordered_as_integer(ordered_as),
	                            .collation = collation};
	for (size_t i = 0; i < lengthof(facts); i++)
		column->meaning = sketch_mix(column->meaning ^ facts[i]);
	column->meaning |= 1;
}

void
certified_column_want(CertifiedColumn *column, Bound bound)
{
	Oid aggregate = bound_aggregate(column->ordered_as, bound);
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(aggregate));

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "type %u has no built-in minimum and maximum", column->ordered_as);
	fmgr_info(((Form_pg_aggregate) GETSTRUCT(tuple))->aggtransfn, &column->choose[bound]);
	ReleaseSysCache(tuple);
	column->wanted[bound] = true;
}
