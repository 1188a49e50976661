/*
 * The SQL functions that show stored statistics.
 *
 * Like pg_stats they lock no table, and show nothing of a column that the role may not read.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rls.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "stats/access.h"
#include "stats/cache.h"
#include "stats/freshness.h"
#include "stats/hll_type.h"
#include "stats/merge.h"

PG_FUNCTION_INFO_V1(cbo_table_stats_of);
PG_FUNCTION_INFO_V1(cbo_column_stats_of);
PG_FUNCTION_INFO_V1(cbo_describe);
PG_FUNCTION_INFO_V1(cbo_sketch);

#define MAX_OUTPUT_COLUMNS 20

/* A relation, and the statistics of those tables that hold its own rows. */
typedef struct Subject
{
	Oid relid;
	bool partitioned;
	int natts;
	List *leaves; /* of OIDs */
	List *tables; /* of TableStats; fewer than leaves if some have none */
} Subject;

/* The freshness of a table or column, summed over the leaves. */
typedef struct Standing
{
	Freshness worst;
	int counts[FRESHNESS_MISSING + 1]; /* by state */
	int nleaves;
} Standing;

/* Filled from left to right. What is not added is null. */
typedef struct OutputRow
{
	int count;
	Datum values[MAX_OUTPUT_COLUMNS];
	bool nulls[MAX_OUTPUT_COLUMNS];
} OutputRow;

static void
add_or_null(OutputRow *row, Datum value, bool present)
{
	Assert(row->count < MAX_OUTPUT_COLUMNS);
	row->values[row->count] = value;
	row->nulls[row->count++] = !present;
}

static void
add(OutputRow *row, Datum value)
{
	add_or_null(row, value, true);
}

static void
add_count(OutputRow *row, double count)
{
	add(row, Int64GetDatum((int64) count));
}

static void
emit(FunctionCallInfo fcinfo, OutputRow *row)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;

	while (row->count < MAX_OUTPUT_COLUMNS)
		add_or_null(row, (Datum) 0, false);
	tuplestore_putvalues(result->setResult, result->setDesc, row->values, row->nulls);
}

static Subject
find_subject(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	Subject subject = {.relid = relid};
	ListCell *cell;

	if (!HeapTupleIsValid(tuple))
		return subject;
	subject.natts = ((Form_pg_class) GETSTRUCT(tuple))->relnatts;
	subject.partitioned = ((Form_pg_class) GETSTRUCT(tuple))->relkind == RELKIND_PARTITIONED_TABLE;
	ReleaseSysCache(tuple);

	List *members =
	    subject.partitioned ? find_all_inheritors(relid, NoLock, NULL) : list_make1_oid(relid);

	foreach (cell, members)
	{
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_PARTITIONED_TABLE)
			continue;

		const TableStats *table = stats_table(lfirst_oid(cell));

		subject.leaves = lappend_oid(subject.leaves, lfirst_oid(cell));
		if (table != NULL)
			subject.tables = lappend(subject.tables, (void *) table);
	}
	return subject;
}

/* Calls show() on the relation in the first argument, with the cache held. */
static Datum
with_subject(FunctionCallInfo fcinfo, Datum (*show)(FunctionCallInfo, const Subject *))
{
	volatile Datum result = (Datum) 0;

	stats_hold();
	PG_TRY();
	{
		Subject subject = find_subject(PG_GETARG_OID(0));

		result = show(fcinfo, &subject);
	}
	PG_FINALLY();
	{
		stats_release();
	}
	PG_END_TRY();
	return result;
}

static bool
may_see_table(Oid relid)
{
	return stats_may_maintain(relid) ||
	       ((pg_class_aclcheck(relid, GetUserId(), ACL_SELECT) == ACLCHECK_OK ||
	         pg_attribute_aclcheck_all(relid, GetUserId(), ACL_SELECT, ACLMASK_ANY) ==
	             ACLCHECK_OK) &&
	        check_enable_rls(relid, InvalidOid, true) != RLS_ENABLED);
}

static void
count_leaf(Standing *standing, Freshness leaf)
{
	if (standing->nleaves++ == 0 || leaf.staleness > standing->worst.staleness)
		standing->worst = leaf;
	standing->counts[leaf.state]++;
}

