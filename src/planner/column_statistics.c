/*
 * Gives PostgreSQL's own estimates pg_cbo's statistics, where those are better: a distinct count
 * from a full pass, or anything at all for a table that ANALYZE has not seen. They size GROUP BY,
 * DISTINCT and Memoize, and whatever is too cheap to be worth a sample.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "access/table.h"
#include "access/transam.h"
#include "catalog/pg_am.h"
#include "catalog/pg_statistic.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "optimizer/pathnode.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "estimate/key_stats.h"
#include "estimate/table.h"
#include "estimate/table_rows.h"
#include "planner/column_statistics.h"
#include "settings.h"
#include "statement/planning.h"

/* Among more relations a partition's own figures decide too little to repay the lookups. */
#define MOST_RELATIONS_FOR_PARTITIONS 256

/* PostgreSQL's distinct count stands unless it is off by more than this factor. */
#define NDV_TOLERANCE 1.25

/* As many as ANALYZE keeps by default: the server compares such lists pairwise. */
#define MOST_COMMON_VALUES 100

typedef struct SuppliedColumn
{
	const RangeTblEntry *rte;
	AttrNumber attnum;
	HeapTuple tuple; /* NULL to let PostgreSQL's own stand */
} SuppliedColumn;

typedef struct StatisticRow
{
	Datum values[Natts_pg_statistic];
	bool nulls[Natts_pg_statistic];
} StatisticRow;

static void
clear_row(StatisticRow *row)
{
	for (int field = 0; field < Natts_pg_statistic; field++)
	{
		row->values[field] = 0;
		row->nulls[field] = field >= Anum_pg_statistic_stanumbers1 - 1;
	}
}

static void
set_field(StatisticRow *row, int attnum, Datum value)
{
	row->values[attnum - 1] = value;
	row->nulls[attnum - 1] = false;
}

static void
set_slot(StatisticRow *row, int slot, int kind, Oid opno, Oid collation, const TypeCacheEntry *type,
         const Datum *values, int count)
{
	set_field(row, Anum_pg_statistic_stakind1 + slot, Int16GetDatum(kind));
	set_field(row, Anum_pg_statistic_staop1 + slot, ObjectIdGetDatum(opno));
	set_field(row, Anum_pg_statistic_stacoll1 + slot, ObjectIdGetDatum(collation));
	set_field(row, Anum_pg_statistic_stavalues1 + slot,
	          PointerGetDatum(construct_array((Datum *) values, count, type->type_id, type->typlen,
	                                          type->typbyval, type->typalign)));
}

static void
describe_distribution(StatisticRow *row, Oid relid, AttrNumber attnum, const ColumnStats *stats,
                      const ColumnDistribution *distribution)
{
	Oid type_id;
	int32 typmod;
	Oid collation;

	get_atttypetypmodcoll(relid, attnum, &type_id, &typmod, &collation);

	const TypeCacheEntry *type = lookup_type_cache(type_id, TYPECACHE_EQ_OPR | TYPECACHE_LT_OPR);
	int ncommon = OidIsValid(type->eq_opr) ? Min(distribution->nhot, MOST_COMMON_VALUES) : 0;
	Datum shares[MOST_COMMON_VALUES];

	for (int i = 0; i < ncommon; i++)
		shares[i] = Float4GetDatum((float4) (distribution->hot_counts[i] / stats->rows));
	if (ncommon > 0)
	{
		set_slot(row, 0, STATISTIC_KIND_MCV, type->eq_opr, collation, type,
		         distribution->hot_values, ncommon);
		set_field(row, Anum_pg_statistic_stanumbers1,
		          PointerGetDatum(construct_array(shares, ncommon, FLOAT4OID, sizeof(float4), true,
		                                          TYPALIGN_INT)));
	}
	if (distribution->nquantiles > 1 && OidIsValid(type->lt_opr))
		set_slot(row, 1, STATISTIC_KIND_HISTOGRAM, type->lt_opr, collation, type,
		         distribution->quantiles, distribution->nquantiles);
}

static void
describe_column(StatisticRow *row, PlannerInfo *root, RelOptInfo *rel, AttrNumber attnum,
                const ColumnStats *stats)
{
	const ColumnDistribution *distribution = table_column_distribution(root, rel, attnum);

	clear_row(row);
	set_field(row, Anum_pg_statistic_stanullfrac,
	          Float4GetDatum((float4) (stats->nulls / stats->rows)));
	set_field(row, Anum_pg_statistic_stawidth, Int32GetDatum((int32) stats->avg_width));
	if (distribution != NULL)
		describe_distribution(row, planner_rt_fetch(rel->relid, root)->relid, attnum, stats,
		                      distribution);
}

static HeapTuple
form_tuple(StatisticRow *row, HeapTuple base, double stadistinct)
{
	Relation catalog = table_open(StatisticRelationId, AccessShareLock);

	if (base != NULL)
		heap_deform_tuple(base, RelationGetDescr(catalog), row->values, row->nulls);
	set_field(row, Anum_pg_statistic_stadistinct, Float4GetDatum((float4) stadistinct));

	HeapTuple tuple = heap_form_tuple(RelationGetDescr(catalog), row->values, row->nulls);

	table_close(catalog, AccessShareLock);
	return tuple;
}

static HeapTuple
make_tuple(PlannerInfo *root, RelOptInfo *rel, AttrNumber attnum, const ColumnStats *stats,
           HeapTuple theirs)
{
	StatisticRow row;

	if (theirs == NULL)
		describe_column(&row, root, rel, attnum, stats);

	/* A negative count is a share of the rows, and grows with them. */
	return form_tuple(&row, theirs,
	                  stats->ndv > GROWING_NDV_SHARE * stats->rows
	                      ? -Min(stats->ndv / stats->rows, 1)
	                      : stats->ndv);
}

