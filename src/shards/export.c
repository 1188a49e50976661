/*
 * The shard's side of a gather: cbo.export_stats().
 *
 * It reads through a query, as its caller, and stores nothing. So it shows exactly what a foreign
 * scan would, under privileges and row security, and works on views and on a standby.
 */
#include "postgres.h"

#include <math.h>

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "funcapi.h"
#include "mb/pg_wchar.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "shards/export.h"
#include "stats/access.h"
#include "stats/digest.h"

PG_FUNCTION_INFO_V1(cbo_export_stats);

/* Raise this with any change to value_sketch_hash(). */
#define HASH_VERSION 1

typedef struct Export
{
	DestReceiver receiver; /* first, so that it leads back here */
	MemoryContext context;
	DigestShape shape;
	List *positions; /* of each column of the query */
	TupleDesc columns;
	Digest *digest;
} Export;

const char *
export_hash_method(Oid type_id, const ValueType *type)
{
	Oid base = getBaseType(type_id);
	bool is_text = OidIsValid(type->collation);

	/* An enum is hashed by its OID, and text under a loose collation by the library at hand. */
	if (base >= FirstGenbkiObjectId || (is_text && type->class == VALUE_OTHER))
		return "";
	if (base == INT2OID || base == INT4OID)
		base = INT8OID;
	return psprintf("%d %u %s", HASH_VERSION, base == VARCHAROID ? TEXTOID : base,
	                is_text ? GetDatabaseEncodingName() : "-");
}

static void
start_rows(DestReceiver *self, int operation, TupleDesc columns)
{
	Export *export = (Export *) self;
	MemoryContext caller = MemoryContextSwitchTo(export->context);

	export->columns = CreateTupleDescCopy(columns);
	export->digest = digest_create(columns, &export->shape);
	MemoryContextSwitchTo(caller);
}

static bool
receive_row(TupleTableSlot *slot, DestReceiver *self)
{
	digest_add_row(((Export *) self)->digest, slot);
	return true;
}

static void
do_nothing(DestReceiver *self)
{
}

/* Leaves out the columns that the owner has excluded from statistics. */
static char *
make_query(Export *export, Oid relid, ArrayType *names)
{
	ArrayIterator iterator = array_create_iterator(names, 0, NULL);
	StringInfoData sql;
	Datum name;
	bool isnull;

	initStringInfo(&sql);
	appendStringInfoString(&sql, "SELECT ");
	for (int position = 1; array_iterate(iterator, &name, &isnull); position++)
	{
		if (isnull)
			ereport(ERROR, (errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
			                errmsg("column names must not be null")));

		char *column = TextDatumGetCString(name);

		if (stats_column_excluded(relid, stats_require_column(relid, column)))
			continue;
		appendStringInfo(&sql, "%s%s", export->positions != NIL ? ", " : "",
		                 quote_identifier(column));
		export->positions = lappend_int(export->positions, position);
		export->shape.sketched =
		    bms_add_member(export->shape.sketched, list_length(export->positions));
	}
	appendStringInfo(&sql, " FROM %s",
	                 quote_qualified_identifier(get_namespace_name(get_rel_namespace(relid)),
	                                            get_rel_name(relid)));
	return sql.data;
}

static void
read_rows(Export *export, const char *sql)
{
	SPI_connect();

	int outcome = SPI_execute_extended(
	    sql, &(SPIExecuteOptions){.read_only = true, .dest = &export->receiver});

	if (outcome < 0 || export->digest == NULL)
		elog(ERROR, "could not run: %s", sql);
	SPI_finish();
	digest_flush(export->digest);
}

static Datum
text_array(FmgrInfo *output, const Datum *values, int count)
{
	Datum *texts = palloc(count * sizeof(Datum));

	for (int i = 0; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		texts[i] = CStringGetTextDatum(OutputFunctionCall(output, values[i]));
	}
	return PointerGetDatum(construct_array(texts, count, TEXTOID, -1, false, TYPALIGN_INT));
}

static Datum
number_array(const double *numbers, const uint16 *codes, int count)
{
	Datum *elements = palloc(count * sizeof(Datum));

	for (int i = 0; i < count; i++)
		elements[i] = Float8GetDatum(numbers != NULL ? numbers[i] : codes[i]);
	return PointerGetDatum(construct_array(elements, count, FLOAT8OID, sizeof(float8),
	                                       FLOAT8PASSBYVAL, TYPALIGN_DOUBLE));
}