/* Of the table at [WHOLE_TABLE], and of each column by its number. */
static Standing *
find_standings(const Subject *subject)
{
	Standing *standings = palloc0((subject->natts + 1) * sizeof(Standing));
	char **names = palloc((subject->natts + 1) * sizeof(char *));
	ListCell *cell;

	for (AttrNumber attnum = 1; attnum <= subject->natts; attnum++)
		names[attnum] = get_attname(subject->relid, attnum, true);

	MemoryContext scratch =
	    AllocSetContextCreate(CurrentMemoryContext, "pg_cbo freshness", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);

	foreach (cell, subject->leaves)
	{
		TableFreshness leaf = freshness_of_table(lfirst_oid(cell));

		count_leaf(&standings[WHOLE_TABLE], leaf.table);
		for (AttrNumber attnum = 1; attnum <= subject->natts; attnum++)
		{
			int own = names[attnum] != NULL ? get_attnum(lfirst_oid(cell), names[attnum]) : 0;

			if (own > 0 && own <= leaf.natts)
				count_leaf(&standings[attnum], leaf.columns[own - 1]);
		}
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	return standings;
}

static void
add_text(OutputRow *row, const char *text)
{
	add_or_null(row, text != NULL ? CStringGetTextDatum(text) : 0, text != NULL);
}

/* A partitioned table is stale unless its partitions are all current, or all missing. */
static void
add_standing(OutputRow *row, const Subject *subject, const Standing *standing)
{
	int nstale = standing->counts[FRESHNESS_STALE];
	int nmissing = standing->counts[FRESHNESS_MISSING];
	FreshnessState state = nmissing == standing->nleaves ? FRESHNESS_MISSING
	                       : nstale + nmissing > 0       ? FRESHNESS_STALE
	                                                     : FRESHNESS_CURRENT;
	const char *reason = freshness_reason_text(standing->worst.reason);

	if (standing->nleaves == 0)
		reason = "no partitions";
	else if (subject->partitioned && state == FRESHNESS_STALE)
		reason = psprintf("partitions: %d current, %d stale, %d missing",
		                  standing->counts[FRESHNESS_CURRENT], nstale, nmissing);
	add_text(row, freshness_state_name(state));
	add_text(row, reason);
	add_or_null(row, Float8GetDatum(standing->worst.staleness), state != FRESHNESS_MISSING);
}

static double
scanned_fraction(const Subject *subject)
{
	double rows = 0;
	double unread_rows = 0;
	ListCell *cell;

	foreach (cell, subject->tables)
	{
		const TableStats *table = lfirst(cell);

		rows += table->rows;
		unread_rows += table->rows * (1 - table->scanned_fraction);
	}
	return 1 - unread_rows / Max(rows, 1);
}

static void
add_table_figures(OutputRow *row, const Subject *subject)
{
	TableStats total = {.gathered_at = DT_NOEND};
	double pages = 0;
	double sample_rows = 0;
	ListCell *cell;

	foreach (cell, subject->tables)
	{
		const TableStats *table = lfirst(cell);

		total.rows += table->rows;
		total.raw_bytes += table->raw_bytes;
		total.total_bytes += table->total_bytes;
		total.gathered_at = Min(total.gathered_at, table->gathered_at);
		pages += table->pages;
		sample_rows += table->sample_rows;
	}
	add_count(row, total.rows);
	add_count(row, pages);
	add_count(row, total.raw_bytes);
	add_count(row, total.total_bytes);
	add_count(row, sample_rows);
	add(row, Float8GetDatum(scanned_fraction(subject)));
	add(row, TimestampTzGetDatum(total.gathered_at));
}

static Datum
show_table(FunctionCallInfo fcinfo, const Subject *subject)
{
	OutputRow row = {0};

	if ((subject->leaves == NIL && !subject->partitioned) || !may_see_table(subject->relid))
		return (Datum) 0;
	add_standing(&row, subject, &find_standings(subject)[WHOLE_TABLE]);
	add_or_null(&row, Int32GetDatum(list_length(subject->leaves)), subject->partitioned);
	add_or_null(&row, Int32GetDatum(list_length(subject->tables)), subject->partitioned);
	if (subject->tables != NIL)
		add_table_figures(&row, subject);
	emit(fcinfo, &row);
	return (Datum) 0;
}

Datum
cbo_table_stats_of(PG_FUNCTION_ARGS)
{
	InitMaterializedSRF(fcinfo, 0);
	return with_subject(fcinfo, show_table);
}

static PartitionColumn *
find_parts(const Subject *subject, const char *name)
{
	PartitionColumn *parts = palloc(list_length(subject->tables) * sizeof(PartitionColumn));
	ListCell *cell;

	foreach (cell, subject->tables)
	{
		const TableStats *table = lfirst(cell);

		parts[foreach_current_index(cell)] =
		    (PartitionColumn){table, get_attnum(table->relid, name)};
	}
	return parts;
}

static Datum
as_text(Oid output_function, Datum value)
{
	return CStringGetTextDatum(OidOutputFunctionCall(output_function, value));
}

static void
add_values(OutputRow *row, Oid output_function, const Datum *values, int count)
{
	Datum *texts = palloc(count * sizeof(Datum));

	for (int i = 0; i < count; i++)
		texts[i] = as_text(output_function, values[i]);
	add_or_null(row,
	            PointerGetDatum(construct_array(texts, count, TEXTOID, -1, false, TYPALIGN_INT)),
	            count > 0);
}

static void
add_counts(OutputRow *row, const double *counts, int count)
{
	Datum *integers = palloc(count * sizeof(Datum));

	for (int i = 0; i < count; i++)
		integers[i] = Int64GetDatum((int64) counts[i]);
	add_or_null(row,
	            PointerGetDatum(construct_array(integers, count, INT8OID, sizeof(int64),
	                                            FLOAT8PASSBYVAL, TYPALIGN_DOUBLE)),
	            count > 0);
}

static Oid
output_function_of(Oid type)
{
	Oid function;
	bool is_varlena;

	getTypeOutputInfo(type, &function, &is_varlena);
	return function;
}

static void
add_summary(OutputRow *row, const Subject *subject, Oid type, const ColumnStats *stats)
{
	Oid output = output_function_of(type);

	add_count(row, stats->rows);
	add_count(row, stats->nulls);
	add_count(row, stats->ndv);
	add_or_null(row, stats->has_range ? as_text(output, stats->min) : 0, stats->has_range);
	add_or_null(row, stats->has_range ? as_text(output, stats->max) : 0, stats->has_range);
	add(row, Float8GetDatum(stats->avg_width));
	add_count(row, stats->max_width);
	add(row, Float8GetDatum(scanned_fraction(subject)));
	add(row, TimestampTzGetDatum(stats->gathered_at));
}

static void
add_distribution(OutputRow *row, Oid type, const ColumnDistribution *distribution)
{
	Oid output = output_function_of(type);

	if (distribution == NULL)
		return;
	add_values(row, output, distribution->hot_values, distribution->nhot);
	add_counts(row, distribution->hot_counts, distribution->nhot);
	add_values(row, output, distribution->quantiles, distribution->nquantiles);
}

/* Read past the cache, which could refuse it, and which planning has better uses for. */
static const ColumnDistribution *
read_distribution(const PartitionColumn *part)
{
	Piece *piece = stats_read_piece(part->table, part->attnum, PIECE_DISTRIBUTION);

	if (piece == NULL)
		return NULL;
	return stats_decode_distribution(piece, stats_column_layout(part->table, part->attnum));
}

/* The result has columns for the distribution only when it is wanted. */
static void
show_column(FunctionCallInfo fcinfo, const Subject *subject, Form_pg_attribute attribute,
            const Standing *standing)
{
	PartitionColumn *parts = find_parts(subject, NameStr(attribute->attname));
	int nparts = list_length(subject->tables);
	const ColumnStats *stats = stats_merge_columns(parts, nparts);
	OutputRow row = {0};

	add(&row, CStringGetTextDatum(NameStr(attribute->attname)));
	add(&row,
	    CStringGetTextDatum(format_type_with_typemod(attribute->atttypid, attribute->atttypmod)));
	add_standing(&row, subject, standing);
	if (stats != NULL)
		add_summary(&row, subject, attribute->atttypid, stats);
	if (stats != NULL && row.count < ((ReturnSetInfo *) fcinfo->resultinfo)->setDesc->natts)
		add_distribution(&row, attribute->atttypid,
		                 nparts == 1 ? read_distribution(parts)
		                             : stats_merge_distributions(parts, nparts));
	emit(fcinfo, &row);
}

static Datum
show_columns(FunctionCallInfo fcinfo, const Subject *subject)
{
	const Standing *standings = find_standings(subject);
	MemoryContext scratch =
	    AllocSetContextCreate(CurrentMemoryContext, "pg_cbo describe", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);

	for (AttrNumber attnum = 1; attnum <= subject->natts; attnum++)
	{
		HeapTuple tuple = SearchSysCacheCopyAttNum(subject->relid, attnum);

		if (HeapTupleIsValid(tuple) && stats_may_read_column(subject->relid, attnum))
			show_column(fcinfo, subject, (Form_pg_attribute) GETSTRUCT(tuple), &standings[attnum]);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	return (Datum) 0;
}

Datum
cbo_column_stats_of(PG_FUNCTION_ARGS)
{
	InitMaterializedSRF(fcinfo, 0);
	return with_subject(fcinfo, show_columns);
}

static void
deny_reading(Oid relid)
{
	ereport(ERROR,
	        (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
	         errmsg("permission denied to read the statistics of \"%s\"", get_rel_name(relid)),
	         errdetail("That takes SELECT on the column, and no row security on the table.")));
}

Datum
cbo_describe(PG_FUNCTION_ARGS)
{
	stats_require_table(PG_GETARG_OID(0));
	if (!may_see_table(PG_GETARG_OID(0)))
		deny_reading(PG_GETARG_OID(0));
	return cbo_column_stats_of(fcinfo);
}

static Datum
show_sketch(FunctionCallInfo fcinfo, const Subject *subject)
{
	char *name = text_to_cstring(PG_GETARG_TEXT_PP(1));

	if (!stats_may_read_column(subject->relid, stats_require_column(subject->relid, name)))
		deny_reading(subject->relid);

	Hll *hll = stats_merge_hlls(find_parts(subject, name), list_length(subject->tables));

	if (hll == NULL)
		PG_RETURN_NULL();
	return stats_hll_datum(hll);
}

Datum
cbo_sketch(PG_FUNCTION_ARGS)
{
	stats_require_table(PG_GETARG_OID(0));
	return with_subject(fcinfo, show_sketch);
}