static bool
agrees(HeapTuple theirs, const ColumnStats *stats)
{
	double ndv = ((Form_pg_statistic) GETSTRUCT(theirs))->stadistinct;

	if (ndv < 0)
		ndv *= -stats->rows;
	return ndv <= stats->ndv * NDV_TOLERANCE && stats->ndv <= ndv * NDV_TOLERANCE;
}

static HeapTuple
better_statistics(PlannerInfo *root, RelOptInfo *rel, RangeTblEntry *rte, AttrNumber attnum)
{
	HeapTuple theirs = SearchSysCache3(STATRELATTINH, ObjectIdGetDatum(rte->relid),
	                                   Int16GetDatum(attnum), BoolGetDatum(rte->inh));

	/* Merging partitions takes time, which a parent that ANALYZE has seen does not repay. */
	const ColumnStats *stats =
	    rte->inh && theirs != NULL ? NULL : table_column_stats(root, rel, attnum);
	HeapTuple ours = NULL;
	double rows;

	if (stats != NULL && stats->ndv > 0 && stats->rows > 0 &&
	    (theirs == NULL || !agrees(theirs, stats)) &&
	    (rte->inh || theirs == NULL || table_current_stats(root, rel, &rows) != NULL) &&
	    table_column_is_readable(root, rel, attnum))
		ours = make_tuple(root, rel, attnum, stats, theirs);
	if (theirs != NULL)
		ReleaseSysCache(theirs);
	return ours;
}

/* Relations are mostly asked about in order, so the search starts where the last one ended. */
static RelOptInfo *
rel_of_entry(PlannerInfo *root, const RangeTblEntry *rte)
{
	static int last_found = 0;
	int size = root->simple_rel_array_size;

	for (int step = 0; step < size; step++)
	{
		int relid = (last_found + step) % size;

		if (root->simple_rte_array[relid] == rte)
		{
			last_found = relid;
			return root->simple_rel_array[relid];
		}
	}
	return NULL;
}

/*
 * A unique column's count is known. Without "var", an index asks for the correlation, which only
 * ANALYZE measures. But BRIN asks with those fields uninitialized, and an extension's index might.
 */
static bool
is_idle_question(const RelOptInfo *rel, const VariableStatData *column)
{
	const ListCell *cell;

	foreach (cell, rel->indexlist)
	{
		Oid method = ((const IndexOptInfo *) lfirst(cell))->relam;

		if (method == BRIN_AM_OID || method >= FirstNormalObjectId)
			return false;
	}
	return column->isunique || column->var == NULL;
}

static HeapTuple
find_tuple(PlannerInfo *root, RelOptInfo *rel, RangeTblEntry *rte, AttrNumber attnum)
{
	Planning *planning = current_planning();
	ListCell *cell;

	/* Partitions are many and each is asked about once or twice: a list of them would not pay. */
	if (rel->reloptkind != RELOPT_BASEREL)
		return root->simple_rel_array_size <= MOST_RELATIONS_FOR_PARTITIONS
		           ? better_statistics(root, rel, rte, attnum)
		           : NULL;
	foreach (cell, planning->column_statistics)
	{
		const SuppliedColumn *known = lfirst(cell);

		if (known->rte == rte && known->attnum == attnum)
			return known->tuple;
	}

	MemoryContext caller = MemoryContextSwitchTo(planning->context);
	SuppliedColumn *column = palloc(sizeof(SuppliedColumn));

	*column = (SuppliedColumn){rte, attnum, better_statistics(root, rel, rte, attnum)};
	planning->column_statistics = lcons(column, planning->column_statistics);
	MemoryContextSwitchTo(caller);
	return column->tuple;
}

static void
leave_to_context(HeapTuple tuple)
{
}

bool
supply_column_statistics(PlannerInfo *root, RangeTblEntry *rte, AttrNumber attnum,
                         VariableStatData *column)
{
	if (cbo_estimator != ESTIMATOR_SKETCH || rte->rtekind != RTE_RELATION || attnum <= 0)
		return false;

	RelOptInfo *rel = rel_of_entry(root, rte);

	if (rel == NULL || is_idle_question(rel, column))
		return false;

	HeapTuple tuple = find_tuple(root, rel, rte, attnum);

	if (tuple == NULL)
		return false;
	column->statsTuple = tuple;
	column->freefunc = leave_to_context;
	column->acl_ok = true;
	return true;
}

void
bound_distinct_count(PlannerInfo *root, RelOptInfo *rel, AttrNumber attnum, double least,
                     double most)
{
	RangeTblEntry *rte = planner_rt_fetch(rel->relid, root);
	Planning *planning = current_planning();
	VariableStatData known;
	Oid type;
	int32 typmod;
	Oid collation;
	bool is_guess;

	get_atttypetypmodcoll(rte->relid, attnum, &type, &typmod, &collation);
	examine_variable(root, (Node *) makeVar((int) rel->relid, attnum, type, typmod, collation, 0),
	                 0, &known);

	double theirs = get_variable_numdistinct(&known, &is_guess);
	double ndv = Min(Max(theirs, least), most);

	if (ndv * NDV_TOLERANCE < theirs || ndv > theirs * NDV_TOLERANCE)
	{
		MemoryContext caller = MemoryContextSwitchTo(planning->context);
		SuppliedColumn *column = palloc(sizeof(SuppliedColumn));
		StatisticRow row;

		clear_row(&row);
		*column = (SuppliedColumn){rte, attnum, form_tuple(&row, known.statsTuple, Max(ndv, 1))};
		planning->column_statistics = lcons(column, planning->column_statistics);
		MemoryContextSwitchTo(caller);
	}
	ReleaseVariableStats(known);
}
