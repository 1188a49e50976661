/*
 * How a join key is sent to a shard, and compared there.
 *
 * A join that stays here compares what postgres_fdw makes of a column: its text, read as the type
 * that the foreign table declares. The shard may have another type, collation or encoding, so it is
 * told to do the same before it compares, and strings are compared as bytes in this server's
 * encoding. Integers, dates and UUIDs take a plain cast, which reads the same value and which
 * vanishes where the types agree, so that an index can be used.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "shards/key_types.h"
#include "stats/value_type.h"

static bool
is_integer(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID;
}

static bool
is_string(Oid type)
{
	return type == TEXTOID || type == VARCHAROID || type == BPCHAROID;
}

static bool
takes_plain_cast(Oid type)
{
	return is_integer(type) || type == DATEOID || type == UUIDOID;
}

/* Their text means the same on any server, in the settings that postgres_fdw makes. */
static bool
has_portable_text(Oid type)
{
	return type == NUMERICOID || type == TIMESTAMPOID || type == TIMESTAMPTZOID || type == BYTEAOID;
}

bool
key_is_sendable(Oid equality, Oid collation, Oid probe_type, Oid build_type)
{
	if (OidIsValid(collation) && !get_collation_isdeterministic(collation))
		return false;
	if (is_integer(probe_type) && is_integer(build_type))
		return op_in_opfamily(equality,
		                      lookup_type_cache(INT8OID, TYPECACHE_HASH_OPFAMILY)->hash_opf);
	return probe_type == build_type &&
	       (is_string(probe_type) || takes_plain_cast(probe_type) ||
	        has_portable_text(probe_type)) &&
	       equality == lookup_type_cache(probe_type, TYPECACHE_EQ_OPR)->eq_opr;
}

Oid
key_sent_type(Oid probe_type)
{
	return is_string(probe_type) ? BYTEAOID : probe_type;
}

static int
integer_length(Oid type)
{
	return type == INT8OID ? sizeof(int64) : type == INT4OID ? sizeof(int32) : sizeof(int16);
}

bool
key_convert(Oid probe_type, Oid build_type, Datum key, Datum *sent)
{
	*sent = key;
	if (is_integer(probe_type))
	{
		int64 number = value_as_integer(integer_length(build_type), key);

		*sent = probe_type == INT8OID ? Int64GetDatum(number) : Int32GetDatum((int32) number);
		return value_as_integer(integer_length(probe_type), *sent) == number;
	}
	if (probe_type == BPCHAROID)
		*sent = DirectFunctionCall1(rtrim1, key);
	return true;
}

char *
key_type_name(Oid type, int32 typmod)
{
	return format_type_extended(type, typmod,
	                            FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY);
}

char *
key_remote_expression(const char *name, const Expr *column, Oid probe_type)
{
	int32 typmod = exprTypmod((const Node *) column);
	Oid type = getBaseTypeAndTypmod(exprType((const Node *) column), &typmod);
	char *declared = key_type_name(type, typmod);

	if (type != probe_type && !(is_string(type) && is_string(probe_type)))
		return NULL;
	if (takes_plain_cast(type))
		return psprintf("%s::%s", name, declared);

	/* Unlike a cast to text, concat() gives the type's own output; but it makes NULL empty. */
	char *value =
	    psprintf("(CASE WHEN pg_catalog.num_nulls(%s) = 0 THEN pg_catalog.concat(%s) END)::%s",
	             name, name, declared);

	if (!is_string(type))
		return value;
	if (type == BPCHAROID && probe_type != BPCHAROID)
		return NULL;
	return psprintf("pg_catalog.convert_to(%s%s::pg_catalog.text, %s)", value,
	                probe_type == BPCHAROID ? "::pg_catalog.bpchar" : "",
	                quote_literal_cstr(GetDatabaseEncodingName()));
}