static Datum
sketch_bytes(const Hll *hll)
{
	Size size = sketch_hll_encoded_size(hll);
	bytea *bytes = palloc(VARHDRSZ + size);

	SET_VARSIZE(bytes, VARHDRSZ + size);
	sketch_hll_encode(hll, (uint8 *) VARDATA(bytes));
	return PointerGetDatum(bytes);
}

static void
describe_column(Export *export, int index, Datum *row)
{
	Form_pg_attribute attribute = TupleDescAttr(export->columns, index);
	ColumnSketch *sketch = export->digest->columns[index].sketch;
	SampleColumn *sample = sample_builder_next_column(export->digest->sample);
	ColumnDistribution spread;
	ColumnStats stats;
	ValueType type;
	FmgrInfo output;
	Oid function;
	bool is_varlena;

	getTypeOutputInfo(attribute->atttypid, &function, &is_varlena);
	fmgr_info(function, &output);
	value_type_init(&type, attribute->atttypid, attribute->attcollation);
	row[EXPORT_SKETCH] = sketch_bytes(column_sketch_hll(sketch));
	column_sketch_finish(sketch, (double) export->digest->rows, sample, &stats, &spread);
	row[EXPORT_POSITION] = Float8GetDatum(list_nth_int(export->positions, index));
	row[EXPORT_NULLS] = Float8GetDatum(stats.nulls);
	row[EXPORT_NDV] = Float8GetDatum(stats.ndv);
	row[EXPORT_AVG_WIDTH] = Float8GetDatum(stats.avg_width);
	row[EXPORT_MAX_WIDTH] = Float8GetDatum(stats.max_width);
	row[EXPORT_MAX_FREQUENCY] = Float8GetDatum(stats.max_frequency);
	row[EXPORT_SELF_JOIN_ROWS] = Float8GetDatum(stats.self_join_rows);
	row[EXPORT_HAS_RANGE] = BoolGetDatum(stats.has_range);
	row[EXPORT_HOT_KEYS] = text_array(&output, spread.hot_values, spread.nhot);
	row[EXPORT_HOT_COUNTS] = number_array(spread.hot_counts, NULL, spread.nhot);
	row[EXPORT_QUANTILES] = text_array(&output, spread.quantiles, spread.nquantiles);
	row[EXPORT_HASH_METHOD] = CStringGetTextDatum(export_hash_method(attribute->atttypid, &type));
	row[EXPORT_SAMPLE_VALUES] =
	    text_array(&output, sample->values + SAMPLE_FIRST_CODE, sample->ncodes - SAMPLE_FIRST_CODE);
	row[EXPORT_SAMPLE_CODES] = number_array(NULL, sample->codes, sample->nrows);
}

static void
return_rows(Export *export, const ReturnSetInfo *result)
{
	Datum row[EXPORT_FIELDS] = {Float8GetDatum(0), Float8GetDatum((double) export->digest->rows),
	                            Float8GetDatum(sample_builder_rows(export->digest->sample))};
	bool nulls[EXPORT_FIELDS];

	for (int field = 0; field < EXPORT_FIELDS; field++)
		nulls[field] = field >= EXPORT_NULLS;
	tuplestore_putvalues(result->setResult, result->setDesc, row, nulls);
	memset(nulls, false, sizeof(nulls));
	for (int i = 0; i < export->columns->natts; i++)
	{
		MemoryContext caller = MemoryContextSwitchTo(export->digest->scratch);

		describe_column(export, i, row);
		tuplestore_putvalues(result->setResult, result->setDesc, row, nulls);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(export->digest->scratch);
	}
}

Datum
cbo_export_stats(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);
	Export export = {.receiver = {receive_row, start_rows, do_nothing, do_nothing, DestTuplestore},
	                 .context = CurrentMemoryContext,
	                 .shape = {.sample_rows = PG_GETARG_INT32(2),
	                           .max_rows = INFINITY,
	                           .memory = (Size) maintenance_work_mem * 1024,
	                           .nshares = 1}};

	if (export.shape.sample_rows < 0 || export.shape.sample_rows > SAMPLE_MAX_ROWS)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		                errmsg("most_sample_rows must be between 0 and %d", SAMPLE_MAX_ROWS)));
	if (get_rel_name(relid) == NULL)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_TABLE),
		                errmsg("relation with OID %u does not exist", relid)));
	InitMaterializedSRF(fcinfo, 0);
	read_rows(&export, make_query(&export, relid, PG_GETARG_ARRAYTYPE_P(1)));
	return_rows(&export, (ReturnSetInfo *) fcinfo->resultinfo);
	digest_free(export.digest);
	return (Datum) 0;
}
