/*
 * The coordinator's side of a gather on a shard that has pg_cbo.
 *
 * Nothing that a shard sends is trusted: values go through their types' input functions, and are
 * hashed and ordered here; counts and sizes are checked against the bounds that planning assumes.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "foreign/fdwapi.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "shards/export.h"
#include "shards/import.h"
#include "shards/remote.h"
#include "stats/column_sketch.h"
#include "stats/merge.h"
#include "stats/pieces.h"

/* Far above any table, and low enough that sums and squares of counts stay in range. */
#define MOST_ROWS 1e14

/* A tuple's header and its line pointer. */
#define HEAP_ROW_OVERHEAD 28

/* Whoever may create a schema on a shard without pg_cbo must not get a function of theirs run. */
static const char *const find_export_function =
    "SELECT true FROM pg_catalog.pg_proc p, pg_catalog.pg_depend d, pg_catalog.pg_extension e "
    "WHERE e.extname = 'pg_cbo' AND p.proname = 'export_stats' AND d.deptype = 'e' "
    "AND d.classid = p.tableoid AND d.objid = p.oid AND d.refobjid = e.oid "
    "AND pg_catalog.has_schema_privilege(p.pronamespace, 'USAGE') "
    "AND pg_catalog.has_function_privilege(p.oid, 'EXECUTE')";

static const struct
{
	const char *name;
	Oid type;
} fields[EXPORT_FIELDS] = {{"place", FLOAT8OID},
                           {"rows", FLOAT8OID},
                           {"sample_rows", FLOAT8OID},
                           {"nulls", FLOAT8OID},
                           {"ndv", FLOAT8OID},
                           {"avg_width", FLOAT8OID},
                           {"max_width", FLOAT8OID},
                           {"max_frequency", FLOAT8OID},
                           {"self_join_rows", FLOAT8OID},
                           {"has_range", BOOLOID},
                           {"hot_keys", TEXTARRAYOID},
                           {"hot_counts", FLOAT8ARRAYOID},
                           {"quantiles", TEXTARRAYOID},
                           {"hash_method", TEXTOID},
                           {"sketch", BYTEAOID},
                           {"sample_values", TEXTARRAYOID},
                           {"sample_codes", FLOAT8ARRAYOID}};

/* A row from the shard, and the column that it is about. */
typedef struct Reply
{
	TupleTableSlot *row;
	const FormData_pg_attribute *attribute;
	ValueType type;
	FmgrInfo input;
	Oid input_parameter;
} Reply;

typedef struct Values
{
	int count;
	Datum *values;
} Values;

bool
shard_can_export(Relation table)
{
	if (!server_is_postgres(GetForeignServerIdByRelId(RelationGetRelid(table))))
		return false;

	RemoteQuery *query = remote_begin(table, find_export_function, (Oid[]){BOOLOID}, 1);
	bool can_export = remote_next(query) != NULL;

	remote_end(query);
	return can_export;
}

static void
require(bool holds, ExportField field)
{
	if (!holds)
		ereport(ERROR, (errcode(ERRCODE_FDW_INVALID_ATTRIBUTE_VALUE),
		                errmsg("a shard sent invalid statistics"),
		                errdetail("Field \"%s\" is missing or out of range.", fields[field].name),
		                errhint("Check that the shard runs a compatible version of pg_cbo.")));
}

static Datum
field_of(const Reply *reply, ExportField field)
{
	const TupleTableSlot *row = reply->row;
	bool is_there = row != NULL && !row->tts_isnull[field];

	require(is_there, field);
	return is_there ? row->tts_values[field] : (Datum) 0;
}

/* Also refuses NaN. */
static double
checked(Datum value, ExportField field, double least, double most)
{
	require(DatumGetFloat8(value) >= least && DatumGetFloat8(value) <= most, field);
	return DatumGetFloat8(value);
}

static double
number_of(const Reply *reply, ExportField field, double least, double most)
{
	return checked(field_of(reply, field), field, least, most);
}

static Values
elements_of(const Reply *reply, ExportField field, int most)
{
	ArrayType *array = DatumGetArrayTypeP(field_of(reply, field));
	Values elements;
	int16 length;
	bool by_value;
	char alignment;

	require(!array_contains_nulls(array) &&
	            ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array)) <= most,
	        field);
	get_typlenbyvalalign(ARR_ELEMTYPE(array), &length, &by_value, &alignment);
	deconstruct_array(array, ARR_ELEMTYPE(array), length, by_value, alignment, &elements.values,
	                  NULL, &elements.count);
	return elements;
}

static Values
values_of(Reply *reply, ExportField field, int most)
{
	Values list = elements_of(reply, field, most);

	for (int i = 0; i < list.count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		list.values[i] = value_copy(
		    &reply->type, InputFunctionCall(&reply->input, TextDatumGetCString(list.values[i]),
		                                    reply->input_parameter, reply->attribute->atttypmod));
	}
	return list;
}

/* A value may be wider in this server's type or encoding. */
static bool
is_keepable(const Reply *reply, Datum value)
{
	return value_width(reply->type.length, value) <= MAX_KEPT_WIDTH;
}

