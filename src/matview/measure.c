/* Runs the queries that a certificate rests on. The current role is the view's owner. */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "rewrite/rewriteHandler.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "matview/measure.h"
#include "rewrite/from_clause.h"
#include "rewrite/harmless.h"

/* Counts rows, and sums their hashes. */
typedef struct Tally
{
	DestReceiver receiver;
	int64 most_rows;
	bool stops_at_null;
	uint64 seed; /* 0 for no hashes */
	MemoryContext row_memory;

	int64 rows;
	bool saw_null; /* in the first column */
	uint64 digest;
} Tally;

static uint64
hash_value(Datum value, const FormData_pg_attribute *column, uint64 seed)
{
	if (column->attbyval)
	{
		Datum word = 0;

		store_att_byval(&word, value, column->attlen);
		return hash_bytes_extended((const uint8 *) &word, sizeof(word), seed);
	}
	if (column->attlen != -1)
		return hash_bytes_extended((const uint8 *) DatumGetPointer(value),
		                           (int) datumGetSize(value, false, column->attlen), seed);

	const struct varlena *bytes = PG_DETOAST_DATUM_PACKED(value);

	return hash_bytes_extended((const uint8 *) VARDATA_ANY(bytes), (int) VARSIZE_ANY_EXHDR(bytes),
	                           seed);
}

static bool
tally_row(TupleTableSlot *slot, DestReceiver *receiver)
{
	Tally *tally = (Tally *) receiver;
	TupleDesc columns = slot->tts_tupleDescriptor;

	slot_getallattrs(slot);
	tally->saw_null |= columns->natts > 0 && slot->tts_isnull[0];
	if (tally->seed != 0)
	{
		MemoryContext caller = MemoryContextSwitchTo(tally->row_memory);
		uint64 hash = tally->seed;

		for (int i = 0; i < columns->natts; i++)
			hash = slot->tts_isnull[i]
			           ? hash_bytes_uint32_extended(0, ~hash)
			           : hash_value(slot->tts_values[i], TupleDescAttr(columns, i), hash);
		tally->digest += hash;
		MemoryContextSwitchTo(caller);
		MemoryContextReset(tally->row_memory);
	}
	return ++tally->rows <= tally->most_rows && !(tally->stops_at_null && tally->saw_null);
}

static void
ignore_start(DestReceiver *receiver, int operation, TupleDesc columns)
{
}

static void
ignore_end(DestReceiver *receiver)
{
}

static Tally
new_tally(int64 most_rows)
{
	return (Tally){.receiver = {tally_row, ignore_start, ignore_end, ignore_end, DestNone},
	               .most_rows = most_rows};
}

static void
run_query(Query *query, Tally *tally)
{
	static const char source[] = "/* pg_cbo certifies a materialized view */";
	QueryDesc *run =
	    CreateQueryDesc(pg_plan_query(query, source, 0, NULL), source, GetActiveSnapshot(),
	                    InvalidSnapshot, &tally->receiver, NULL, NULL, 0);

	ExecutorStart(run, 0);
	compat_run_to_end(run);
	ExecutorFinish(run);
	ExecutorEnd(run);
	FreeQueryDesc(run);
}

bool
measure_view_is_current(Relation view)
{
	Query *query = copyObject(definition_stored_query(view));
	Tally stored = new_tally(PG_INT64_MAX);

	/* With a known seed an owner could make up other rows of the same digest. */
	if (!pg_strong_random(&stored.seed, sizeof(stored.seed)))
		return false;
	stored.seed |= 1;
	stored.row_memory =
	    AllocSetContextCreate(CurrentMemoryContext, "pg_cbo row", ALLOCSET_SMALL_SIZES);

	Tally computed = stored;
	TupleTableSlot *slot = table_slot_create(view, NULL);
	TableScanDesc scan = table_beginscan(view, GetActiveSnapshot(), 0, NULL);

	while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		CHECK_FOR_INTERRUPTS();
		tally_row(slot, &stored.receiver);
	}
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(slot);

	computed.most_rows = stored.rows;
	AcquireRewriteLocks(query, true, false);
	run_query(linitial_node(Query, QueryRewrite(query)), &computed);
	MemoryContextDelete(stored.row_memory);
	return computed.rows == stored.rows && computed.digest == stored.digest;
}

/* ---- Joins ---- */

static void
add_table(Query *query, const ViewTable *table)
{
	RangeTblEntry *rte = makeNode(RangeTblEntry);
	Relation relation = table_open(table->relid, AccessShareLock);
	TupleDesc columns = RelationGetDescr(relation);
	List *names = NIL;

	for (int i = 0; i < columns->natts; i++)
		names = lappend(names, makeString(pstrdup(NameStr(TupleDescAttr(columns, i)->attname))));
	rte->relid = table->relid;
	rte->relkind = relation->rd_rel->relkind;
	rte->inh = table->with_children;
	rte->eref = makeAlias(RelationGetRelationName(relation), names);
	table_close(relation, NoLock);
	compat_add_table_to_read(query, rte);
}