static void
import_counts(const Reply *reply, double rows, ColumnStats *stats)
{
	stats->rows = rows;
	stats->nulls = number_of(reply, EXPORT_NULLS, 0, rows);

	double values = rows - stats->nulls;

	stats->ndv = number_of(reply, EXPORT_NDV, fmin(values, 1), values);
	stats->max_width = number_of(reply, EXPORT_MAX_WIDTH, 0, MaxAllocSize);
	stats->avg_width = number_of(reply, EXPORT_AVG_WIDTH, 0, MaxAllocSize);
	stats->max_frequency = number_of(reply, EXPORT_MAX_FREQUENCY, 0, values);
	stats->self_join_rows =
	    fmin(number_of(reply, EXPORT_SELF_JOIN_ROWS, 0, MOST_ROWS * MOST_ROWS), values * values);
}

static void
import_hot_keys(Reply *reply, ColumnPieces *column)
{
	Values keys = values_of(reply, EXPORT_HOT_KEYS, MAX_HOT_KEYS);
	Values counts = elements_of(reply, EXPORT_HOT_COUNTS, MAX_HOT_KEYS);
	double *kept_counts = palloc(keys.count * sizeof(double));
	ColumnDistribution kept = {.hot_values = keys.values, .hot_counts = kept_counts};
	double unlisted = column->stats.rows - column->stats.nulls;

	require(counts.count == keys.count, EXPORT_HOT_COUNTS);
	for (int i = 0; i < keys.count && reply->type.hashable; i++)
	{
		kept_counts[kept.nhot] = checked(counts.values[i], EXPORT_HOT_COUNTS, 1, unlisted);
		unlisted -= kept_counts[kept.nhot];
		if (is_keepable(reply, keys.values[i]))
			keys.values[kept.nhot++] = keys.values[i];
	}

	/* Keys that differ there may be equal here. */
	HotKeys *hot = merge_create_hot_keys(&reply->type, 1);

	merge_add_hot_keys(hot, &reply->type, &kept);
	column_sketch_list_hot_keys(&reply->type, hot->keys, sketch_hotkeys_rank(hot, MAX_HOT_KEYS),
	                            &column->distribution);
}

/* The shard's collation may be another, so the order is made anew. */
static void
import_order(Reply *reply, ColumnPieces *column)
{
	Values quantiles = values_of(reply, EXPORT_QUANTILES, MAX_QUANTILES);
	WeightedPoint points[MAX_QUANTILES];
	int count = 0;

	for (int i = 0; i < quantiles.count && reply->type.ordered; i++)
		if (is_keepable(reply, quantiles.values[i]))
			points[count++] = (WeightedPoint){.value = quantiles.values[i]};
	if (count < 2)
		return;
	value_sort_points(&reply->type, points, count);
	for (int i = 0; i < count; i++)
		quantiles.values[i] = points[i].value;
	column->distribution.nquantiles = count;
	column->distribution.quantiles = quantiles.values;
	column->stats.has_range =
	    count == quantiles.count && DatumGetBool(field_of(reply, EXPORT_HAS_RANGE));
	column->stats.min = quantiles.values[0];
	column->stats.max = quantiles.values[count - 1];
}

/* Codes are given anew, in order of first appearance. */
static SampleColumn *
import_sample(Reply *reply, int nrows)
{
	Values sent = values_of(reply, EXPORT_SAMPLE_VALUES, nrows);
	Values sent_codes = elements_of(reply, EXPORT_SAMPLE_CODES, nrows);
	int nsent = sent.count + SAMPLE_FIRST_CODE;
	uint16 *renumbered = palloc0(nsent * sizeof(uint16));
	uint16 *codes = palloc(nrows * sizeof(uint16));
	Datum *values = palloc0(nsent * sizeof(Datum));
	uint32 *hashes = reply->type.hashable ? palloc0(nsent * sizeof(uint32)) : NULL;
	SampleColumn *sample = palloc(sizeof(SampleColumn));
	int ncodes = SAMPLE_FIRST_CODE;

	require(sent_codes.count == nrows, EXPORT_SAMPLE_CODES);
	renumbered[SAMPLE_CODE_TOO_WIDE] = SAMPLE_CODE_TOO_WIDE;
	for (int row = 0; row < nrows; row++)
	{
		int code = (int) checked(sent_codes.values[row], EXPORT_SAMPLE_CODES, 0, nsent - 1);

		if (code >= SAMPLE_FIRST_CODE && renumbered[code] == 0)
		{
			values[ncodes] = sent.values[code - SAMPLE_FIRST_CODE];
			renumbered[code] = is_keepable(reply, values[ncodes]) ? ncodes++ : SAMPLE_CODE_TOO_WIDE;
		}
		codes[row] = renumbered[code];
	}
	if (hashes != NULL)
		value_family_hashes(&reply->type, values + SAMPLE_FIRST_CODE, ncodes - SAMPLE_FIRST_CODE,
		                    hashes + SAMPLE_FIRST_CODE);
	*sample = (SampleColumn){nrows, ncodes, codes, values, hashes};
	return sample;
}