/* The source's rows that pass its own filters, unless a left join comes before those. */
static Query *
source_query(const Definition *definition, int source, const int *relids)
{
	Query *query = makeNode(Query);
	RangeTblRef *item = makeNode(RangeTblRef);
	List *filters = NIL;
	ListCell *cell;

	foreach (cell, definition->tables[source].is_left_joined ? NIL : definition->conjuncts)
		if (definition_tables_in(lfirst(cell)) == TABLE_BIT(source))
			filters = lappend(filters, renumber_columns(lfirst(cell), relids));
	query->commandType = CMD_SELECT;
	query->canSetTag = true;
	add_table(query, &definition->tables[source]);
	item->rtindex = 1;
	query->jointree = makeFromExpr(list_make1(item), (Node *) make_ands_explicit(filters));
	return query;
}

/* Each source row with its partner's ctid. NULL if that might raise an error, as the view did not.
 */
static Query *
join_query(const Definition *definition, int source, int partner, const int *relids)
{
	Query *query = source_query(definition, source, relids);
	Node *on = renumber_columns((Node *) definition_join(definition, source, partner), relids);
	Var *place = makeVar(2, SelfItemPointerAttributeNumber, TIDOID, -1, InvalidOid, 0);

	add_table(query, &definition->tables[partner]);
	if (!is_harmless(&(QueryLevel){.query = query},
	                 (Node *) list_make2(query->jointree->quals, on)))
		return NULL;

	/* A source that is left-joined also has a row of nulls, which must find no partner. */
	if (definition->tables[source].is_left_joined && !bms_is_member(1, find_nonnullable_rels(on)))
		return NULL;
	compat_mark_nullable(place, from_clause_left_join(query, 2, (List *) on));
	query->targetList = list_make1(makeTargetEntry((Expr *) place, 1, NULL, false));
	return query;
}

static bool
has_column(Node *node, Var *column)
{
	return node != NULL && (IsA(node, Var) ? ((Var *) node)->varno == column->varno &&
	                                             ((Var *) node)->varattno == column->varattno
	                                       : expression_tree_walker(node, has_column, column));
}

/* Without a unique index, a table is worth measuring only as the partner of one that is no smaller.
 */
static bool
looks_like_lookup(const Definition *definition, int source, int partner, const int64 *rows)
{
	Relation table = table_open(definition->tables[partner].relid, AccessShareLock);
	Bitmapset *key = RelationGetIndexAttrBitmap(table, INDEX_ATTR_BITMAP_PRIMARY_KEY);
	Node *on = (Node *) definition_join(definition, source, partner);
	bool covers_key = key != NULL;

	table_close(table, NoLock);
	for (int member = -1; (member = bms_next_member(key, member)) >= 0;)
		covers_key &= has_column(
		    on, &(Var){.varno = partner + 1,
		               .varattno = (AttrNumber) (member + FirstLowInvalidHeapAttributeNumber)});
	return covers_key || rows[partner] <= rows[source];
}

static void
measure_source(const Definition *definition, int source, const int64 *rows, JoinFacts *joins)
{
	Tally alone = new_tally(PG_INT64_MAX);
	bool is_counted = false;

	for (int partner = 0; partner < definition->ntables; partner++)
	{
		bool is_left = definition->tables[partner].is_left_joined;
		int relids[MOST_VIEW_TABLES] = {0};

		if (definition_join(definition, source, partner) == NIL ||
		    (!is_left && definition->tables[source].is_left_joined) ||
		    !looks_like_lookup(definition, source, partner, rows))
			continue;
		relids[source] = 1;
		relids[partner] = 2;

		Query *query = join_query(definition, source, partner, relids);

		if (query == NULL)
			continue;
		if (!is_counted)
			run_query(source_query(definition, source, relids), &alone);
		is_counted = true;

		Tally joined = new_tally(alone.rows);

		joined.stops_at_null = !is_left;
		run_query(query, &joined);
		if (joined.rows != alone.rows || (joined.saw_null && !is_left))
			continue;
		joins->at_most_once[partner] |= TABLE_BIT(source);
		if (!joined.saw_null && !definition->tables[source].is_left_joined)
			joins->at_least_once[partner] |= TABLE_BIT(source);
	}
}

void
measure_joins(const Definition *definition, ViewCertificate *certificate)
{
	int64 rows[MOST_VIEW_TABLES] = {0};

	for (int i = 0; i < certificate->nleaves; i++)
		rows[certificate->leaves[i].position] += certificate->leaves[i].witness.rows;
	for (int source = 0; source < definition->ntables; source++)
		measure_source(definition, source, rows, &certificate->joins);
}