/* A sketch of hashes that mean something else here gives way to one of the values that came. */
static Hll *
import_sketch(Reply *reply, const ColumnPieces *column)
{
	bytea *sent = DatumGetByteaP(field_of(reply, EXPORT_SKETCH));
	const uint8 *bytes = (const uint8 *) VARDATA(sent);
	const char *method = export_hash_method(reply->attribute->atttypid, &reply->type);

	require(sketch_hll_validate(bytes, VARSIZE(sent) - VARHDRSZ) == NULL, EXPORT_SKETCH);

	int precision = sketch_hll_encoded_precision(bytes);
	Hll *hll = sketch_hll_init(palloc(sketch_hll_size(precision)), precision);

	if (method[0] != '\0' &&
	    strcmp(method, TextDatumGetCString(field_of(reply, EXPORT_HASH_METHOD))) == 0)
	{
		sketch_hll_merge_encoded(hll, bytes, VARSIZE(sent) - VARHDRSZ);
		return hll;
	}
	for (int code = SAMPLE_FIRST_CODE; code < column->sample->ncodes; code++)
		sketch_hll_add(hll, value_sketch_hash(&reply->type, column->sample->values[code]));
	for (int i = 0; i < column->distribution.nhot; i++)
		sketch_hll_add(hll, value_sketch_hash(&reply->type, column->distribution.hot_values[i]));
	return hll;
}

static void
import_column(Relation table, TableSummary *summary, AttrNumber attnum, Reply *reply)
{
	ColumnPieces column = {0};
	Oid input;

	reply->attribute = TupleDescAttr(RelationGetDescr(table), attnum - 1);
	value_type_init(&reply->type, reply->attribute->atttypid, reply->attribute->attcollation);
	getTypeInputInfo(reply->attribute->atttypid, &input, &reply->input_parameter);
	fmgr_info(input, &reply->input);
	import_counts(reply, summary->stats.rows, &column.stats);
	import_hot_keys(reply, &column);
	import_order(reply, &column);
	column.sample = import_sample(reply, summary->stats.sample_rows);
	column.hll = import_sketch(reply, &column);
	summary->stats.raw_bytes += column.stats.avg_width * (column.stats.rows - column.stats.nulls);
	pieces_write_column(table, summary, attnum, &column);
}

static RemoteQuery *
ask_shard(Relation table, const List *attnums, int sample_rows)
{
	Oid types[EXPORT_FIELDS];
	StringInfoData sql;
	const ListCell *cell;

	initStringInfo(&sql);
	for (int field = 0; field < EXPORT_FIELDS; field++)
	{
		appendStringInfo(&sql, "%s s.%s", field == 0 ? "SELECT" : ",", fields[field].name);
		types[field] = fields[field].type;
	}
	appendStringInfo(&sql, " FROM cbo.export_stats(%s::pg_catalog.regclass, ARRAY[",
	                 quote_literal_cstr(remote_table_name(table)));
	foreach (cell, attnums)
		appendStringInfo(
		    &sql, "%s%s", foreach_current_index(cell) > 0 ? ", " : "",
		    quote_literal_cstr(remote_column_name(table, (AttrNumber) lfirst_int(cell))));
	appendStringInfo(&sql, "]::pg_catalog.text[], %d) s", sample_rows);
	return remote_begin(table, sql.data, types, EXPORT_FIELDS);
}

void
shard_import(Relation table, const Bitmapset *attnums, int sample_rows)
{
	MemoryContext scratch =
	    AllocSetContextCreate(CurrentMemoryContext, "pg_cbo column", ALLOCSET_DEFAULT_SIZES);
	TableSummary summary = pieces_begin(table);
	List *asked = NIL;

	for (int attnum = -1; (attnum = bms_next_member(attnums, attnum)) >= 0;)
		asked = lappend_int(asked, attnum);

	RemoteQuery *query = ask_shard(table, asked, sample_rows);
	Reply reply = {.row = remote_next(query)};
	int position = (int) number_of(&reply, EXPORT_POSITION, 0, 0);

	summary.stats.rows = floor(number_of(&reply, EXPORT_ROWS, 0, MOST_ROWS));
	summary.stats.sample_rows =
	    (int) number_of(&reply, EXPORT_SAMPLE_ROWS, 0, fmin(sample_rows, summary.stats.rows));
	stats_store_delete(RelationGetRelid(table), PIECE_ANY, ANY_ATTRIBUTE);
	while ((reply.row = remote_next(query)) != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);

		position = (int) number_of(&reply, EXPORT_POSITION, position + 1, list_length(asked));
		import_column(table, &summary, (AttrNumber) list_nth_int(asked, position - 1), &reply);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(scratch);
	}
	remote_end(query);

	/* The size that a heap would have: what the shard reads may be a view, or columnar. */
	double bytes = summary.stats.raw_bytes + summary.stats.rows * HEAP_ROW_OVERHEAD;

	summary.stats.pages = (BlockNumber) fmin(ceil(bytes / BLCKSZ), MaxBlockNumber);
	summary.stats.total_bytes = bytes;
	pieces_finish(table, &summary);
}
